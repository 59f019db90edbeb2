"""Trackers that show a search to people."""

"""Turns configs and overrides into parts."""

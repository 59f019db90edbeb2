"""Sounds and sensor recordings: their readers, and the windows that a front end takes."""

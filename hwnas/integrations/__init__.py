"""Filters for searches that other libraries drive."""

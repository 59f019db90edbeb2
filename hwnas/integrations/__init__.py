"""Filters and stoppers in other libraries' searches."""

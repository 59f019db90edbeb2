"""The records that pass between the parts of a search, and their limits."""

"""Finds copies, subjects and leaks among the examples, whatever their kind of input."""

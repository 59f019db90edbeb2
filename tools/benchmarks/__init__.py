"""A module for each benchmark. `tools/bench` lists them, and runs one by name."""

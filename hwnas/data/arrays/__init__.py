"""Arrays of values: their kind of input, their glitches, and `Arrays`."""

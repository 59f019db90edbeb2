"""The library: a typed function for each command. `hwnas` itself exports the public ones."""

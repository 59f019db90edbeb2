"""Sounds: their kind of input, the decoding of their files, and `SoundFolder`."""

"""The steps of `build`."""

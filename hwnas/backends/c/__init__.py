"""The back end that writes a model as a C library, with no interpreter."""

"""The loop, its gate and its records."""

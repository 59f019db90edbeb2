"""PyTorch modules built from graphs."""

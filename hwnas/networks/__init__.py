"""PyTorch modules built from graphs, and the files that trained models are stored in."""

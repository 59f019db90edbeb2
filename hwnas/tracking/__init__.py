"""Trackers that show a search to people."""

from hwnas.tracking.weights_and_biases import Wandb

__all__ = ["Wandb"]

"""Cost models."""

from hwnas.targets.analytical import Analytical
from hwnas.targets.base import Target

__all__ = ["Analytical", "Target"]

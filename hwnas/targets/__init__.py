"""Cost models."""

from hwnas.targets.analytical import Analytical
from hwnas.targets.base import Target
from hwnas.targets.board import Board
from hwnas.targets.vela import Vela

__all__ = ["Analytical", "Board", "Target", "Vela"]

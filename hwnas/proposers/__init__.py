"""Proposers choose what to try next. Those that need torch are in `hwnas.proposers.ppo`."""

from hwnas.proposers.base import Proposer, View
from hwnas.proposers.baselines import Evolution, Random
from hwnas.proposers.guided import Guided

__all__ = ["Evolution", "Guided", "Proposer", "Random", "View"]

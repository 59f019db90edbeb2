"""Proposers choose what to try next. Those that need torch are in `hwnas.proposers.ppo`."""

from hwnas.proposers.acquisition import Acquisition
from hwnas.proposers.base import Proposer, View
from hwnas.proposers.baselines import Evolution, Random
from hwnas.proposers.frontier import Frontier
from hwnas.proposers.guided import Guided
from hwnas.proposers.mcts import MCTS

__all__ = ["MCTS", "Acquisition", "Evolution", "Frontier", "Guided", "Proposer", "Random", "View"]

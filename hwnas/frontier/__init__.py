"""Calibrated pruning of a search tree's frontier (PAC-CF). It knows nothing of networks."""

from hwnas.frontier.calibration import calibrate, calibrate_margin, deficit
from hwnas.frontier.controllers import (
    LATS,
    PUCT,
    UCT,
    BestFirst,
    Controller,
    Levin,
    ToolTree,
)
from hwnas.frontier.elimination import eliminate
from hwnas.frontier.endpoint import Endpoint
from hwnas.frontier.language_model import LanguageModelProblem
from hwnas.frontier.pruning import Margin, TopK
from hwnas.frontier.search import Trace, TreeProblem, search

__all__ = [
    "LATS",
    "PUCT",
    "UCT",
    "BestFirst",
    "Controller",
    "Endpoint",
    "LanguageModelProblem",
    "Levin",
    "Margin",
    "ToolTree",
    "TopK",
    "Trace",
    "TreeProblem",
    "calibrate",
    "calibrate_margin",
    "deficit",
    "eliminate",
    "search",
]

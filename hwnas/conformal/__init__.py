"""Online conformal filters. They need NumPy, SciPy and scikit-learn, and nothing else of hwnas."""

from hwnas.conformal.adaptive import ACI, AgACI, Mondrian, Normalized
from hwnas.conformal.audited import AuditedACI
from hwnas.conformal.base import Bound, Filter, NoFilter, Query
from hwnas.conformal.gaussian_process import GaussianProcess
from hwnas.conformal.mlp import MLP
from hwnas.conformal.recall import Recall
from hwnas.conformal.split import Split, SplitRecal

__all__ = [
    "ACI",
    "MLP",
    "AgACI",
    "AuditedACI",
    "Bound",
    "Filter",
    "GaussianProcess",
    "Mondrian",
    "NoFilter",
    "Normalized",
    "Query",
    "Recall",
    "Split",
    "SplitRecal",
]

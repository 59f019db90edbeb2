"""What the plots show, as arrays."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hwnas.conformal.base import Array
from hwnas.trials.trial import Trial


def best_so_far(trials: Sequence[Trial]) -> Array:
    """The best reward of a complete architecture after each evaluation. NaN before the first."""
    spent = [t for t in trials if t.status in ("evaluated", "failed")]
    rewards = np.array([t.reward if t.complete else None for t in spent], dtype=np.float64)
    return np.fmax.accumulate(rewards)


def _hits(trials: Sequence[Trial]) -> list[tuple[int, bool]]:
    return [(trial.depth, trial.covered) for trial in trials if trial.covered is not None]


def running_coverage(trials: Sequence[Trial]) -> Array:
    """Over the evaluations that had a bound."""
    hits = [hit for _, hit in _hits(trials)]
    return np.asarray(np.cumsum(hits) / np.arange(1, len(hits) + 1))


def coverage_by_depth(trials: Sequence[Trial]) -> dict[int, tuple[float, int]]:
    """Each depth's coverage, and the number of evaluations behind it."""
    groups = defaultdict(list)
    for depth, hit in _hits(trials):
        groups[depth].append(hit)
    return {depth: (float(np.mean(hits)), len(hits)) for depth, hits in sorted(groups.items())}

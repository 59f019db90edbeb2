"""What the plots show, as arrays."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hwnas.conformal.base import Array
from hwnas.runs.events import Header
from hwnas.runs.summary import LostShare, Tally
from hwnas.trials.course import UNBROKEN, Course
from hwnas.trials.trial import Trial

LOSS_POINTS = 100


def best_so_far(trials: Sequence[Trial], course: Course = UNBROKEN) -> Array:
    """The best reward of a complete architecture after each evaluation's worth of training. NaN
    before the first."""
    begun = [t for t in trials if t.status in ("evaluated", "failed", "stopped", "scouted")]
    rewards = np.array([None, *(t.reward if t.complete else None for t in begun)], dtype=np.float64)
    spent = np.cumsum([0, *map(course.spent_on, begun)]).round(6)
    wholes = np.arange(np.ceil(spent[-1])) + 1
    return np.asarray(np.fmax.accumulate(rewards)[np.searchsorted(spent, wholes, "right") - 1])


def _hits(trials: Sequence[Trial]) -> list[tuple[int, bool]]:
    return [(trial.depth, trial.covered) for trial in trials if trial.covered is not None]


def running_coverage(trials: Sequence[Trial]) -> Array:
    """After each evaluation that had a bound, the share so far that stayed under theirs."""
    hits = [hit for _, hit in _hits(trials)]
    return np.asarray(np.cumsum(hits) / np.arange(1, len(hits) + 1))


def running_loss(header: Header, trials: Sequence[Trial]) -> dict[int, LostShare]:
    """By the number of proposals, the share of good ones lost so far, once any was pruned."""
    tally, found, period = Tally(header), {}, 1 + len(trials) // LOSS_POINTS
    for count, trial in enumerate(trials, 1):
        if trial.status != "pending":
            tally.add(trial)
        is_due = tally.counts["pruned"] and (len(trials) - count) % period == 0
        if is_due and (lost := tally.good_lost):
            found[count] = lost
    return found


def coverage_by_depth(trials: Sequence[Trial]) -> dict[int, tuple[float, int]]:
    """Each depth's coverage, and the number of evaluations behind it."""
    groups = defaultdict(list)
    for depth, hit in _hits(trials):
        groups[depth].append(hit)
    return {depth: (float(np.mean(hits)), len(hits)) for depth, hits in sorted(groups.items())}

"""Finds whether values wrap, as a dial's do. They do if they fill a usual period, and the examples
at its two ends look as alike as neighbours do elsewhere."""

import math

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.support.cores import one_blas_thread
from hwnas.tasks.probing import Floats

USUAL_PERIODS = (1.0, 2 * math.pi, 10.0, 12.0, 24.0, 60.0, 100.0, 360.0, 400.0, 1000.0)
MOST_EXAMPLES, SIDE, RIDGE = 1000, 16, 1.0
LEAST_FILLED = 0.89  # of the period, as whole digits from 0 to 9 do
NEIGHBOURS, FEWEST_PAIRS = 0.05, 30  # how far apart those are in turns, and how many must meet
AS_ALIKE, STANDARD_ERRORS = 0.45, 4


def period_of(train: Examples) -> float:
    """The period, or 0 where the examples show none."""
    assert train.targets is not None
    span = float(np.ptp(train.targets))
    period = next((p for p in USUAL_PERIODS if LEAST_FILLED * p <= span <= 1.0001 * p), 0.0)
    if not period:
        return 0.0
    some = train.divide(MOST_EXAMPLES, 0, "period")[0]
    assert some.targets is not None
    turns = (some.targets[:, 0].astype(np.float64) - train.targets.min()) / period
    return period if _ends_meet(_likeness(some), turns, some.group_numbers) else 0.0


def _ends_meet(likeness: Floats, turns: Floats, groups: NDArray[np.int64]) -> bool:
    """Examples that only mirror about the middle are alike at the ends too, and also further in."""
    gaps, are_apart = turns[:, None] - turns, groups[:, None] != groups
    reach = max(NEIGHBOURS, 1.01 * np.diff(np.unique(turns)).min())
    across = (gaps >= 1 - reach) & are_apart
    if across.sum() < FEWEST_PAIRS:
        return False
    inside = (gaps >= np.quantile(1 - gaps[across], 0.2) - 1e-6) & (gaps <= reach) & are_apart
    mirrored = (abs(turns[:, None] + turns - 1) <= reach) & (gaps > 0.2) & (gaps < 0.4)
    ends, usual, others = (
        likeness[pairs].sum() / max(pairs.sum(), 1) for pairs in (across, inside, mirrored)
    )
    doubt = likeness[gaps > 2 * reach].std() / across.sum() ** 0.5
    least = max(AS_ALIKE * usual, STANDARD_ERRORS * doubt, others / AS_ALIKE)
    return bool(usual > 0 and ends > least)


def _likeness(examples: Examples) -> Floats:
    """Of each two examples: the hat matrix of a ridge regression. Its whitening keeps a few large
    causes, such as the light or the background, from hiding all else."""
    features = _features(examples)
    rows = (features - features.mean(0)) / (features.std(0).mean() + 1e-12)
    kernel = rows @ rows.T / rows.shape[1]
    with one_blas_thread():
        return np.asarray(np.linalg.solve(kernel + RIDGE * np.eye(len(rows)), kernel))


def _features(examples: Examples) -> Floats:
    """Each example's means over a coarse grid."""
    rows = []
    for chunk in examples.chunks():
        for axis in (1, 2):
            starts = np.unique(np.arange(SIDE) * chunk.shape[axis] // SIDE)
            chunk = np.add.reduceat(chunk, starts, axis, np.float32)
        rows.append(chunk.reshape(len(chunk), -1))
    return np.concatenate(rows, dtype=np.float64)

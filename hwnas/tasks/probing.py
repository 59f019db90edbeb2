"""Linear probes: ridge regression on a frozen network's features. The outputs for each group of
examples, had it been left out, come in closed form."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.support.cores import one_blas_thread

RIDGE = 0.3  # for features whose variances add up to 1
QUIET_CHANNELS = 0.1  # of the mean spread: what keeps a nearly constant channel from counting

Floats = NDArray[np.floating]


class Probe(NamedTuple):
    """The head's last layer, and each example's outputs from the other groups alone."""

    weight: Floats
    bias: Floats
    left_out: Floats

    def times(self, factor: float) -> "Probe":
        return Probe(*(factor * part for part in self))


def ridge(features: Floats, wanted: Floats, groups: NDArray[np.int64], weights: Floats) -> Probe:
    """Fits the `wanted` rows to the rows of `features`, each with its weight."""
    from scipy.linalg import inv  # which predict need not load

    mean, spread = features.mean(0), features.std(0)
    unit = (spread + QUIET_CHANNELS * spread.mean() + 1e-12) * len(mean) ** 0.5
    rows = (features - mean) / unit
    with one_blas_thread():
        # The 1 stands for an intercept.
        inverse = inv(rows @ rows.T + 1 + np.diag(RIDGE * weights.mean() / weights))
        duals = inverse @ wanted
        errors = duals / inverse.diagonal()[:, None]
        numbers, counts = np.unique(groups, return_counts=True)
        for members in (groups == number for number in numbers[counts > 1]):
            errors[members] = np.linalg.solve(inverse[members][:, members], duals[members])
        weight = duals.T @ rows / unit
    return Probe(weight, duals.sum(0) - weight @ mean, wanted - errors)

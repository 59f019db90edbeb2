"""A threshold on a classifier's margin, above which few answers are wrong.

A few thresholds are placed at fixed ranks among the margins. Given where one lies, the examples
that reach it are still independent draws of all that would, so an exact binomial test applies. The
tests share the risk equally. This is selection with guaranteed risk (Geifman and El-Yaniv, 2017).
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

MOST_TESTS = 8


def least_examples(error: float, risk: float) -> int:
    """With fewer, not even a classifier that is always right passes a test."""
    return math.ceil(math.log(risk) / math.log1p(-error))


def certified_threshold(
    margins: NDArray[np.int64], wrong: NDArray[np.bool_], floor: int, error: float, risk: float
) -> int | None:
    """The lowest that passes, from `floor` on, or None. The chance, over the examples, that it
    gives one above which more than `error` of all answers are wrong is at most `risk`."""
    count = len(margins)
    tests = min(MOST_TESTS, max(1, count // least_examples(error, risk)))
    most_withheld = max(0, count - least_examples(error, risk / tests))
    ranked = np.sort(margins)
    for withheld in np.linspace(0, most_withheld, tests, endpoint=False).astype(int):
        threshold = max(floor, int(ranked[withheld - 1]) + 1) if withheld else floor
        answered = margins >= threshold
        if binom.cdf(wrong[answered].sum(), answered.sum(), error) <= risk / tests:
            return threshold
    return None

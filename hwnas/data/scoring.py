"""How sure a score on held-out examples is, where they come in groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.runs.scores import Score, interval_of


def example_weights(labels: NDArray[np.int64], balanced: bool) -> NDArray[np.float64]:
    return 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))


def draws_in(split: Examples, balanced: bool) -> float:
    """How many independent draws these examples are worth. A group may be right or wrong as one,
    so it is one draw. Draws of unequal weight, such as a large group or a rare class's, are worth
    fewer (Kish's formula)."""
    weights = example_weights(split.labels, balanced)
    shares = np.bincount(np.unique(split.group_numbers, return_inverse=True)[1], weights)
    return float(1 / np.square(shares / shares.sum()).sum())


def mean_score(credits: NDArray[Any], split: Examples, balanced: bool) -> Score:
    """The mean of each example's credit, with Korn and Graubard's 95% interval: Clopper and
    Pearson's, on the number of draws that the examples are worth. Wilson's is narrower, but of nine
    groups in three classes it holds chance only 93% of the time."""
    weights = example_weights(split.labels, balanced)
    share = min(1.0, float(np.average(credits, weights=weights)))
    interval = interval_of(share, draws_in(split, balanced))
    return Score(round(share, 6), interval, len(split), split.group_count)

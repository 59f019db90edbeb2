"""How sure a score on held-out examples is, where they come in groups and some have leaked."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

from hwnas.data.dataset import Examples
from hwnas.runs.winner import Score


def metric_name(balanced: bool) -> str:
    return "balanced accuracy" if balanced else "accuracy"


def example_weights(labels: NDArray[np.int64], balanced: bool) -> NDArray[np.float64]:
    return 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))


def accuracy(predicted: NDArray[np.int64], split: Examples, balanced: bool) -> float:
    weights = example_weights(split.labels, balanced)
    return round(float(np.average(predicted == split.labels, weights=weights)), 6)


def score(predicted: NDArray[np.int64], split: Examples, balanced: bool) -> Score:
    """With Korn and Graubard's 95% interval: Clopper and Pearson's, on the number of draws that
    the examples are worth. A group may be right or wrong as one, so it is one draw. Draws of
    unequal weight, such as a large group or a rare class's, are worth fewer (Kish's formula).
    Wilson's is narrower, but of nine groups in three classes it holds chance only 93% of the time.
    """
    weights = example_weights(split.labels, balanced)
    weights /= weights.sum()
    share = min(1.0, float(weights @ (predicted == split.labels)))
    shares = np.bincount(np.unique(split.group_numbers, return_inverse=True)[1], weights)
    right, wrong = np.array([share, 1 - share]) / np.square(shares).sum()
    ends = beta.ppf([0.025, 0.975], [right, right + 1], [wrong + 1, wrong])
    interval = np.where(np.isnan(ends), [0, 1], ends).round(6).tolist()  # NaN at 0% and 100%
    return Score(accuracy(predicted, split, balanced), interval, len(split), len(shares))


def clean_score(predicted: NDArray[np.int64], split: Examples, balanced: bool) -> Score | None:
    """Of the examples that have not leaked. None where that is all of them, or none."""
    if split.leaked is None or split.leaked.all() or not split.leaked.any():
        return None
    return score(predicted[~split.leaked], split.subset(~split.leaked), balanced)

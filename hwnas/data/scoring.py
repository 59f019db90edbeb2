"""How sure a score on held-out examples is, where they come in groups and some have leaked."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import norm

from hwnas.data.dataset import Examples
from hwnas.runs.winner import Score


def score(predicted: NDArray[np.int64], split: Examples, balanced: bool) -> Score:
    """With Wilson's 95% interval. A group may be right or wrong as one, so it is one draw. Draws
    of unequal weight, such as a large group or a rare class's, are worth fewer (Kish's formula)."""
    weights = 1 / np.bincount(split.labels)[split.labels] if balanced else np.ones(len(split))
    weights /= weights.sum()
    accuracy = min(1.0, float(weights @ (predicted == split.labels)))
    shares = np.bincount(np.unique(split.group_numbers, return_inverse=True)[1], weights)
    spread = float(norm.ppf(0.975) ** 2 * np.square(shares).sum())
    centre, half = accuracy + spread / 2, (spread * (accuracy * (1 - accuracy) + spread / 4)) ** 0.5
    interval = [round(abs(centre + side * half) / (1 + spread), 12) for side in (-1, 1)]
    return Score(round(accuracy, 6), interval, len(split), len(shares))


def clean_score(predicted: NDArray[np.int64], split: Examples, balanced: bool) -> Score | None:
    """Of the examples that have not leaked. None where that is all of them, or none."""
    if split.leaked is None or split.leaked.all() or not split.leaked.any():
        return None
    return score(predicted[~split.leaked], split.subset(~split.leaked), balanced)

"""How well scores tell faults from normal examples."""

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.data.scoring import draws_in
from hwnas.runs.scores import Score, interval_of
from hwnas.tasks.anomaly.baseline import Integers


def faults_in(examples: Examples) -> NDArray[np.bool_]:
    return np.zeros(len(examples), bool) if examples.targets is None else examples.targets > 0


def placements(scores: Integers, is_fault: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For a fault, the share of the normal examples that score lower, and for a normal example, the
    share of the faults that score higher. A tie counts half. Either mean is the AUC."""

    def above(others: Integers) -> NDArray[np.float64]:
        ends = [np.searchsorted(np.sort(others), scores, side) for side in ("left", "right")]
        return np.asarray(np.mean(ends, axis=0) / len(others))

    return np.where(is_fault, above(scores[~is_fault]), 1 - above(scores[is_fault]))


def auc(scores: Integers, examples: Examples) -> Score:
    """The area under the ROC curve. It varies no more than a share of as many draws as the scarcer
    side has (van Dantzig, 1951), which gives its interval."""
    is_fault = faults_in(examples)
    area = float(placements(scores, is_fault)[is_fault].mean())
    draws = min(draws_in(examples.subset(side), False) for side in (is_fault, ~is_fault))
    return Score(round(area, 6), interval_of(area, draws), len(examples), examples.group_count)

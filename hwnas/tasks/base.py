"""The contract of a task. Importing it loads no torch, so that `predict` starts quickly."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Dataset
from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.tasks.calibration import Sure

if TYPE_CHECKING:
    from torch import Tensor

Outputs = NDArray[np.floating]
"""A network's outputs as real numbers, with a row for each example."""


class LossSettings(Protocol):
    """What a training adds to a task's loss. The weights are None unless the data is imbalanced."""

    label_smoothing: float
    class_weights: "Tensor | None"


class Task(Part, ABC):
    """What a model is asked for: its outputs, loss and score, and its calibrated answer."""

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        """Refuses data that it cannot learn from, and keys of `sure` that it would ignore."""
        require(sure.false_alarms is None, "sure.false_alarms means nothing to this task.")

    @abstractmethod
    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        """The mean over a batch. `truth` is the examples' targets, or else their labels."""

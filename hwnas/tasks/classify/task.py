"""The task of giving each example one label."""

from typing import TYPE_CHECKING

from hwnas.tasks.base import LossSettings, Task

if TYPE_CHECKING:
    from torch import Tensor


class Classify(Task):
    """Gives each example one of the data's classes, or "not sure"."""

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        from torch.nn.functional import cross_entropy

        weights, smoothing = settings.class_weights, settings.label_smoothing
        return cross_entropy(outputs, truth, weights, label_smoothing=smoothing)

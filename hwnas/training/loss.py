"""What a training minimizes."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from hwnas.data.batches import Batch
from hwnas.support.parts import Part


class Loss(Part, nn.Module, ABC):
    """Each training gets a copy. Its buffers follow the model's device; its parameters train."""

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, model: Any, logits: Tensor, batch: Batch) -> Tensor:
        """The mean over a batch. `model` is the `Classifier` that is being trained."""


class CrossEntropy(Loss):
    """With the model's label smoothing, and equal weight for each class of imbalanced data."""

    def forward(self, model: Any, logits: Tensor, batch: Batch) -> Tensor:
        loss: Tensor = model.loss(logits, batch.labels)
        return loss

"""What a training minimizes."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from torch import Tensor, nn

from hwnas.data.batches import Batch
from hwnas.support.parts import Part

if TYPE_CHECKING:
    from hwnas.training.classifier import Classifier


class Loss(Part, nn.Module, ABC):
    """Each training gets a copy. Its buffers follow the model's device; its parameters train."""

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, model: "Classifier", logits: Tensor, batch: Batch) -> Tensor: ...


class CrossEntropy(Loss):
    """With the model's label smoothing, and equal weight for each class of imbalanced data."""

    def forward(self, model: "Classifier", logits: Tensor, batch: Batch) -> Tensor:
        return model.loss(logits, batch.labels)

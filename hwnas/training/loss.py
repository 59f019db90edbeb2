"""What a training minimizes."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from hwnas.data.batches import Batch
from hwnas.support.parts import Part


class Loss(Part, nn.Module, ABC):
    """The base of a training's loss. Each training gets a copy on its device, and also trains the
    loss's own parameters. With `augmentation.mixing`, the loss is taken for both labels of each
    blend."""

    def __init__(self) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, model: Any, logits: Tensor, batch: Batch) -> Tensor:
        """A batch's mean loss. `model` is the `Classifier` that is being trained."""


class CrossEntropy(Loss):
    """Cross-entropy with the model's label smoothing. Imbalanced classes get equal weight."""

    def forward(self, model: Any, logits: Tensor, batch: Batch) -> Tensor:
        loss: Tensor = model.loss(logits, batch.labels)
        return loss

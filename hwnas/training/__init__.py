"""One way to train: a proxy training, a rung and a full training differ only in their schedule."""

from hwnas.data.batches import Batch
from hwnas.tasks import Sure
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy
from hwnas.training.full import FullTraining
from hwnas.training.loss import CrossEntropy, Loss

__all__ = ["Batch", "Classifier", "CrossEntropy", "FullTraining", "Loss", "Proxy", "Sure"]

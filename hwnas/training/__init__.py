"""The short training that scores a candidate."""

from hwnas.training.classifier import Classifier

__all__ = ["Classifier"]

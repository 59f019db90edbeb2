"""The short training that scores a candidate."""

from hwnas.proxy.classifier import Classifier

__all__ = ["Classifier"]

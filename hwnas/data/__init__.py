"""The readers of data sets, and the bases for a reader or a kind of input of your own.

A name is imported when it is first used, since the readers need Lightning and `predict` does not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hwnas.data.augmentation import Augmentation
    from hwnas.data.base import DataReader
    from hwnas.data.dataset import Examples
    from hwnas.data.kinds import InputKind, ModelInput, UnreadableError
    from hwnas.data.modules import Arrays, EdgeImpulse, ImageFolder, SensorFolder, SoundFolder
    from hwnas.data.public import CIFAR10, CIFAR100, MNIST, Digits, FashionMNIST
    from hwnas.data.splitting.splits import Source

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "Arrays", "Augmentation", "DataReader", "Digits", "EdgeImpulse",
    "Examples", "FashionMNIST", "ImageFolder", "InputKind", "ModelInput", "SensorFolder",
    "SoundFolder", "Source", "UnreadableError",
]  # fmt: skip

READERS = {
    **dict.fromkeys(
        ("Arrays", "EdgeImpulse", "ImageFolder", "SensorFolder", "SoundFolder"), "modules"
    ),
    **dict.fromkeys(("CIFAR10", "CIFAR100", "Digits", "FashionMNIST", "MNIST"), "public"),
}
"""The module of each built-in reader."""
_MODULES = READERS | {
    "Augmentation": "augmentation",
    "DataReader": "base",
    "Examples": "dataset",
    "Source": "splitting.splits",
    **dict.fromkeys(("InputKind", "ModelInput", "UnreadableError"), "kinds"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

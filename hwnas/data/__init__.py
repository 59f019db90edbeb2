"""DataModules."""

from hwnas.data.arrays import Arrays
from hwnas.data.augmentation import Augmentation
from hwnas.data.image_folder import ImageFolder
from hwnas.data.public import CIFAR10, CIFAR100, MNIST, Digits, FashionMNIST

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "Arrays",
    "Augmentation",
    "Digits",
    "FashionMNIST",
    "ImageFolder",
]

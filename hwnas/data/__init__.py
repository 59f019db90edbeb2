"""DataModules."""

from hwnas.data.arrays import Arrays
from hwnas.data.augmentation import Augmentation
from hwnas.data.image_folder import ImageFolder
from hwnas.data.public import CIFAR10, CIFAR100, MNIST, Digits, FashionMNIST
from hwnas.data.signals.edge_impulse import EdgeImpulse
from hwnas.data.signals.sensor_folder import SensorFolder
from hwnas.data.signals.sound_folder import SoundFolder

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "Arrays",
    "Augmentation",
    "Digits",
    "EdgeImpulse",
    "FashionMNIST",
    "ImageFolder",
    "SensorFolder",
    "SoundFolder",
]

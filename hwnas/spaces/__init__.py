"""Search spaces."""

from hwnas.spaces.base import Knob, NetworkSpace, Space
from hwnas.spaces.edge import Edge
from hwnas.spaces.grid import Grid
from hwnas.spaces.layerwise import Layerwise
from hwnas.spaces.macro import LeNet, MobileNet, ResNet
from hwnas.spaces.table import Table

__all__ = [
    "Edge",
    "Grid",
    "Knob",
    "Layerwise",
    "LeNet",
    "MobileNet",
    "NetworkSpace",
    "ResNet",
    "Space",
    "Table",
]

"""Search spaces."""

from hwnas.spaces.base import Knob, NetworkSpace, Space
from hwnas.spaces.grid import Grid
from hwnas.spaces.macro import LeNet, MobileNet, ResNet
from hwnas.spaces.table import Table

__all__ = ["Grid", "Knob", "LeNet", "MobileNet", "NetworkSpace", "ResNet", "Space", "Table"]

"""The sizes of a tensor, and of a task."""

from typing import NamedTuple


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def elements(self) -> int:
        return self.height * self.width * self.channels

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


class TaskShape(NamedTuple):
    """What a data set fixes about every architecture."""

    input_shape: Shape
    classes: int

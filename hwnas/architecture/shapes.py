"""The sizes of a tensor, and of a task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from hwnas.support.errors import HwnasError

Head = Literal["pooled", "grid"]
"""What follows the blocks. `pooled` is global average pooling and a dense layer, which give one row
of outputs. `grid` is a 1x1 convolution, which gives a row for each place of the last map."""
_HEADS = get_args(Head)
MOST_SPLIT, SPLIT_SLACK = 4, 0.25
MAP_STRIDE, SMALL_MAP_STRIDE = 16, 4


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def elements(self) -> int:
        return self.height * self.width * self.channels

    def scaled(self, longer_side: int) -> "Shape":
        """The same proportions, with that many pixels on the longer side."""
        factor = longer_side / max(self.height, self.width)
        height, width = (max(1, round(side * factor)) for side in (self.height, self.width))
        return Shape(height, width, self.channels)

    def fits_in(self, frame: tuple[int, int] | None) -> bool:
        """Whether a camera's frame of this width and height has as many pixels each way."""
        return frame is None or (self.width <= frame[0] and self.height <= frame[1])

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


@dataclass(frozen=True)
class TaskShape:
    """What the data and the task fix about every architecture. `classes` counts the outputs of a
    row. It unpacks as its two sizes. `is_values` marks an input that comes as numbers, and not
    from a camera. That changes the cost of loading it, and nothing in the network. Nor does
    `answer_bytes`, the flash of the task's own C, where that is more than a few lines, nor
    `has_stream`, which says whether that C follows a stream of sounds or sensors.

    A grid may want `cells` along its longer side. Each place of a coarser map is then split into a
    square of cells, and its row holds the `classes` outputs of each of them, row by row."""

    input_shape: Shape
    classes: int
    head: Head = "pooled"
    is_values: bool = field(default=False, compare=False)
    cells: int = 0
    answer_bytes: int = field(default=0, compare=False)
    has_stream: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if self.head not in _HEADS:
            raise HwnasError(f"A task's head is one of {', '.join(_HEADS)}, not {self.head!r}.")

    def split(self, places: int) -> int:
        """The cells along a side of each place, in a map with so many on its longer side."""
        return min(max(1, math.ceil(self.cells / places - SPLIT_SLACK)), MOST_SPLIT)

    def scaled(self, longer_side: int) -> "TaskShape":
        """The task at another resolution. With `cells`, each side is a multiple of the usual
        stride, or the places of a map would drift away from their parts of the picture."""
        height, width, channels = self.input_shape.scaled(longer_side)
        if self.cells:
            step = MAP_STRIDE if longer_side >= 2 * MAP_STRIDE else SMALL_MAP_STRIDE
            height, width = (step * max(1, round(side / step)) for side in (height, width))
        return replace(self, input_shape=Shape(height, width, channels))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.input_shape, self.classes))

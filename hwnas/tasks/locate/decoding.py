"""Reads objects off a network's heat maps. `backends/firmware/locate.j2` does the same in C, and
the two change together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

PRIOR = -3.0
"""The log-odds that an output of 0 stands for, so that a new network sees few objects."""
CHUNK_VALUES = 1 << 20
_TIE_BREAK = 1e-6  # less than any step of an int8 output

Floats = NDArray[np.floating]


def output_at(confidence: float) -> float:
    return math.log(confidence / (1 - confidence)) - PRIOR


def confidence_at(outputs: Any, prior: float) -> Any:
    """`prior` is the log-odds of an output of 0, which a calibration moves away from `PRIOR`."""
    return (1 + np.tanh((outputs + prior) / 2)) / 2


class Peaks(NamedTuple):
    """Found objects, by picture and then from the most confident down. `places` are x and y, as
    shares of the frame, and `outputs` the heat at each."""

    pictures: NDArray[np.intp]
    labels: NDArray[np.intp]
    places: Floats
    outputs: Floats


@dataclass(frozen=True)
class Grid:
    """The cells of a network's output. Each place of its last map holds `split` by `split` of them.

    Attributes:
        reaches: For each class, the cells across and down within which a peak is the highest.
        exclusive: Whether a peak also tops the other classes, in its cell and the eight around it.
    """

    rows: int
    columns: int
    split: int
    reaches: Sequence[Sequence[int]]
    exclusive: bool

    @classmethod
    def of(cls, shape: Sequence[int], spacing: Sequence[Sequence[float]], exclusive: bool) -> Self:
        """That of an HWC output, for classes whose objects lie at least `spacing` apart."""
        split = math.isqrt(shape[2] // len(spacing))
        rows, columns = shape[0] * split, shape[1] * split
        reaches = [[max(1, int(x * columns)), max(1, int(y * rows))] for x, y in spacing]
        return cls(rows, columns, split, reaches, exclusive)

    def heat(self, outputs: Any) -> Any:
        """NHWC outputs, in NumPy or PyTorch, with a row and a column for each cell."""
        count, height, width, _ = outputs.shape
        squares = outputs.reshape(count, height, width, self.split, self.split, len(self.reaches))
        return squares.swapaxes(2, 3).reshape(count, self.rows, self.columns, len(self.reaches))

    def outputs(self, heat: Any) -> Any:
        """The inverse of `heat`."""
        height, width = self.rows // self.split, self.columns // self.split
        squares = heat.reshape(len(heat), height, self.split, width, self.split, -1)
        return squares.swapaxes(2, 3).reshape(len(heat), height, width, -1)

    def peaks(self, outputs: Floats, least: float) -> Peaks:
        """The peaks that reach `least`. Of equal values, the first in reading order wins."""
        step = max(1, CHUNK_VALUES // outputs[0].size)
        parts = (
            self._peaks(self.heat(outputs[first : first + step]), least, first)
            for first in range(0, len(outputs), step)
        )
        return Peaks(*map(np.concatenate, zip(*parts, strict=True)))

    def _peaks(self, heat: Floats, least: float, first: int) -> Peaks:
        keys = heat - np.linspace(0, _TIE_BREAK, heat[0].size).reshape(heat.shape[1:])
        highest = [_highest_near(keys[..., k], *reach) for k, reach in enumerate(self.reaches)]
        is_peak = (heat >= least) & (keys == np.stack(highest, -1))
        if self.exclusive:
            is_peak &= keys == _highest_near(keys.max(-1), 1, 1)[..., None]
        found = np.array(np.nonzero(is_peak))
        found = found[:, np.lexsort((-heat[is_peak], found[0]))]
        places = np.stack([_summit(heat, found, axis) for axis in (2, 1)], 1)
        return Peaks(found[0] + first, found[3], places, heat[tuple(found)])


def _highest_near(maps: Floats, across: int, down: int) -> Floats:
    """The largest value within so many cells of each cell of NHW maps."""
    for reach in (down, across):
        highest = maps.copy()
        for step in range(1, reach + 1):
            np.maximum(highest[:, step:], maps[:, :-step], out=highest[:, step:])
            np.maximum(highest[:, :-step], maps[:, step:], out=highest[:, :-step])
        maps = highest.swapaxes(1, 2)
    return maps


def _summit(heat: Floats, found: NDArray[np.intp], axis: int) -> Floats:
    """Where along an axis the parabola through each peak and its two neighbours is highest, as a
    share of that side. A peak at the edge stays in the middle of its cell."""
    side, cells = heat.shape[axis], found[axis]
    step = np.eye(4, dtype=int)[axis, :, None] * ((cells > 0) & (cells < side - 1))
    before, after = (heat[tuple(found)] - heat[tuple(found + way)] for way in (-step, step))
    offsets = (before - after) / (2 * (before + after)).clip(1e-12)
    summits: Floats = (cells + 0.5 + offsets.clip(-0.5, 0.5)) / side
    return summits

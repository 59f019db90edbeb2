"""One scale that takes all of a data set's 16-bit or float pictures to 8 bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OUTLIER_SHARE = 0.01  # of the pictures, at each end
LEAST_USE = 0.25  # of the scale that must be left for what is no outlier


class Levels(NamedTuple):
    """The values that become 0 and 255."""

    black: float
    white: float

    def to_bytes(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        scaled = (values.astype(np.float64) - self.black) * (255 / (self.white - self.black))
        return np.round(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)


def extremes(pictures: NDArray[Any]) -> NDArray[np.float64]:
    """For each NHWC picture: its least and greatest value, and the least and greatest that a block
    of 2x2 pixels reaches as a whole, which no dead or hot pixel does. NaN where none is finite."""
    values = np.where(np.isfinite(pictures), pictures, np.nan)
    lows, highs = values, values
    for axis in (axis for axis in (1, 2) if values.shape[axis] > 1):
        lows = np.fmax(np.delete(lows, 0, axis), np.delete(lows, -1, axis))
        highs = np.fmin(np.delete(highs, 0, axis), np.delete(highs, -1, axis))
    ends = (np.fmin, values), (np.fmax, values), (np.fmin, lows), (np.fmax, highs)
    return np.stack([end.reduce(array, axis=(1, 2, 3)) for end, array in ends], 1, dtype=float)


def fitted_levels(found: Sequence[NDArray[np.float64]]) -> Levels:
    """The whole range of these `extremes`, unless outliers would take most of it."""
    table = np.concatenate(found)
    lows, highs, block_lows, block_highs = table[np.isfinite(table).all(axis=1)].T
    if not len(lows):
        return Levels(0.0, 1.0)
    low, high = float(lows.min()), float(highs.max())
    for share in (0, OUTLIER_SHARE):  # first without single pixels, then without a few pictures
        black = float(np.quantile(block_lows, share, method="higher"))
        white = float(np.quantile(block_highs, 1 - share, method="lower"))
        if 0 < white - black < LEAST_USE * (high - low):
            room = (white - black) / 4  # keeps the fine detail that the blocks leave out
            low, high = max(low, black - room), min(high, white + room)
    return Levels(low, high if high > low else low + max(1, abs(low)))

"""The twin of the C library's picture loaders: the same pixels, bit for bit, from a whole frame."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape

PIXEL = 1 << 16  # positions are in these parts of a pixel
GREY_SHARES = np.array([77, 150, 29])  # of 256, for red, green and blue
BAND_OUTPUTS = 8
Floats = NDArray[np.floating]


class _Weights(NamedTuple):
    """Nearly all of one side's weights are 0. So each of the `bands` has the pixels that a few
    outputs read, and their weights by output and pixel. `totals` has each output's sum."""

    bands: list[tuple[slice, NDArray[np.float32]]]
    totals: NDArray[np.int64]


def loaded(frame: NDArray[np.uint8], shape: Shape, crops: bool) -> NDArray[np.uint8]:
    """What `model_load_rgb888` or `model_load_grey` makes of an HWC frame, before it subtracts
    128. With `crops`, that is the frame's middle."""
    height, width, channels = frame.shape
    step_y, step_x = height * PIXEL // shape.height, width * PIXEL // shape.width
    if crops:
        step_y = step_x = min(step_y, step_x)
    down, across = _weights(shape.height, step_y, height), _weights(shape.width, step_x, width)
    most = (1 << 14) // (step_y // PIXEL + 2)
    shifts = np.sum(across.totals >> np.arange(32)[:, None] > most, axis=0)  # to stay in 32 bits
    # These whole numbers are exact in floats, whose products are far faster.
    exact: type[np.floating] = np.float32 if 255 * across.totals.max() < 1 << 24 else np.float64
    planes = np.moveaxis(frame, 2, 0).astype(exact, order="C").reshape(-1, width)
    rows: Floats = np.hstack([planes[:, pixels] @ own.T for pixels, own in across.bands])
    rows *= np.ldexp(exact(1), -shifts)
    rows = np.floor(rows, out=rows).astype(np.float64).reshape(channels, height, -1)
    sums = np.hstack([own @ rows[:, pixels] for pixels, own in down.bands])
    if shape.channels == 1:
        sums = (np.floor(sums / 256) * GREY_SHARES[:, None, None]).sum(axis=0, keepdims=True)
    totals = down.totals[:, None] * across.totals >> shifts
    sums += (totals // 2).astype(np.float64)
    sums /= totals.astype(np.float64)
    return np.broadcast_to(np.moveaxis(sums.astype(np.uint8), 0, 2), shape).copy()


@lru_cache(16)
def _weights(outputs: int, step: int, side: int) -> _Weights:
    """A triangle of weights over the pixels of one side, for each output. `step` is the size of an
    output pixel."""
    centres = ((side - 1) * PIXEL + (2 * np.arange(outputs) + 1 - outputs) * step) / 2
    reach, shift = max(step, PIXEL), 7
    while reach >> shift > 512:
        shift += 1
    distances = np.abs(np.arange(side) * PIXEL - centres.astype(np.int64)[:, None])
    weights, bands = (reach - distances).clip(0) >> shift, []
    for some in np.split(weights, range(BAND_OUTPUTS, outputs, BAND_OUTPUTS)):
        first, last = np.flatnonzero(some.any(axis=0))[[0, -1]]
        bands.append((pixels := slice(first, last + 1), some[:, pixels].astype(np.float32)))
    return _Weights(bands, weights.sum(axis=1))

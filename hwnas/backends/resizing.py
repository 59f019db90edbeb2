"""The twin of the C library's picture loaders: the same pixels, bit for bit, from a whole frame."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape

PIXEL = 1 << 16  # positions are in these parts of a pixel
GREY_SHARES = np.array([77, 150, 29])  # of 256, for red, green and blue


def loaded(frame: NDArray[np.uint8], shape: Shape, crops: bool) -> NDArray[np.uint8]:
    """What `model_load_rgb888` or `model_load_grey` makes of an HWC frame, before it subtracts
    128. With `crops`, that is the frame's middle."""
    height, width, channels = frame.shape
    step_y, step_x = height * PIXEL // shape.height, width * PIXEL // shape.width
    if crops:
        step_y = step_x = min(step_y, step_x)
    down, across = _weights(shape.height, step_y, height), _weights(shape.width, step_x, width)
    row_totals, most = across.sum(axis=1).astype(np.int64), (1 << 14) // (step_y // PIXEL + 2)
    shifts = np.sum(row_totals >> np.arange(32)[:, None] > most, axis=0)  # to stay in 32 bits
    # Whole numbers of this size are exact in float64, whose products are far faster.
    planes = np.moveaxis(frame, 2, 0).reshape(-1, width).astype(np.float64)
    rows = (planes @ across.T).astype(np.int64).reshape(channels, height, -1) >> shifts
    sums = np.moveaxis(down @ rows.astype(np.float64), 0, 2).astype(np.int64)
    totals = (down.sum(axis=1).astype(np.int64)[:, None] * row_totals >> shifts)[..., None]
    if shape.channels == 1:
        sums = ((sums >> 8) * GREY_SHARES).sum(axis=2, keepdims=True)
    return np.broadcast_to((sums + totals // 2) // totals, shape).astype(np.uint8)


@lru_cache(16)
def _weights(outputs: int, step: int, side: int) -> NDArray[np.float64]:
    """A triangle of weights over the pixels of one side, for each output. `step` is the size of an
    output pixel."""
    centres = ((side - 1) * PIXEL + (2 * np.arange(outputs) + 1 - outputs) * step) / 2
    reach, shift = max(step, PIXEL), 7
    while reach >> shift > 512:
        shift += 1
    distances = np.abs(np.arange(side) * PIXEL - centres.astype(np.int64)[:, None])
    return np.asarray((reach - distances).clip(0) >> shift, np.float64)

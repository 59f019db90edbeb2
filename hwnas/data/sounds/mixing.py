"""How a recording's channels become one at the usual scale, decided from all of its samples."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.data.kinds import UnreadableError

Floats = NDArray[np.float32]

FULL_SCALES = (2.0**15, 2.0**23, 2.0**31)
MOST_OVERSHOOT = 16.0  # by which a float recording may pass 1 and still be at that scale
ROUNDED_OVERSHOOT = 2.0  # by which filtering may carry whole numbers past their full scale
DEAD_SHARE = 0.01  # of the loudest channel's power
OPPOSED = -0.5  # the correlation below which a channel is taken to be wired the other way
CLIPPED = 32767 / 32768
OFFSET_FRAME_S, OFFSET_FRAMES = 0.032, 300


@dataclass(frozen=True)
class Mix:
    """`signs` has 1 for each channel, or -1 for one in anti-phase, or 0 for a dead one. A sample
    of `full_scale` is the loudest that 16 bits hold. `clipped` is the share of samples at that."""

    signs: Floats
    full_scale: float = 1.0
    clipped: float = 0.0

    def mono(self, block: Floats) -> Floats:
        """Mixes frames by channel down to one channel, with a full scale of 1."""
        if len(self.signs) == 1 and self.full_scale == 1:
            return block[:, 0]
        total = sum(block[:, place] * sign for place, sign in enumerate(self.signs) if sign)
        return np.asarray(total / np.float32(np.count_nonzero(self.signs) * self.full_scale))


def mix_for(blocks: Iterable[Floats]) -> Mix:
    """Each block is by frame and channel."""
    counts, sums, products = [], [], []
    peak, clipped, is_whole = 0.0, 0, True
    for block in blocks:
        sizes = np.abs(block)
        if not math.isfinite(largest := float(sizes.max())):
            raise UnreadableError("it holds samples that are no numbers")
        counts.append(len(block))
        if block.shape[1] > 1:
            channels = block.T.astype(np.float64, order="C")
            sums.append(channels.sum(axis=1))
            products.append(channels @ channels.T)
        peak = max(peak, largest)
        clipped += int(np.count_nonzero(sizes >= CLIPPED)) if largest >= CLIPPED else 0
        is_whole = is_whole and bool((block == np.rint(block)).all())
    if not counts:
        raise UnreadableError("it holds no sound")
    signs = np.ones(1, np.float32)
    if sums:
        means = np.sum(sums, axis=0) / sum(counts)
        signs = _signs(np.sum(products, axis=0) / sum(counts) - np.outer(means, means))
    if peak <= (1 if is_whole else MOST_OVERSHOOT):
        return Mix(signs, clipped=clipped / sum(counts) / len(signs))
    most = 1 if is_whole else ROUNDED_OVERSHOOT
    return Mix(signs, next((one for one in FULL_SCALES if peak <= most * one), peak))


def _signs(covariances: NDArray[np.float64]) -> Floats:
    powers = covariances.diagonal().clip(0)
    loudest = powers.argmax()
    is_opposed = covariances[loudest] < OPPOSED * np.sqrt(powers * powers[loudest])
    signs = np.where(is_opposed, -1, 1) * (powers >= DEAD_SHARE * powers[loudest])
    return np.asarray(signs * signs[signs != 0][0], np.float32)  # the first channel keeps its sign


def offset_in(mono: Iterable[Floats], rate: float) -> float:
    """The level about which a recording begins to swing, in whole steps of 16 bits. It is the
    median of short frames' means, so that a thump does not move silence away from zero."""
    frame, start = max(1, round(OFFSET_FRAME_S * rate)), np.zeros(0, np.float32)
    for block in mono:
        start = np.concatenate([start, block])[: OFFSET_FRAMES * frame]
        if len(start) == OFFSET_FRAMES * frame:
            break
    frame = min(frame, len(start))
    frames = start[: len(start) // frame * frame].reshape(-1, frame)
    middle: float = statistics.median((frames.sum(axis=1, dtype=np.float64) / frame).tolist())
    return math.floor(32768 * middle + 0.5) / 32768

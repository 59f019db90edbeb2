"""Whether examples give away the value of a field, as a voice gives away its speaker.

Each recording or picture is compared with its nearest neighbour, once within its class and once
among the other classes. A field is predicted where neighbours share its value far more often than
chance would have it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from hwnas.data.dataset import Examples

SIDE, GRID = 24, 4
MOST_ASKED = 1500
SIGNIFICANCE = 1e-3

Numbers = NDArray[np.int64]
Floats = NDArray[np.float64]


def descriptors(examples: Examples, units: Numbers) -> Floats:
    """The mean look of each unit's examples. `units` numbers them from 0, with no gaps."""
    each = np.concatenate([_described(chunk) for chunk in examples.chunks()])
    sums = np.zeros((units.max() + 1, each.shape[1]))
    np.add.at(sums, units, each)
    return np.asarray(sums / np.bincount(units)[:, None])


def _described(images: NDArray[Any]) -> Floats:
    """Each channel's level, spread and roughness, and for a picture its coarse layout."""
    step = 1 + (min(images.shape[1:3]) - 1) // SIDE
    values = np.ascontiguousarray(np.moveaxis(images[:, ::step, ::step], 3, 1), np.float32)
    count, channels, height, width = values.shape
    parts = [measure(values, axis=(2, 3)) for measure in (np.mean, np.std, np.min, np.max)]
    for axis in (axis for axis in (2, 3) if values.shape[axis] > 1):
        parts.append(np.abs(np.diff(values, axis=axis)).mean(axis=(2, 3)))
    if min(height, width) >= GRID:
        whole = values[..., : height // GRID * GRID, : width // GRID * GRID]
        cells = whole.reshape(count, channels, GRID, height // GRID, GRID, -1)
        parts.append(cells.mean(axis=3).mean(axis=4).reshape(count, -1))
    return np.concatenate(parts, axis=1, dtype=np.float64)


class Resemblance:
    """Units that share a number in `twins` are copies, so they are not each other's neighbours."""

    def __init__(self, described: Floats, labels: Numbers, twins: Numbers) -> None:
        centred = described.copy()
        for label in np.unique(labels):
            centred[labels == label] -= described[labels == label].mean(axis=0)
        centred /= centred.std(axis=0).clip(1e-9)
        self._asked = asked = np.arange(0, len(labels), 1 + len(labels) // MOST_ASKED)
        distances = np.square(centred).sum(axis=1) - 2 * centred[asked] @ centred.T
        others, same_class = twins[asked, None] != twins, labels[asked, None] == labels
        self._pools = others & same_class, others & ~same_class
        self._nearest = [np.where(pool, distances, np.inf).argmin(axis=1) for pool in self._pools]

    def agreement(self, values: Numbers) -> float:
        """The share of the way from chance to certainty by which neighbours share a value (Cohen's
        kappa), or 0 where that could be luck. A negative value is a missing one."""
        return max(self._kappas(values), default=0.0)

    def _kappas(self, values: Numbers) -> Iterator[float]:
        own = values[self._asked]
        shared = (own[:, None] == values) & (own[:, None] >= 0)
        for pool, nearest in zip(self._pools, self._nearest, strict=True):
            chances = (shared & pool).sum(axis=1) / pool.sum(axis=1).clip(1)
            if (telling := (chances > 0) & (chances < 1)).any():
                hits, chance = (values[nearest] == own)[telling], chances[telling].mean()
                # Two units are often each other's nearest, so a pair counts as one draw.
                if bdtrc(hits.sum() // 2 - 1, (len(hits) + 1) // 2, chance) < SIGNIFICANCE:
                    yield float((hits.mean() - chance) / (1 - chance))

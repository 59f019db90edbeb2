"""Approximate nearest neighbours in nearly linear time, from a forest of random projections.

Vectors hold small whole numbers, so sums are exact in any order, and ties go to the lower row.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hwnas.support.seeding import generator

EXACT, LEAF, TREES = 4096, 1024, 5
MAX_DISTANCE = (1 << 19) - 1  # squared, so that a place in a leaf fits beside it in 31 bits
_NONE = np.iinfo(np.int64).max


def neighbours(
    vectors: NDArray[np.float32], start: int, count: int, ranks: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row from `start` on: its `count` nearest rows and then the nearest before `start`,
    and the rows at about these `ranks` of nearness. There must be more than `count` rows."""
    size, rng = len(vectors), generator(0, "neighbours")
    best = np.full((size, count + bool(start) + len(ranks)), _NONE)
    for _ in range(1 if size <= EXACT else TREES):
        for leaf in [np.arange(size)] if size <= EXACT else _leaves(vectors, np.arange(size), rng):
            rows = np.sort(leaf)
            earlier = int(np.searchsorted(rows, start))
            distances = _distances(vectors[rows], earlier)
            across = [distances[:, : max(1, earlier)].min(axis=1, keepdims=True)] * bool(start)
            distances.sort()
            ranked = distances[:, np.minimum(ranks, len(rows) - 2)]
            far, places = np.divmod(np.hstack([distances[:, :count], *across, ranked]), EXACT)
            keys, asked = far.astype(np.int64) * size + rows[places], rows[earlier:]
            both = np.sort(np.hstack([best[asked, :count], keys[:, :count]]))
            both[:, 1:][both[:, 1:] == both[:, :-1]] = _NONE
            best[asked, :count] = np.sort(both)[:, :count]
            best[asked, count:] = np.minimum(best[asked, count:], keys[:, count:])
    nearest, at_ranks = np.hsplit(best[start:] % size, [count + bool(start)])
    return nearest, at_ranks


def _distances(vectors: NDArray[np.float32], start: int) -> NDArray[np.int32]:
    """The distances from each row from `start` on, as `squared distance * EXACT + row`."""
    squares = np.square(vectors).sum(axis=1)
    distances = (-2 * vectors[start:]) @ vectors.T
    distances += squares
    distances += squares[start:, None]
    np.fill_diagonal(distances[:, start:], MAX_DISTANCE)
    keys: NDArray[np.int32] = distances.astype(np.int32)
    keys *= EXACT
    keys += np.arange(len(vectors), dtype=np.int32)
    return keys


def _leaves(
    vectors: NDArray[np.float32], rows: NDArray[np.int64], rng: np.random.Generator
) -> Iterator[NDArray[np.int64]]:
    """Cuts along the line between two random rows, until each part is a leaf. Leaves are about
    as large whatever the number of rows, so that a rank always means the same."""
    if (leaves := -(-len(rows) // LEAF)) == 1:
        yield rows
        return
    first, second = vectors[rng.choice(rows, 2, replace=False)]
    order = rows[np.argsort(vectors[rows] @ (first - second), kind="stable")]
    for half in np.split(order, [len(rows) * (leaves // 2) // leaves]):
        yield from _leaves(vectors, half, rng)

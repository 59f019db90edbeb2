"""Finds images that are the same, or the same but for saving, resizing or the next frame.

No fixed likeness tells a copy from a similar example: two people's 1s are more alike than two
frames of one photo. So, as in Lowe's ratio test, a pair counts only if it is far more alike than
either image is to its further neighbours. A burst hides the nearer of those, so several ranks are
tried, and the further the rank, the more it takes.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hwnas.architecture import Shape
from hwnas.data.audit.neighbours import LEAF, neighbours
from hwnas.data.audit.signatures import Signatures, likeness, signatures, sketches
from hwnas.data.dataset import Bounds, Examples

Links = NDArray[np.int64]
"""Pairs of positions, as two rows."""

CANDIDATES = 8
RANKS = CANDIDATES * 2 ** np.arange(7)
LEAST_LIKENESS = 0.75
RATIO = 0.12  # of a copy's difference to that of the neighbour at the first rank
FEW_PIXELS, FEW_PIXELS_RATIO = 12 * 12, 0.03  # such images are often alike by chance
ROUNDING = 1e-3  # differences below this are the signatures' own
SPIKES, SPIKES_SHARE = 8, 0.05  # the most values of an example that are cut down, at each end
CLASS_SHARE = 0.8  # what a whole class has in common is its look, and no burst


@dataclass(frozen=True)
class Signed:
    """The signatures of distinct examples, and each example's row among them."""

    signatures: Signatures
    rows: NDArray[np.int64]

    def at(self, positions: NDArray[np.int64]) -> Signatures:
        return self.signatures[self.rows[positions]]

    def after(self, earlier: Signatures) -> "Signed":
        rows = np.r_[np.arange(len(earlier)), self.rows + len(earlier)]
        return Signed(np.concatenate([earlier, self.signatures]), rows)


def signed_in(splits: Sequence[Examples]) -> Signed:
    numbers: dict[bytes, int] = {}
    rows: list[int] = []
    bounds = splits[0].bounds

    def unseen() -> Iterator[NDArray[np.generic]]:
        for chunk in (chunk for split in splits for chunk in split.chunks()):
            is_new = []
            for image in chunk:
                is_new.append((key := hashlib.sha256(image).digest()) not in numbers)
                rows.append(numbers.setdefault(key, len(numbers)))
            yield _without_spikes(chunk[is_new], bounds) if bounds else chunk[is_new]

    with threadpool_limits(1):  # on a busy machine, threads make these small products far slower
        return Signed(signatures(unseen()), np.array(rows, np.int64))


def find_copies(splits: Sequence[Examples], signed: Signed | None = None) -> Links:
    """Positions run through the splits in order. The links within the first split, which decide
    how it is carved, do not depend on the others."""
    labels = np.concatenate([split.labels for split in splits])
    ends = np.cumsum([0, *map(len, splits)]).tolist()
    return copies_among(signed or signed_in(splits), labels, ends, splits[0].shape)


def copies_among(
    signed: Signed, labels: NDArray[np.int64], ends: Sequence[int], shape: Shape
) -> Links:
    """Links the examples between each two of `ends` to their copies, there and before."""
    distinct = np.unique(signed.rows, return_index=True)[1]
    exact = np.stack([np.arange(len(labels)), distinct[signed.rows]])
    links, is_small = [exact[:, exact[0] != exact[1]]], shape.height * shape.width < FEW_PIXELS
    with threadpool_limits(1):
        search = _Search(signed.signatures, FEW_PIXELS_RATIO if is_small else RATIO)
        for start, end in pairwise(np.searchsorted(distinct, ends)):
            if end > max(start, 2):
                links.append(distinct[search.links(start, labels[distinct[:end]])])
    return np.hstack(links)


class _Search:
    def __init__(self, signed: Signatures, ratio: float) -> None:
        self.signed, self.ratio = signed, ratio
        starts = range(0, len(signed), LEAF)
        self.sketches = np.concatenate([sketches(signed[i : i + LEAF]) for i in starts])
        self.limits = np.full(len(signed), np.inf)  # how much each image's copies may differ

    def links(self, start: int, labels: NDArray[np.int64]) -> Links:
        """Links each image from `start` on to its copies among those that `labels` covers."""
        end = len(labels)
        ranks = RANKS[: max(1, np.searchsorted(RANKS, end))]
        pairs = np.stack([ranks, ranks + 1], axis=1).ravel()
        near, far = neighbours(self.sketches[:end], start, min(CANDIDATES, end - 1), pairs)
        asked = np.arange(start, end)
        # The search is approximate, and the frame before is most often the file before.
        near = np.column_stack([near, np.abs(asked - 1)])
        alike = likeness(self.signed, asked, near)
        rows, columns = np.nonzero(alike > LEAST_LIKENESS)
        links = np.stack([start + rows, near[rows, columns]])
        judged = np.unique(links[links >= start])
        further = _difference(likeness(self.signed, judged, far[judged - start]))
        further = np.minimum.accumulate(further[:, ::-1], axis=1)[:, ::-1][:, ::2]
        class_sizes = np.bincount(labels)[labels[judged], None]
        counted = ranks <= np.maximum(CLASS_SHARE * class_sizes, CANDIDATES)
        limits = self.ratio * further * np.sqrt(CANDIDATES / ranks) * counted
        self.limits[judged] = limits.max(axis=1)
        return links[:, _difference(alike[rows, columns]) < self.limits[links].min(axis=0)]


def _difference(correlation: NDArray[np.float64]) -> NDArray[np.float64]:
    """The energy that two images do not share, over that which they do."""
    return 1 / np.clip(correlation, ROUNDING, 1) ** 2 - 1 + ROUNDING


def _without_spikes(images: NDArray[Any], bounds: Bounds) -> NDArray[Any]:
    """Any two examples with one towering value would look alike. So values
    past the bounds become their example's median, and its few extreme ones are cut down."""
    shape, size = images.shape, math.prod(images.shape[1:])
    values, cut = images.reshape(-1, size), min(SPIKES, int(SPIKES_SHARE * size))
    medians = np.sort(values, axis=1)[:, size // 2, None]
    values = np.where((values < bounds[0]) | (values > bounds[1]), medians, values)
    ordered = np.sort(values, axis=1)
    return values.clip(ordered[:, cut, None], ordered[:, -1 - cut, None]).reshape(shape)

"""Pairs found objects with true ones, and counts what is found, missed and extra."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.tasks.locate.decoding import Floats, Peaks

LEAST_SIZE = 1e-6


def sizes_of(targets: Floats, radius: float) -> Floats:
    """The width and height of each target's box. That of a point reaches `radius` each way."""
    sizes = targets[..., 3:]
    return np.where(sizes.any(-1, keepdims=True), sizes.clip(LEAST_SIZE), 2 * radius)


def f1(hits: Any, found: Any, true: Any) -> Any:
    """It is 1 where there is nothing to find and nothing is found."""
    return np.where(found + true, 2 * hits / np.maximum(found + true, 1), 1.0)


@dataclass(frozen=True)
class Matches:
    """Each peak, from the most confident down, has taken the nearest free object of its class in
    whose box it lies. So the peaks above any threshold are matched as they would be alone.

    Attributes:
        taken: For each peak, the row of its picture's targets that it has found, or -1.
    """

    peaks: Peaks
    targets: Floats
    taken: NDArray[np.intp]

    @classmethod
    def of(cls, peaks: Peaks, targets: Floats, radius: float) -> "Matches":
        taken, reaches = np.full(len(peaks.labels), -1), sizes_of(targets, radius) / 2
        starts = np.searchsorted(peaks.pictures, np.arange(len(targets) + 1))
        for picture in np.flatnonzero(np.diff(starts)):
            first, own = starts[picture], slice(starts[picture], starts[picture + 1])
            rows = np.flatnonzero(targets[picture, :, 0] >= 0)
            apart = (peaks.places[own, None] - targets[picture, rows, 1:3]) / reaches[picture, rows]
            is_alike = peaks.labels[own, None] == targets[picture, rows, 0]
            finders, objects = np.nonzero(is_alike & (abs(apart) <= 1).all(-1))
            order = np.lexsort((np.square(apart[finders, objects]).sum(-1), finders))
            pairs: dict[int, int] = {}
            free = {*rows.tolist()}
            for peak, row in np.c_[first + finders, rows[objects]][order].tolist():
                if peak not in pairs and row in free:
                    pairs[peak] = row
                    free.remove(row)
            taken[[*pairs]] = [*pairs.values()]
        return cls(peaks, targets, taken)

    def subset(self, chosen: NDArray[np.bool_]) -> "Matches":
        """Those of some of the pictures."""
        kept = chosen[self.peaks.pictures]
        peaks = Peaks._make(part[kept] for part in self.peaks)
        peaks = peaks._replace(pictures=np.cumsum(chosen)[peaks.pictures] - 1)
        return Matches(peaks, self.targets[chosen], self.taken[kept])

    @property
    def true(self) -> NDArray[np.intp]:
        """The number of objects in each picture."""
        return np.asarray((self.targets[..., 0] >= 0).sum(1))

    def counts(self, least: float) -> tuple[NDArray[np.intp], ...]:
        """For each picture: the hits and all peaks that reach `least`, and the true objects."""
        kept, count = self.peaks.outputs >= least, len(self.targets)
        masks = kept & (self.taken >= 0), kept
        return *(np.bincount(self.peaks.pictures[one], minlength=count) for one in masks), self.true

    def curve(self) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
        """Each peak's output from the highest down, with the hits and all peaks that reach it."""
        order = np.argsort(-self.peaks.outputs, kind="stable")
        outputs, hits = self.peaks.outputs[order], (self.taken[order] >= 0).astype(np.intp).cumsum()
        last = np.flatnonzero(np.diff(outputs, append=-np.inf))
        return outputs[last], hits[last], np.asarray(last + 1)

    def best_threshold(self, lowest: float) -> float:
        """The output from which these pictures get their highest F1. It lies midway to the next
        peak, or to the `lowest` that was looked for."""
        outputs, hits, found = self.curve()
        if not hits.any():
            return float(outputs.max(initial=lowest) + 1)
        best = int(f1(hits, found, self.true.sum()).argmax())
        return float(np.append(outputs, lowest)[best : best + 2].mean())

"""Finds values that lie far beyond all others, such as a converter's saturated reading.

A heavy tail is no glitch, however long it is. A glitch lies past a gap: a stretch in which no
example has its largest value, and which is much wider than the spread of those before it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.data.arrays.kind import Values
from hwnas.data.dataset import Bounds, Examples
from hwnas.data.findings import SHOWN, Finding, listed
from hwnas.data.splitting.splits import Source
from hwnas.support.errors import require
from hwnas.support.wording import counted

GAP = 3.0  # times the ratio of the examples' 90th percentile to their median
MOST_EXAMPLES, MOST_VALUES = 0.4, 0.05  # shares beyond which far values belong to the data
FEWEST_EXAMPLES = 8


class UsualRange(NamedTuple):
    """The range of the training values that are no glitch, and the far wider one that glitches
    lie outside of."""

    bounds: Bounds
    fence: Bounds

    def glitched(self, split: Examples) -> NDArray[np.int64]:
        """The positions of the examples that have a glitch."""
        lows, highs, _ = _summaries(split)
        return np.flatnonzero((lows < self.fence[0]) | (highs > self.fence[1]))


def usual_range(train: Examples) -> UsualRange:
    lows, highs, means = _summaries(train)
    centre = float(np.median(means))
    reaches = np.maximum(highs - centre, centre - lows)
    # Sparse data may have examples with nothing in them, which say nothing of its values' size.
    ordered = np.sort(reaches[(lows < highs) | (lows != np.median(lows))])
    furthest = np.inf
    if len(ordered) >= FEWEST_EXAMPLES:
        limits = _limits(ordered)
        furthest = limits[-1]
        is_gap = ordered[1:] > limits[:-1]
        is_gap[: int((1 - MOST_EXAMPLES) * len(ordered))] = False
        for last in np.flatnonzero(is_gap):
            if _are_stray(train, reaches > limits[last], centre, ordered[last]):
                furthest = limits[last]
                break
    kept = reaches <= furthest
    bounds = float(lows[kept].min()), float(highs[kept].max())
    return UsualRange(bounds, (centre - furthest, centre + furthest))


def require_finite(name: str, images: NDArray[Any]) -> None:
    """What float32 cannot hold counts as infinite."""
    axes, most = tuple(range(1, images.ndim)), np.finfo(np.float32).max
    places = np.flatnonzero(~((images.min(axes) >= -most) & (images.max(axes) <= most)))
    require(
        not len(places),
        f"{name} has NaN or infinite values in {len(places):,} of its {len(images):,} examples, "
        f"such as number {', '.join(map(str, places[:SHOWN]))}, counting from 0. Remove those "
        "examples, or fill in the values.",
    )


def _summaries(split: Examples) -> NDArray[np.float64]:
    """The least, the greatest and the mean value of each example, as three rows."""
    rows = (chunk.reshape(len(chunk), -1) for chunk in split.chunks())
    return np.hstack([[row.min(1), row.max(1), row.mean(1, np.float64)] for row in rows])


def _limits(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each of these rising reaches, how far the next may lie and be of the same data."""
    places = np.arange(len(ordered))
    return np.asarray(GAP * ordered * ordered[places * 9 // 10] / ordered[places // 2].clip(1e-300))


def _are_stray(train: Examples, far: NDArray[np.bool_], centre: float, reach: float) -> bool:
    """Whether the values past `reach` in the `far` examples are few, and no class's own trait."""
    own, sizes = (np.bincount(train.labels, weights) for weights in (far, None))
    if ((own > 1) & (2 * own > sizes)).any():
        return False
    chunks = train.subset(far).chunks()
    count = sum(int((abs(chunk - np.float64(centre)) > reach).sum()) for chunk in chunks)
    return count <= max(1, MOST_VALUES * len(train)) * train.shape.elements


def bounded(source: Source) -> Source:
    """Gives values the bounds of the training split, and tells of glitches. No example changes."""
    if not isinstance(source.train.kind, Values):
        return source
    usual = usual_range(source.train)
    names = [
        source.numbered(name, position)
        for name, split in source.given.items()
        for position in usual.glitched(split)
    ]
    source = replace(source, train=replace(source.train, bounds=usual.bounds))
    if not names:
        return source
    low, high = usual.bounds
    text = (
        f"{counted(len(names), 'example has', 'examples have')} values far beyond all others: "
        f"{listed(names, SHOWN)}. Values are clipped to the range of the rest, {low:.4g} to "
        f"{high:.4g}."
    )
    finding = Finding("glitches", len(names), text, [[name] for name in names])
    return replace(source, findings=(*source.findings, finding))

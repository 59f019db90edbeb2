"""What an integer model finds and misses on the test pictures."""

import base64
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from hwnas.support.wording import counted
from hwnas.tasks.calibration import TestRun
from hwnas.tasks.locate.decoding import confidence_at
from hwnas.tasks.locate.matching import Matches

EXHIBITS, EXHIBIT_SIDE, MARK = 12, 320, 6
FOUND, MISSED, EXTRA = "#56b4e9", "#f0e442", "#d55e00"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What the report shows of a model that locates.

    Attributes:
        classes: For each class: its hits, its answers and its true objects, and the sum over the
            pictures of how far its count is off.
        surpluses: For each class, how many more objects are counted than there are.
        counts: A picture's true count, the model's count, and how many pictures have those two.
        curve: For each confidence that occurs, from the highest down: it, and the hits and the
            answers that reach it.
        mistakes: The pictures with most misses and extras: a `name`, a `caption`, and in base 64 a
            JPEG `picture` on which they are drawn.
    """

    classes: Sequence[Sequence[int]]
    surpluses: Sequence[int]
    counts: Sequence[Sequence[int]]
    curve: Sequence[Sequence[float]]
    mistakes: Sequence[Mapping[str, Any]]

    def figures(self) -> dict[str, Any]:
        hits, found, true, _ = np.sum(self.classes, 0).tolist()
        wanted, given, pictures = np.array(self.counts).T
        error, bias = (np.average(f(given - wanted), weights=pictures) for f in (abs, np.array))
        objects = {"objects": true, "found": hits, "extras": found - hits}
        return objects | {"count_error": float(error), "count_bias": float(bias)}

    def facts(self) -> list[tuple[str, str]]:
        own, pictures = self.figures(), sum(count for *_, count in self.counts)
        objects = (
            f"It finds {own['found']:,} of the {counted(own['objects'], 'object')} in the test "
            f"pictures, and adds {counted(own['extras'], 'extra')}."
        )
        count = (
            f"A picture has {own['objects'] / pictures:.1f} objects on average. Its count is off "
            f"by {own['count_error']:.2f}, with a bias of {own['count_bias']:+.2f}."
        )
        return [("Objects", objects), ("Count", count)]


def measured(test: TestRun, matches: Matches, least: float, prior: float) -> Measurements:
    """Peaks are listed from the output `least` on, and counted from `-prior` on."""
    peaks, labels = matches.peaks, matches.targets[..., 0]
    kept, classes, surpluses = peaks.outputs >= least, [], []
    for label in range(len(test.model.classes)):
        own, true = kept & (peaks.labels == label), (labels == label).sum(1)
        owners = peaks.pictures[own & (peaks.outputs >= -prior)]
        errors = np.bincount(owners, minlength=len(true)) - true
        classes.append(
            [int(one.sum()) for one in (matches.taken[own] >= 0, own, true, abs(errors))]
        )
        surpluses.append(int(errors.sum()))
    hits, found, true = matches.counts(least)
    pairs = Counter(zip(true.tolist(), matches.counts(-prior)[1].tolist(), strict=True))
    outputs, *reaching = matches.curve()
    wrong, names = found + true - 2 * hits, test.names("test", test.examples)
    worst = [i for i in np.argsort(-wrong, kind="stable")[:EXHIBITS] if wrong[i]]
    return Measurements(
        classes=classes,
        surpluses=surpluses,
        counts=[[*pair, count] for pair, count in sorted(pairs.items())],
        curve=np.c_[confidence_at(outputs, prior).round(4), *reaching].tolist(),
        mistakes=[
            {"name": names[i], **_exhibit(test, matches, i, kept & (peaks.pictures == i))}
            for i in worst
        ],
    )


def _exhibit(test: TestRun, matches: Matches, index: int, own: NDArray[np.bool_]) -> dict[str, str]:
    """A picture with a dot on each hit, a box round each miss and a cross on each extra."""
    pixels, size = (
        test.examples.images(np.array([index]))[0],
        test.examples.shape.scaled(EXHIBIT_SIDE),
    )
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).convert("RGB")
    picture, sides = picture.resize(size[1::-1], Image.Resampling.BICUBIC), np.array(size[1::-1])
    draw, targets, taken = ImageDraw.Draw(picture), matches.targets[index], matches.taken[own]
    missed = np.delete(targets, taken[taken >= 0], 0)
    missed = missed[missed[:, 0] >= 0]
    for centre, reach in zip(missed[:, 1:3] * sides, missed[:, 3:] * sides / 2, strict=True):
        corners = np.r_[centre - reach.clip(MARK), centre + reach.clip(MARK)].tolist()
        draw.rectangle(corners, outline="black", width=4)
        draw.rectangle(corners, outline=MISSED, width=3)
    for (x, y), row in zip((matches.peaks.places[own] * sides).tolist(), taken, strict=True):
        if row >= 0:
            draw.circle((x, y), MARK - 1, FOUND, "black")
        for colour, width in (("white", 6), (EXTRA, 4)) if row < 0 else ():
            for way in (MARK, -MARK):
                draw.line((x - MARK, y - way, x + MARK, y + way), colour, width)
    picture.save(file := io.BytesIO(), "JPEG", quality=80)
    wrong = {"Missed": missed[:, 0].astype(int), "Extra": matches.peaks.labels[own][taken < 0]}
    caption = " ".join(
        f"{title}: {', '.join(f'{n} {test.model.classes[k]}' for k, n in Counter(own).items())}."
        for title, own in wrong.items()
        if len(own)
    )
    return {"caption": caption, "picture": base64.b64encode(file.getvalue()).decode()}

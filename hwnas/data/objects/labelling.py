"""Objects in pictures: any number in each, with a class, a centre and perhaps a size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.dataset import OBJECTS, Examples
from hwnas.data.findings import Finding, listed
from hwnas.data.inspection import CLASSES_SHOWN, aligned
from hwnas.data.kinds import Resize
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.layout import Layout
from hwnas.data.objects.gathering import objects_layout
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.data.splitting.splits import Source, Splits

LEAST_PIXELS = 3  # of an object's side. Less is hardly more than noise


class Objects(Labelling):
    """An example's targets are float32 rows of an object's class, x, y, width and height. Its
    centre and size are shares of the upright picture, and a point has no size. Rows of the class
    -1 pad all examples to one shape. A picture's stratum is its rarest class, and that of the empty
    pictures comes after the last class."""

    name = OBJECTS
    reads_annotations = True

    def require_keys(self, resize: Resize, unlabelled: str | None) -> None:
        require(
            resize == "stretch",
            f"data.resize={resize} would cut off objects, which are sought in the whole picture. "
            "Leave it out.",
        )
        require(
            unlabelled is None,
            "data.unlabelled can have no effect: no teacher labels objects. Leave it out.",
        )

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> Layout:
        return objects_layout(path, may_be_empty=bool(self.known))

    def applied(self, source: "Source") -> "Source":
        """Marks the empty pictures. For a trained model, it numbers the classes as that does."""
        targets = source.train.targets
        require(
            targets is not None and targets.shape[2:] == (5,),
            "This data has no boxes or points. --task=Locate needs a folder or zip of pictures "
            "with annotations, such as COCO's, Pascal VOC's or YOLO's, or a CSV file of points.",
        )
        splits: dict[str, Any] = {
            name: replace(split, is_empty=np.asarray(split.targets)[..., 0].max(1, initial=-1) < 0)
            for name, split in source.given.items()
        }
        if not self.known:
            return replace(source, **splits)
        numbers = self._all_known({name: self._label_of(name) for name in source.class_names})
        classes, strata = np.array([*numbers, -1]), np.array([*numbers, len(self.known)])
        for name, split in splits.items():
            targets = np.array(split.targets)
            targets[..., 0] = classes[targets[..., 0].astype(int)]
            splits[name] = replace(split, labels=strata[split.labels], targets=targets)
        return replace(source, class_names=self.known, **splits)

    def classes_in(self, examples: Examples, count: int) -> NDArray[np.bool_]:
        return np.asarray((np.asarray(examples.targets)[..., :1] == np.arange(count)).any(1))

    def about_split(self, name: str, split: Examples, classes: Sequence[str]) -> Iterator[Finding]:
        rows = _objects_in(split)
        lacking = np.setdiff1d(np.arange(len(classes)), rows[:, 0].astype(int))
        if absent := [f"'{classes[label]}'" for label in lacking]:
            result = "a model cannot learn" if name == "train" else "its score says nothing about"
            text = (
                f"The {name} split has no object of {len(absent)} of the {len(classes)} classes, "
                f"so {result} {listed(absent)}."
            )
            yield Finding("missing_class", len(absent), text)
        sides = _sides(rows, split.shape)
        tiny = int(((sides > 0) & (sides < LEAST_PIXELS)).sum())
        if name == "train" and 10 * tiny > len(sides):
            text = (
                f"{tiny / len(sides):.0%} of the objects are under {LEAST_PIXELS} pixels as read, "
                "and will be hard to find. Raise data.size, or cut the pictures into tiles."
            )
            yield Finding("tiny_objects", tiny, text)

    def summary(self, splits: "Splits") -> list[str]:
        dataset, names = splits.dataset, splits.dataset.class_names
        every = {"train": dataset.train, "validation": dataset.validation, "test": splits.test}
        parts = {name: part for name, part in every.items() if part is not None}
        counts = [(np.asarray(part.targets)[..., 0] >= 0).sum(axis=1) for part in parts.values()]
        objects = [*map(_objects_in, parts.values())]
        rows, each = np.concatenate(objects), np.concatenate(counts)
        sides = _sides(rows, dataset.train.shape)

        def line(title: str, wanted: range) -> list[str]:
            own = sides[np.isin(rows[:, 0], wanted) & (sides > 0)]
            size = "{:.0f} ({:.0f} to {:.0f})"
            size = size.format(*np.percentile(own, [50, 5, 95])) if len(own) else "none"
            return [title, *(f"{np.isin(one[:, 0], wanted).sum():,}" for one in objects), size]

        table = [["objects", *parts, "size"]]
        table += [line(name, range(i, i + 1)) for i, name in enumerate(names[:CLASSES_SHOWN])]
        if rest := range(CLASSES_SHOWN, len(names)):
            table.append(line(f"{len(rest):,} more", rest))
        table += [line("all objects", range(len(names)))] * (len(names) > 1)
        table.append(["empty pictures", *(f"{(own == 0).sum():,}" for own in counts), ""])
        lines = [f"Objects in a picture: {each.mean():.1f} on average, at most {each.max():,}."]
        sizes = "Sizes are in pixels as read: the median side, and the 5th to 95th percentile."
        if not sides.any():  # they are points
            return [*lines, "", *aligned([row[:-1] for row in table])]
        return [*lines, sizes, "", *aligned(table)]


def _objects_in(split: Examples) -> NDArray[np.float32]:
    rows = np.asarray(split.targets, np.float32).reshape(-1, 5)
    return rows[np.flatnonzero(rows[:, 0] >= 0)]


def _sides(rows: NDArray[np.float32], shape: Shape) -> NDArray[np.float32]:
    """Those of squares with the boxes' areas, in pixels."""
    return np.sqrt(rows[:, 3] * shape.width * rows[:, 4] * shape.height, dtype=np.float32)

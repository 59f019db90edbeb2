"""Objects in pictures: any number in each, with a class, a centre and perhaps a size."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hwnas.data.dataset import OBJECTS
from hwnas.data.inspection import CLASSES_SHOWN, aligned
from hwnas.data.kinds import Resize
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.layout import Layout
from hwnas.data.objects.gathering import objects_layout
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.data.splitting.splits import Source, Splits


class Objects(Labelling):
    """An example's targets are float32 rows of an object's class, x, y, width and height. Its
    centre and size are shares of the upright picture, and a point has no size. Rows of the class
    -1 pad all examples to one shape. A picture's stratum is its rarest class."""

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
        return objects_layout(path)

    def applied(self, source: "Source") -> "Source":
        targets = source.train.targets
        require(
            targets is not None and targets.shape[2:] == (5,),
            "This data has no boxes or points. --task=Locate needs a folder or zip of pictures "
            "with annotations, such as COCO's, Pascal VOC's or YOLO's, or a CSV file of points.",
        )
        return source

    def summary(self, splits: "Splits") -> list[str]:
        dataset, names = splits.dataset, splits.dataset.class_names
        every = {"train": dataset.train, "validation": dataset.validation, "test": splits.test}
        parts = {k: v.targets for k, v in every.items() if v is not None and v.targets is not None}
        rows = np.concatenate([*parts.values()])
        counts, shape = (rows[..., 0] >= 0).sum(axis=1), dataset.train.shape
        rows = rows[rows[..., 0] >= 0]
        sides = np.sqrt(rows[:, 3] * shape.width * rows[:, 4] * shape.height)

        def line(title: str, wanted: range) -> list[str]:
            own = sides[np.isin(rows[:, 0], wanted) & (sides > 0)]
            cells = [f"{np.isin(part[..., 0], wanted).sum():,}" for part in parts.values()]
            if not len(own):
                return [title, *cells, "points"]
            return [
                title,
                *cells,
                "{:.0f} ({:.0f} to {:.0f})".format(*np.percentile(own, [50, 5, 95])),
            ]

        table = [["objects", *parts, "size"]]
        table += [line(name, range(i, i + 1)) for i, name in enumerate(names[:CLASSES_SHOWN])]
        if rest := range(CLASSES_SHOWN, len(names)):
            table.append(line(f"{len(rest):,} more", rest))
        table += [line("all objects", range(len(names)))] * (len(names) > 1)
        empty = (f"{(part[..., 0] < 0).all(axis=1).sum():,}" for part in parts.values())
        table.append(["empty pictures", *empty, ""])
        text = f"Objects a picture: {counts.mean():.1f} on average, {counts.max():,} at most."
        if sides.any():
            text += (
                " A size is the side of a square of a box's area, in pixels as read: the median, "
                "and the 5th to 95th percentile."
            )
        return [text, "", *aligned(table)]

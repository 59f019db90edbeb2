"""From a folder's annotations to its layout: each picture's objects, split and stratum."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hwnas.data.dataset import MAX_CLASSES, NO_CLASS
from hwnas.data.layouts.layout import Layout
from hwnas.data.layouts.sheet_places import labelled_by
from hwnas.data.objects.annotations import Annotation, Box, Folder, first_split
from hwnas.data.objects.choosing import chosen
from hwnas.data.objects.in_text import listed_splits
from hwnas.data.objects.placing import placed
from hwnas.support.errors import require
from hwnas.support.sheets import in_one_spelling

MAX_OBJECTS, MAX_ROWS = 2000, 50_000_000  # in a picture, and in all once they are padded
MOST_COPIES = 50  # that Roboflow makes of a photo
LEAST_STRATUM = 5  # photos. A smaller one would give most of them to validation and test
_ROBOFLOW = re.compile(r"(.+?)(_(jpe?g|png|bmp|webp))?(\.rf\.\w{16,})+", re.IGNORECASE)


def objects_layout(path: Path, may_be_empty: bool = False) -> Layout:
    """That of a folder, or of a CSV file and the pictures near it."""
    folder, sheet = Folder(labelled_by(path) if path.is_file() else path), None
    if path.is_file():
        is_beside = folder.root == path.parent
        sheet = path if is_beside else folder.root / path.absolute().parent.name / path.name
    require(folder.pictures, f"{folder.root} has no pictures, and objects are found in pictures.")
    lists = listed_splits(folder)
    found, findings = chosen(folder, sheet, lists)
    boxes, about_boxes = placed(folder, found)
    folder.skipped = {path: why for path, why in folder.skipped.items() if path not in boxes}
    require(
        any(boxes.values()) or (boxes and may_be_empty),
        f"{folder.root} has annotations, but no usable object. {folder.reasons()}".strip(),
    )
    found = [one for one in found if one.picture in boxes]
    layout = Layout(
        skipped=folder.skipped,
        columns={one.picture: dict(one.cells) for one in found if one.cells},
        copy_of=_photos([*boxes]),
        findings=findings + about_boxes,
    )
    _add_strata(layout, _add_targets(folder, layout, boxes), _splits(folder, found, lists))
    return layout


def _splits(
    folder: Folder, found: Sequence[Annotation], lists: Mapping[str, str]
) -> dict[str, str]:
    """A picture's split is in a list, or in its annotation, or in the name of its folder or of its
    annotation's."""

    def split_of(one: Annotation) -> str:
        named = lists.get(one.picture) or one.split or folder.split_of(one.picture)
        return named or folder.split_of(one.file) or "train"

    splits = {one.picture: split_of(one) for one in found}
    first = first_split(*({splits[one.picture] for one in found if one.boxes} or splits.values()))
    return {picture: "train" if split == first else split for picture, split in splits.items()}


def _photos(pictures: Sequence[str]) -> dict[str, str]:
    """The photo that each of Roboflow's copies was made from. Too many of one name are different
    photos that were all called `image`."""
    stems = {picture: Path(picture).stem for picture in pictures}
    photos = {p: match[1] for p, stem in stems.items() if (match := _ROBOFLOW.fullmatch(stem))}
    originals = {*photos.values()}
    photos |= {picture: stem for picture, stem in stems.items() if stem in originals}
    counts, most = Counter(photos.values()), min(MOST_COPIES, len(pictures) // 2)
    return {picture: photo for picture, photo in photos.items() if 1 < counts[photo] <= most}


def _add_targets(
    folder: Folder, layout: Layout, boxes: Mapping[str, Sequence[Box]]
) -> dict[str, set[str]]:
    """Returns the classes in each picture."""
    labels = [box.label for own in boxes.values() for box in own]
    # Where the classes are letters, `A` is no slip for `a`.
    spelled = {a: b if b[1:] else a for a, b in zip(labels, in_one_spelling(labels), strict=True)}
    names = sorted({*spelled.values()}, key=lambda name: (len(name) * name.isdecimal(), name))
    require(
        len(names) <= MAX_CLASSES,
        f"{folder.root} has {len(names):,} classes of objects; the limit is {MAX_CLASSES:,}.",
    )
    fullest = max(boxes, key=lambda picture: len(boxes[picture]))
    most, limit = len(boxes[fullest]), min(MAX_OBJECTS, MAX_ROWS // len(boxes))
    require(most <= limit, f"{fullest} has {most:,} objects; the limit is {limit:,} a picture.")
    layout.class_names, index = tuple(names), {name: i for i, name in enumerate(names)}
    for picture, own in boxes.items():
        rows = layout.targets[picture] = np.zeros((max(1, most), 5), np.float32)
        rows[:, 0] = -1
        for row, (label, left, top, right, bottom, _) in zip(rows, own, strict=False):
            centre = (left + right) / 2, (top + bottom) / 2
            row[:] = index[spelled[label]], *centre, right - left, bottom - top
    return {picture: {spelled[box.label] for box in own} for picture, own in boxes.items()}


def _add_strata(layout: Layout, classes: Mapping[str, set[str]], splits: Mapping[str, str]) -> None:
    """A picture's stratum is its rarest class among those with enough photos to spread. The empty
    pictures are one too."""
    classes = {picture: own or {NO_CLASS} for picture, own in classes.items()}
    trained = {layout.copy_of.get(p, p): own for p, own in classes.items() if splits[p] == "train"}
    counts = Counter(name for own in trained.values() for name in sorted(own))
    commonest = counts.most_common(1)[0][0]

    def rarest(own: set[str]) -> str:
        enough = (name for name in own if counts[name] >= LEAST_STRATUM)
        return min(enough, key=lambda name: (counts[name], name), default=commonest)

    sizes = Counter(map(rarest, trained.values()))
    largest = sizes.most_common(1)[0][0]
    for picture, own in classes.items():
        stratum = rarest(own) if sizes[rarest(own)] >= LEAST_STRATUM else largest
        layout.files.setdefault(splits[picture], {}).setdefault(stratum, []).append(picture)

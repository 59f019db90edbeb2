"""From a folder's annotations, in whatever formats, to each picture's objects and split."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os.path import commonprefix
from pathlib import Path

import numpy as np

from hwnas.data.dataset import MAX_CLASSES
from hwnas.data.findings import Finding, listed, skipped_lines
from hwnas.data.layouts.folders import suffix_of
from hwnas.data.layouts.layout import Layout
from hwnas.data.layouts.names import SPLIT_NAMES, split_named, words_of
from hwnas.data.layouts.sheet_places import labelled_by
from hwnas.data.objects.annotations import Annotation, Box, Folder
from hwnas.data.objects.in_json import read_json
from hwnas.data.objects.in_sheets import CSV, read_sheets
from hwnas.data.objects.in_text import YOLO, listed_splits, read_text
from hwnas.data.objects.in_xml import read_xml
from hwnas.data.objects.placing import placed
from hwnas.support.errors import require
from hwnas.support.sheets import in_one_spelling
from hwnas.support.wording import counted

MAX_OBJECTS, MAX_ROWS = 2000, 50_000_000  # in a picture, and in all once they are padded
MOST_COPIES = 50  # that Roboflow makes of a photo
LEAST_STRATUM = 5  # photos. A smaller one would give most of them to validation and test
_ROBOFLOW = re.compile(r"(.+?)(_(jpe?g|png|bmp|webp))?\.rf\.\w{16,}\.\w+", re.IGNORECASE)
_EMPTY = re.compile(r"(backgrounds?|negatives?|empty|nothing|no objects?)( images| photos)?")
_ORDER = [*SPLIT_NAMES]


def objects_layout(path: Path) -> Layout:
    """That of a folder, or of a CSV file and the pictures near it."""
    sheet = path if path.is_file() else None
    folder = Folder(labelled_by(path) if sheet else path)
    require(folder.pictures, f"{folder.root} has no pictures, and objects are found in pictures.")
    readers = () if sheet else (read_json(folder), read_xml(folder), read_text(folder))
    formats = _by_format(folder, chain(*readers, read_sheets(folder, sheet)))
    found = {p: one for own in reversed(formats.values()) for p, one in own.items()}
    findings = [*_about_files(folder, formats, found), *_add_empty(folder, formats, found)]
    for one in found.values():
        if any(box.mark == "crowd" for box in one.boxes or ()):
            one.boxes, folder.skipped[one.picture] = (
                None,
                "a crowd in it has no box for each object",
            )
    usable = [found[p] for p in folder.pictures if p in found and found[p].boxes is not None]
    boxes, about_boxes = placed(folder, usable)
    skipped = {p: why for p, why in folder.skipped.items() if p not in boxes}
    reasons = skipped_lines({folder.name(p): why for p, why in skipped.items()})
    require(any(boxes.values()), " ".join([f"{folder.root} has no usable object.", *reasons]))
    splits = _splits(folder, [one for one in usable if one.picture in boxes])
    layout = Layout(skipped=skipped, copy_of=_photos([*boxes]), findings=findings + about_boxes)
    layout.columns = {one.picture: dict(one.cells) for one in usable if one.cells}
    _add_objects(folder, layout, boxes, splits)
    return layout


def _by_format(
    folder: Folder, annotations: Iterable[tuple[str, Annotation]]
) -> dict[str, dict[str, Annotation]]:
    """Each format's annotations by picture. The format with most pictures is first."""
    formats = defaultdict[str, dict[str, Annotation]](dict)
    for name, one in annotations:
        # Files overlap, as `all.csv` does with `train.csv`, and COCO's keypoints with its boxes.
        other = formats[name].get(one.picture, one)
        fuller = max(other, one, key=lambda own: -1 if own.boxes is None else len(own.boxes))
        split = min(filter(None, (one.split, other.split)), key=_ORDER.index, default=None)
        formats[name][one.picture] = replace(fuller, split=split)
    used = {n: own for n, own in formats.items() if any(one.boxes for one in own.values())}

    def merit(name: str) -> tuple[int, bool]:
        readable = [one for one in used[name].values() if one.boxes is not None]
        return len(readable), len({one.split for one in readable}) > 1

    used = {name: used[name] for name in sorted(used, key=merit, reverse=True)}
    suffixes = {suffix_of(one.file) for own in [*used.values()][:1] for one in own.values()}
    for file, error in folder.errors.items():
        is_complete = any(len(own) == len(folder.pictures) for own in used.values())
        is_needed = suffix_of(file) in suffixes and not is_complete and "predict" not in str(error)
        if not used or is_needed:
            raise error
        folder.skipped[file] = f"it{str(error).removeprefix(file)}".rstrip(".")
    missing = [f"{name} in {file}" for name, file in folder.missing.items()]
    require(
        used or not missing,
        f"{folder.root} lacks the annotated pictures, such as {listed(missing, 2)}.",
    )
    reasons = skipped_lines({folder.name(path): why for path, why in folder.skipped.items()})
    require(
        used,
        f"{folder.root} has no boxes or points that hwnas reads. It reads COCO, Pascal VOC, YOLO, "
        "Edge Impulse, CVAT for images, LabelMe, Create ML and KITTI, and a CSV file with the "
        f"columns file, label, x and y. {' '.join(reasons)}".strip(),
    )
    return used


def _about_files(
    folder: Folder, formats: Mapping[str, Mapping[str, Annotation]], found: Mapping[str, Annotation]
) -> Iterator[Finding]:
    sentences = []
    for name, own in formats.items():
        used = [one for picture, one in own.items() if found[picture] is one]
        files = listed(sorted({folder.name(one.file) for one in used or own.values()}), 2)
        sentences.append(
            f"The objects of {counted(len(used), 'picture')} are read as {name}, from {files}."
            if used
            else f"The same pictures' annotations in {files} are not used."
        )
    yield Finding("format", len(found), " ".join(sentences + folder.remarks))
    if cases := [[f"{name} (in {file})"] for name, file in folder.missing.items()]:
        count = counted(len(cases), "annotated picture is", "annotated pictures are")
        yield Finding("missing_file", len(cases), f"{count} missing, such as {cases[0][0]}.", cases)


def _add_empty(
    folder: Folder, formats: Mapping[str, Mapping[str, Annotation]], found: dict[str, Annotation]
) -> Iterator[Finding]:
    """Decides on the pictures with no annotation. YOLO leaves out the file of an empty picture, and
    a sheet its row. But most of a folder, or any picture in the other formats, is more likely not
    yet labelled, and its objects would be learned as background."""
    name, main = next(iter(formats.items()))
    omits = name == YOLO or (name == CSV and all(one.boxes for one in main.values()))
    bare = [p for p in folder.pictures if p not in found and p not in folder.skipped]
    annotated, lacking = (Counter(Path(p).parent for p in own) for own in (found, bare))
    splits = defaultdict[Path, set[str | None]](set)
    for picture, one in found.items():
        splits[Path(picture).parent].add(one.split)
    empty, unlabelled = [], []
    for picture in bare:
        home = Path(picture).parent
        is_told = any(_EMPTY.fullmatch(" ".join(words_of(f))) for f in folder.folders_of(picture))
        if is_told or (omits and lacking[home] <= annotated[home]):
            split = next(iter(splits[home])) if len(splits[home]) == 1 else None
            found[picture] = Annotation(picture, picture, [], split=split)
            empty.append([folder.name(picture)])
        else:
            folder.skipped[picture] = "it has no annotation"
            unlabelled.append([folder.name(picture)])
    if empty:
        text = (
            f"Pictures with no annotation are taken to be empty: {len(empty):,}, such as "
            f"{empty[0][0]}. Move out any that is only not yet labelled."
        )
        yield Finding("taken_as_empty", len(empty), text, empty)
    if unlabelled:
        text = (
            f"Pictures with no annotation are taken to be unlabelled, and left out: "
            f"{len(unlabelled):,}, such as {unlabelled[0][0]}. If any is empty, move it into a "
            "folder named background."
        )
        yield Finding("unlabelled", len(unlabelled), text, unlabelled)


def _splits(folder: Folder, found: Sequence[Annotation]) -> dict[str, str]:
    """A picture's split is in a list, or in its annotation, or in the name of its folder or of its
    annotation's. One that is listed for several is in the first."""
    lists: dict[str, str] = {}
    for picture, split in listed_splits(folder):
        lists[picture] = min(split, lists.get(picture, split), key=_ORDER.index)
    paths = [path for one in found for path in (one.picture, one.file)]
    start = len(commonprefix([*map(folder.folders_of, paths)]))  # noqa: RUF071  (of lists)

    def by_folder(path: str) -> str | None:
        return next(filter(None, map(split_named, folder.folders_of(path)[start:][::-1])), None)

    def split_of(one: Annotation) -> str:
        named = lists.get(one.picture) or one.split or by_folder(one.picture)
        return named or by_folder(one.file) or "train"

    splits = {one.picture: split_of(one) for one in found}
    first = min((splits[one.picture] for one in found if one.boxes), key=_ORDER.index)
    return {picture: "train" if split == first else split for picture, split in splits.items()}


def _photos(pictures: Sequence[str]) -> dict[str, str]:
    """The photo that each of Roboflow's copies was made from. Too many of one name are different
    photos that were all called `image`."""
    photos = {p: match[1] for p in pictures if (match := _ROBOFLOW.fullmatch(Path(p).name))}
    counts = Counter(photos.values())
    most = min(MOST_COPIES, len(pictures) // 2)
    return {picture: photo for picture, photo in photos.items() if 1 < counts[photo] <= most}


def _add_objects(
    folder: Folder, layout: Layout, boxes: Mapping[str, Sequence[Box]], splits: Mapping[str, str]
) -> None:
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
    index, classes = {name: i for i, name in enumerate(names)}, {}
    for picture, own in boxes.items():
        rows = layout.targets[picture] = np.zeros((most, 5), np.float32)
        rows[:, 0] = -1
        for row, (label, left, top, right, bottom, _) in zip(rows, own, strict=False):
            centre = (left + right) / 2, (top + bottom) / 2
            row[:] = index[spelled[label]], *centre, right - left, bottom - top
        classes[picture] = {spelled[box.label] for box in own}
    layout.class_names = tuple(names)
    trained = {layout.copy_of.get(p, p): own for p, own in classes.items() if splits[p] == "train"}
    counts = Counter(name for own in trained.values() for name in own)
    commonest = max(names, key=counts.__getitem__)

    def rarest(own: set[str]) -> str:
        enough = (name for name in own if counts[name] >= LEAST_STRATUM)
        return min(enough, key=lambda name: (counts[name], name), default=commonest)

    sizes = Counter(map(rarest, trained.values()))
    for picture, own in classes.items():
        stratum = rarest(own) if sizes[rarest(own)] >= LEAST_STRATUM else commonest
        layout.files.setdefault(splits[picture], {}).setdefault(stratum, []).append(picture)

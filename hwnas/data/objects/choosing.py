"""Chooses one annotation for each picture, among the formats in a folder, and decides which of the
pictures with none are empty."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from hwnas.data.findings import Finding, listed
from hwnas.data.layouts.folders import suffix_of
from hwnas.data.layouts.names import words_of
from hwnas.data.objects.annotations import Annotation, Folder, first_split
from hwnas.data.objects.in_json import read_json
from hwnas.data.objects.in_sheets import CSV, named_elsewhere, read_sheets
from hwnas.data.objects.in_text import YOLO, read_text
from hwnas.data.objects.in_xml import read_xml
from hwnas.support.errors import require
from hwnas.support.sheets import PredictionsError
from hwnas.support.wording import counted

_EMPTY = re.compile(r"(backgrounds?|negatives?|empty|nothing|no objects?)( images| photos)?")

Found = dict[str, Annotation]
"""By picture."""


def chosen(
    folder: Folder, sheet: Path | None, lists: Mapping[str, str]
) -> tuple[list[Annotation], list[Finding]]:
    """The usable annotations of the folder, or of a `sheet` alone. `lists` has pictures' splits."""
    readers = () if sheet else (read_json(folder), read_xml(folder), read_text(folder))
    formats, disputed = _by_format(folder, chain(*readers, read_sheets(folder, sheet)))
    _require_readable(folder, formats)
    found = {p: one for own in reversed(formats.values()) for p, one in own.items()}
    name, main = next(iter(formats.items()))
    if name == CSV:
        folder.skipped |= {p: why for p, why in named_elsewhere(folder, sheet) if p not in found}
    # YOLO leaves out the file of an empty picture, and a sheet may leave out its row.
    omits = name == YOLO or (name == CSV and all(one.boxes for one in main.values()))
    findings = [*_about_files(folder, formats, found, disputed[name])]
    findings += _add_empty(folder, found, omits, lists)
    for picture, one in found.items():
        if any(box.mark == "crowd" for box in one.boxes or ()):
            folder.skipped[picture], one.boxes = "it has a crowd, which cannot be counted", None
    return [
        found[p] for p in folder.pictures if p in found and found[p].boxes is not None
    ], findings


def _by_format(
    folder: Folder, annotations: Iterable[tuple[str, Annotation]]
) -> tuple[dict[str, Found], dict[str, list[list[str]]]]:
    """Each format's annotations, with the format of most pictures first. Then, likewise, the cases
    of two files that disagree about a picture."""
    formats, disputed = defaultdict[str, Found](dict), defaultdict[str, list[list[str]]](list)

    def fitness(one: Annotation) -> tuple[int, ...]:
        depth = len(folder.folders_of(one.file))
        count = -1 if one.boxes is None else len(one.boxes)
        return folder.closeness(one.picture, one.file), -depth, count

    for name, one in annotations:
        # Files overlap, as `all.csv` does with `train.csv`, and COCO's keypoints with its boxes.
        if other := formats[name].get(one.picture):
            one, other = sorted((other, one), key=fitness, reverse=True)
            if _are_of_other_classes(one, other):
                one = replace(one, boxes=[*(one.boxes or ()), *(other.boxes or ())])
            elif not {*(other.boxes or ())} <= {*(one.boxes or ())}:
                disputed[name].append([*map(folder.name, (one.picture, one.file, other.file))])
            one = replace(one, split=first_split(one.split, other.split))
        formats[name][one.picture] = one

    def merit(name: str) -> tuple[bool, int, bool]:
        own = [one for one in formats[name].values() if one.boxes is not None]
        return any(one.boxes for one in own), len(own), len({one.split for one in own}) > 1

    names = sorted((name for name in formats if merit(name)[1]), key=merit, reverse=True)
    return {name: formats[name] for name in names}, disputed


def _are_of_other_classes(one: Annotation, other: Annotation) -> bool:
    """As in `cats.csv` and `dogs.csv`, and not in two versions of one file."""
    first, second = (
        {clue for box in a.boxes or () for clue in (box.label, box[1:5])} for a in (one, other)
    )
    return Path(one.file).parent == Path(other.file).parent and first.isdisjoint(second)


def _require_readable(folder: Folder, formats: Mapping[str, Found]) -> None:
    """A damaged file about many pictures is refused, unless another kind of file serves."""
    main = next(iter(formats.values()), {})
    has_objects = any(one.boxes for one in main.values())
    suffixes = {suffix_of(one.file) for one in main.values() if len(main) < len(folder.pictures)}
    for file, error in folder.errors.items():
        if not has_objects or (suffix_of(file) in suffixes and type(error) is not PredictionsError):
            raise error
        folder.skipped[file] = f"it{str(error).removeprefix(file)}".rstrip(".")
    missing = [f"{name} in {file}" for name, file in folder.missing.items()]
    require(
        has_objects or not missing,
        f"{folder.root} lacks the annotated pictures, such as {listed(missing, 2)}.",
    )
    require(
        formats,
        f"{folder.root} has no boxes or points that hwnas reads. It reads COCO, Pascal VOC, YOLO, "
        "Edge Impulse, CVAT for images, LabelMe, Create ML and KITTI, and a CSV file with the "
        f"columns file, label, x and y. {folder.reasons()}".strip(),
    )


def _about_files(
    folder: Folder, formats: Mapping[str, Found], found: Found, disputed: list[list[str]]
) -> Iterator[Finding]:
    sentences = []
    for name, own in formats.items():
        used = [one for picture, one in own.items() if found[picture] is one]
        files = sorted({folder.name(one.file) for one in used or own.values()})
        where = listed(files, 3 if len(files) <= 3 else 1)
        sentences.append(
            f"The objects of {counted(len(used), 'picture')} are read as {name}, from {where}."
            if used
            else f"The same pictures' annotations in {where} are not used."
        )
    yield Finding("format", len(found), " ".join([*sentences, *dict.fromkeys(folder.remarks)]))
    if cases := [[f"{name} (in {file})"] for name, file in folder.missing.items()]:
        count = counted(len(cases), "annotated picture is", "annotated pictures are")
        yield Finding("missing_file", len(cases), f"{count} missing, such as {cases[0][0]}.", cases)
    if disputed:
        picture, used_file, other = disputed[0]
        text = (
            f"Two files give different objects for {counted(len(disputed), 'picture')}. For "
            f"{picture}, {used_file} is used, and {other} is not."
        )
        yield Finding("label_conflict", len(disputed), text, disputed)


def _add_empty(
    folder: Folder, found: Found, omits: bool, lists: Mapping[str, str]
) -> Iterator[Finding]:
    """A picture with no annotation is empty if its folder says so, or if the format `omits` those.
    But if most of a folder or of a split have none, they are more likely not yet labelled, and
    their objects would be learned as background."""

    def home_of(picture: str) -> tuple[Path, str | None]:
        return Path(picture).parent, lists.get(picture)

    bare = [p for p in folder.pictures if p not in found and p not in folder.skipped]
    annotated, lacking = (Counter(map(home_of, own)) for own in (found, bare))
    splits = defaultdict[object, set[str | None]](set)
    for picture, one in found.items():
        splits[home_of(picture)].add(one.split)
    empty, unlabelled = [], []
    for picture in bare:
        home = home_of(picture)
        is_told = any(_EMPTY.fullmatch(" ".join(words_of(f))) for f in folder.folders_of(picture))
        if is_told or (omits and lacking[home] <= annotated[home]):
            found[picture] = Annotation(picture, picture, [], split=first_split(*splits[home]))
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

"""Annotations in a text file for each picture, as YOLO and KITTI have them, and the files that go
with those: the names of the classes, and the lists of each split's pictures."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from hwnas.data.layouts.folders import suffix_of
from hwnas.data.layouts.names import SPLIT_NAMES, split_named
from hwnas.data.objects.annotations import (
    DAMAGE,
    Annotation,
    Box,
    Folder,
    around,
    number,
    sized,
    text_of,
)
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number

YOLO = "YOLO"
MAX_SETTINGS_BYTES = 1 << 20
_NAMES = re.compile(
    r"(_?classes|class[-_ ]?(names|list)|labels|label[-_]?map|names|predefined_classes)\.txt"
    r"|.*\.names|_darknet\.labels",
    re.IGNORECASE,
)
_ROW = re.compile(r"\s*\S+([ \t,]+-?[\d.]+(e-?\d+)?){4}", re.IGNORECASE)
_KITTI_CELLS = (15, 16)


def read_text(folder: Folder) -> Iterator[tuple[str, Annotation]]:
    """Each annotation, with the name of its format."""
    settings = cache(lambda: _settings(folder))
    names_for = cache(lambda home: _names(folder, home, settings()))
    unnamed, rows_seen, empty = False, Counter[str](), []
    for file in folder.with_suffix("txt"):
        is_own = bool(folder.find(Path(file).stem, file))
        if not is_own and (_NAMES.fullmatch(Path(file).name) or _is_list(file)):
            continue
        with folder.reading(file):
            text = text_of(file)
            rows = [_cells(line) for line in text.splitlines() if line.partition("#")[0].strip()]
            if not is_own and not _ROW.match(text):
                continue
            is_kitti = bool(rows) and len(rows[0]) in _KITTI_CELLS and not is_number(rows[0][0])
            names = {} if is_kitti or not rows else names_for(Path(file).parent)
            try:
                boxes = _kitti(rows) if is_kitti else [_yolo(row, names) for row in rows]
            except DAMAGE as error:
                yield from ((YOLO, one) for one in folder.unreadable(file, error))
                continue
            if not (picture := folder.own_picture(file)):
                continue
            if not rows:
                empty.append(Annotation(picture, file, []))
                continue
            unnamed |= not names and not is_kitti and boxes[0].label.isdecimal()
            rows_seen[kind := "KITTI" if is_kitti else YOLO] += 1
            yield kind, Annotation(picture, file, boxes, in_shares=not is_kitti)
    yield from ((max(rows_seen, key=rows_seen.__getitem__, default=YOLO), one) for one in empty)
    if unnamed:
        folder.remarks.append(
            "No file names the classes, so they are called by their numbers. To name them, add a "
            "classes.txt with a name on each line."
        )


def _cells(line: str) -> list[str]:
    cells = line.partition("#")[0].split()
    return [cell.rstrip(",") for cell in cells] if len(cells) > 1 else cells[0].split(",")


def _yolo(row: list[str], names: Mapping[int, str]) -> Box:
    """A box, with a confidence or a pose's keypoints after it, or else a polygon."""
    label, values = row[0], [*map(number, row[1:])]
    if is_number(label):
        index = round(number(label))
        if index != number(label) or index < 0 or (names and index not in names):
            raise ValueError(f"it has the class {label}, which is not among those named")
        label = names.get(index, str(index))
    has_flags = len(values) % 3 == 1 and {*values[6::3]} <= {0, 1, 2}
    if len(values) in (4, 5) or (len(values) > 5 and (has_flags or _POSE in names)):
        return sized(label, values[:4], centred=True)
    if len(values) < 6 and len(values) != 2:
        raise ValueError("a row needs a class, and the x, y, width and height of a box")
    return around(label, [*zip(values[::2], values[1::2], strict=False)])


_POSE = -1  # among the names, it marks data whose rows go on with keypoints


def _kitti(rows: list[list[str]]) -> list[Box]:
    return [around(row[0], [row[4:6], row[6:8]]) for row in rows if row[0] != "DontCare"]


def _settings(folder: Folder) -> dict[str, Any]:
    """The contents of each YAML file that names classes. Every value stays text."""
    found = {}
    for file in folder.with_suffix("yaml", "yml"):
        if re.search(r"(?m)^names *:", text := text_of(file)):
            require(len(text) <= MAX_SETTINGS_BYTES, f"{file} is past the limit of 1 MiB.")
            try:
                found[file] = dict(yaml.load(text, yaml.BaseLoader))
            except (yaml.YAMLError, *DAMAGE) as error:
                cause = " ".join(str(error).split())[:150]
                raise HwnasError(f"{file} cannot be read as YAML: {cause}") from error
    return found


def _names(folder: Folder, home: Path, settings: Mapping[str, Any]) -> dict[int, str]:
    """Those of the file that lies nearest to the annotations in `home`."""
    lists = [file for file in folder.others if _NAMES.fullmatch(Path(file).name)]

    def nearness(file: str) -> tuple[int, bool, bool]:
        shared = sum(above in Path(file).parents for above in (home, *home.parents))
        return shared, file in settings, Path(file).stem in ("data", "dataset", "classes", "obj")

    named = {file: _names_in(file, settings.get(file)) for file in (*settings, *lists)}
    named = {file: names for file, names in named.items() if names}
    if not named:
        return {}
    best = max(named, key=nearness)
    for file, names in named.items():
        require(
            nearness(file) < nearness(best) or names == named[best],
            f"{best} and {folder.name(file)} give the classes different names. Move one out.",
        )
    return named[best] | ({_POSE: ""} if "kpt_shape" in settings.get(best, ()) else {})


def _names_in(file: str, settings: Mapping[str, Any] | None) -> dict[int, str]:
    if settings is None:
        lines = [*map(str.strip, text_of(file).strip().splitlines())]
        numbered = [re.fullmatch(r"(\d+)[\s:,]+(.*[^\d\s.,].*)", line) for line in lines]
        pairs = {int(match[1]): match[2] for match in numbered if match}
        if [*pairs] == [*range(len(lines))]:
            return pairs
        return {index: line for index, line in enumerate(lines) if line}
    names = settings["names"]
    if isinstance(names, str):  # the path of a list, which is found by its own name
        return {}
    found = dict(enumerate(names)) if isinstance(names, list) else names
    require(
        all(str(key).isdecimal() and isinstance(name, str) for key, name in found.items()),
        f"{file}: `names` must list the classes, as in [cat, dog], or number them, as in 0: cat.",
    )
    return {int(key): name for key, name in found.items()}


def _is_list(file: str) -> bool:
    """Such as `train.txt`, and not VOC's `cat_train.txt`, which has the same pictures."""
    stem = Path(file).stem.lower().rstrip("0123456789_-").removesuffix("list").rstrip("_-")
    return any(stem in names for names in SPLIT_NAMES.values())


def listed_splits(folder: Folder) -> Iterator[tuple[str, str]]:
    """Each picture that a list or YOLO's settings put in a split, and that split."""
    lists = {file: split_named(Path(file).stem) for file in folder.with_suffix("txt")}
    lists = {file: split for file, split in lists.items() if _is_list(file)}
    main = {file: split for file, split in lists.items() if Path(file).parent.name == "Main"}
    lists, homes = main or lists, set()
    with folder.reading(str(folder.root)):
        for settings in _settings(folder).values():
            for key, value in settings.items():
                places = value if isinstance(value, list) else [value]
                for place in (p for p in places if isinstance(p, str) and split_named(key)):
                    parts = [p for p in re.split(r"[/\\]", place.casefold()) if p.strip(".")]
                    homes |= {(split_named(key), tuple(parts))} if parts else set()
    for split, parts in sorted(homes):
        if suffix_of(parts[-1]) == "txt":
            lists |= {f: split for f in folder.others if Path(f).name.casefold() == parts[-1]}
        elif split:
            yield from ((picture, split) for picture in _below(folder, parts))
    for file, split in lists.items():
        for line in text_of(file).splitlines():
            if split and len(found := folder.find(line, file, split)) == 1:
                yield found[0], split


def _below(folder: Folder, parts: tuple[str, ...]) -> list[str]:
    """The pictures in the folder that has the longest end of a path from another computer."""
    homes = {
        picture: "/".join(["", *folder.folders_of(picture), ""]) for picture in folder.pictures
    }
    for start in range(max(1, len(parts) - 1 + bool(split_named(parts[-1])))):
        end = "/".join(["", *parts[start:], ""])
        if found := [picture for picture, home in homes.items() if end in home]:
            return found
    return []

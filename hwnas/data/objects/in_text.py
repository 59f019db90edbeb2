"""Annotations in a text file for each picture, as YOLO and KITTI have them, and the files that go
with those: the names of the classes, and the lists of each split's pictures."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hwnas.data.layouts.folders import suffix_of
from hwnas.data.layouts.names import SPLIT_NAMES, split_named
from hwnas.data.objects.annotations import (
    DAMAGE,
    Annotation,
    Box,
    Folder,
    around,
    first_split,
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
_LISTED = re.compile(r"\.(jpe?g|png|bmp) (-?[\d.]+,){4}\w", re.IGNORECASE)
_KITTI_CELLS = (15, 16)
_UNNAMED = (
    "No file names the classes, so they are called by their numbers. To name them, add a "
    "classes.txt with a name on each line."
)


class _Classes(NamedTuple):
    """The `names` by number, from a `file`. With `keypoints`, a row goes on with those."""

    names: Mapping[int, str]
    file: str = ""
    keypoints: bool = False

    def name(self, cell: str, file: str) -> str:
        """Most classes that are off by one would take another's name, so none is let pass."""
        if not is_number(cell):
            return cell
        if (index := round(number(cell))) != number(cell) or index < 0:
            raise ValueError(f"a row begins with {cell}, which is no class's number")
        require(
            not self.names or index in self.names,
            f"{file} has the class {index}, but {self.file} names {len(self.names)}, which count "
            "from 0. Mend the names or the numbers.",
        )
        return self.names.get(index, str(index))


def read_text(folder: Folder) -> Iterator[tuple[str, Annotation]]:
    """Each annotation, with the name of its format."""
    classes_for, kind, empty = cache(partial(_classes, folder)), YOLO, []
    for file in folder.with_suffix("txt"):
        is_own = bool(folder.find(Path(file).stem, file))
        text, home = text_of(file), Path(file).parent
        if not is_own and _LISTED.search(text):
            with folder.reading(file):
                yield from (("Keras YOLO", one) for one in _listed(folder, file, classes_for(home)))
            continue
        if not is_own and (_NAMES.fullmatch(Path(file).name) or not _ROW.match(text)):
            continue
        rows = [_cells(line) for line in text.splitlines() if line.partition("#")[0].strip()]
        is_kitti = bool(rows) and len(rows[0]) in _KITTI_CELLS and not is_number(rows[0][0])
        with folder.reading(file):
            classes = classes_for(home) if rows and not is_kitti else _Classes({})
            try:
                boxes = _kitti(rows) if is_kitti else [_yolo(row, classes, file) for row in rows]
            except HwnasError:  # which is about all the files, and not damage in this one
                raise
            except DAMAGE as error:
                yield from ((YOLO, one) for one in folder.unreadable(file, error))
                continue
            if (picture := folder.own_picture(file)) and rows:
                kind = "KITTI" if is_kitti else YOLO
                if kind == YOLO and not classes.names and boxes[0].label.isdecimal():
                    folder.remarks.append(_UNNAMED)
                yield kind, Annotation(picture, file, boxes, in_shares=not is_kitti)
            elif picture:
                empty.append(Annotation(picture, file, []))
    yield from ((kind, one) for one in empty)


def _cells(line: str) -> list[str]:
    cells = line.partition("#")[0].split()
    return [cell.rstrip(",") for cell in cells] if len(cells) > 1 else cells[0].split(",")


def _yolo(row: list[str], classes: _Classes, file: str) -> Box:
    """A box, with a confidence or a pose's keypoints after it, or else a polygon or a point."""
    values = [*map(number, row[1:])]
    if len(values) < 4 and len(values) != 2:
        raise ValueError("a row needs a class, and the x, y, width and height of a box")
    label, is_visible = classes.name(row[0], file), len(values) % 3 == 1 and 2 in values[6::3]
    if len(values) in (4, 5) or (len(values) > 5 and (is_visible or classes.keypoints)):
        return sized(label, values[:4], centred=True)
    return around(label, [*zip(values[::2], values[1::2], strict=False)])


def _listed(folder: Folder, file: str, classes: _Classes) -> Iterator[Annotation]:
    """A line for each picture: its path, and then `left,top,right,bottom,class` for each box."""
    split = split_named(Path(file).stem)
    for line in filter(str.strip, text_of(file).splitlines()):
        name, *cells = re.split(r"\s+(?=(?:-?[\d.]+,){4})", line.strip())
        if picture := folder.picture(name, file, split):
            rows = [cell.split(",") for cell in cells]
            boxes = [around(classes.name(row[4], file), [row[:2], row[2:4]]) for row in rows]
            yield Annotation(picture, file, boxes, split=split)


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


def _classes(folder: Folder, home: Path) -> _Classes:
    """Those of the file that lies nearest to the annotations in `home`."""
    settings = _settings(folder)
    lists = [file for file in folder.others if _NAMES.fullmatch(Path(file).name)]

    def nearness(file: str) -> tuple[int, bool, bool]:
        shared = sum(above in Path(file).parents for above in (home, *home.parents))
        return shared, file in settings, Path(file).stem in ("data", "dataset", "classes", "obj")

    named = {file: _names_in(file, settings.get(file)) for file in (*settings, *lists)}
    named = {file: names for file, names in named.items() if names}
    if not named:
        return _Classes({})
    best = max(named, key=nearness)
    for file, names in named.items():
        require(
            nearness(file) < nearness(best) or names == named[best],
            f"{best} and {folder.name(file)} give the classes different names. Move one out.",
        )
    return _Classes(named[best], folder.name(best), "kpt_shape" in settings.get(best, ()))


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


def listed_splits(folder: Folder) -> dict[str, str]:
    """The split of each picture that a list or YOLO's settings give one."""
    lists = {f: split_named(Path(f).stem) for f in folder.with_suffix("txt") if _is_list(f)}
    lists = {file: own for file, own in lists.items() if Path(file).parent.name == "Main"} or lists
    places, splits = dict[tuple[str, ...], str | None](), dict[str, str | None]()
    with suppress(HwnasError):  # which the reader of YOLO's files raises, if there are any
        for key, value in (pair for own in _settings(folder).values() for pair in own.items()):
            for place in value if isinstance(value, list) else [value]:
                if isinstance(place, str) and split_named(key):
                    parts = tuple(p for p in re.split(r"[/\\]", place.casefold()) if p.strip("."))
                    places[parts] = first_split(split_named(key), places.get(parts))
    for parts in sorted(filter(None, places), key=len):  # `images/val` overrules `images`
        if suffix_of(parts[-1]) == "txt":
            lists |= {f: places[parts] for f in folder.others if Path(f).name.lower() == parts[-1]}
        else:
            splits |= dict.fromkeys(_below(folder, parts), places[parts])
    for file, split in lists.items():
        for line in text_of(file).splitlines():
            # A list may take its pictures from the folder of another split.
            if len(found := folder.find(line, file, split) or folder.find(line, file)) == 1:
                splits[found[0]] = first_split(split, splits.get(found[0]))
    return {picture: split for picture, split in splits.items() if split}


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

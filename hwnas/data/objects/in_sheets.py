"""Points or boxes in a CSV file, with a row for each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwnas.data.findings import listed
from hwnas.data.layouts.coordinates import CORNERS, coordinates_in, roles_of
from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.folders import MAX_FILES
from hwnas.data.layouts.names import held_out_as, split_named
from hwnas.data.layouts.own_outputs import is_answers_sheet
from hwnas.data.layouts.sheet_places import is_sheet_name
from hwnas.data.objects.annotations import (
    Annotation,
    Box,
    Folder,
    around,
    is_picture,
    sized,
    stated_size,
    text_of,
)
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import PredictionsError, Sheet, read_grid, rows_with

CSV = "CSV"
_OWN = "its own picture"  # the column that a sheet gets if it is called after one
_UNTITLED = ["file", "xmin", "ymin", "xmax", "ymax", "label"]  # as RetinaNet has them


def read_sheets(folder: Folder, only: Path | None = None) -> Iterator[tuple[str, Annotation]]:
    """Each annotation, with the name of its format."""
    sheets = [file for file in folder.with_suffix("csv", "tsv") if is_sheet_name(Path(file).name)]
    for file in [str(only)] if only else sheets:
        with folder.reading(file):
            if sheet := _opened(folder, file):
                yield from ((CSV, one) for one in _annotations(folder, sheet))


def named_elsewhere(folder: Folder, only: Path | None) -> Iterator[tuple[str, str]]:
    """The pictures that a sheet of another split names, or that one besides the `only` one may
    annotate, and why they are left out. They are not empty for having no row."""
    for file in folder.with_suffix("csv", "tsv"):
        is_held_out = split_named(Path(file).stem) or not is_sheet_name(Path(file).name)
        if is_answers_sheet(file) or Path(file) == only:
            continue
        lines = [re.split(r"[,;\t|]", line) for line in text_of(file).splitlines()]
        if is_held_out or (only and lines and coordinates_in(roles_of(lines[0]))):
            # A number stands for a picture only in the first column.
            cells = {c for own in lines for i, c in enumerate(own) if not (i and is_number(c))}
            for cell in cells:
                why = f"only {folder.name(file)} names it"
                yield from ((picture, why) for picture in folder.find(cell.strip('"'), file))


def _opened(folder: Folder, file: str) -> Sheet | None:
    def is_file(cell: str) -> bool:
        return is_picture(cell) or bool(folder.find(cell, file))

    def score(rows: list[list[str]]) -> int:
        has_titles = any(coordinates_in(roles_of(cells)) for cells in rows[:5])
        return has_titles * len(rows) + rows_with(is_file)(rows)

    try:
        grid = read_grid(Path(file), score, MAX_FILES)
    except HwnasError:
        with Path(file).open("rb") as opened:
            start = opened.read(1000).replace(b"\0", b"").decode("ascii", errors="ignore")
        if coordinates_in(roles_of(re.split(r"[,;\t|\n]", start))):
            raise
        return None
    for row, cells in enumerate(grid.head):
        if coordinates_in(roles_of(cells)):
            return grid.sheet(cells, row + 1)
    first = next((cells for cells in grid.head if any(cells[1:])), [])
    is_untitled = len(first) >= 6 and is_file(first[0]) and all(map(is_number, first[1:5]))
    return grid.sheet(_UNTITLED, 0) if is_untitled and not any(first[6:]) else None


def _annotations(folder: Folder, sheet: Sheet) -> list[Annotation]:
    file, roles = str(sheet.path), roles_of(sheet.header)
    way = coordinates_in(roles)
    if "confidence" in roles and way == ("x", "y"):
        raise PredictionsError(
            f"{file} holds the answers of hwnas predict, which are no data. Once you have "
            "corrected them, delete the column confidence to train on them."
        )
    require("x3" not in roles, f"{file} lists polygons. Give xmin, ymin, xmax and ymax instead.")
    if folder.find(sheet.path.stem, file) and not any(map(is_picture, sheet.rows[0])):
        rows_of_one = np.insert(sheet.rows, len(sheet.header), sheet.path.stem, axis=1)
        sheet = replace(sheet, header=[*sheet.header, _OWN], rows=rows_of_one)
    columns = [roles[role] for role in way]
    names = (
        sheet.header.index(_OWN) if _OWN in sheet.header else _file_column(folder, sheet, columns)
    )
    label = _label_column(sheet, roles, [names, *columns])
    sides = ("w", "h") if way in CORNERS and "width" not in roles else ("width", "height")
    sizes = [roles[side] for side in sides if side in roles]
    rest = [i for i in range(len(sheet.header)) if i not in (names, label, *columns, *sizes)]
    found, rows = dict[str, Annotation](), defaultdict[str, list[int]](list)
    for index, row in enumerate(sheet.rows):
        split = split_named(sheet.path.stem)
        if "split" in roles and not (split := held_out_as(row[roles["split"]])):
            raise sheet.error(index, roles["split"], "must be train, val or test")
        if not row[names]:
            raise sheet.error(index, names, "is empty")
        if picture := folder.picture(row[names], file, split):
            size = stated_size(*row[sizes]) if len(sizes) == 2 else None
            cells = {sheet.header[i]: row[i] for i in rest if i != roles.get("split")}
            found.setdefault(picture, Annotation(picture, file, [], size, split, cells=cells))
            rows[picture].append(index)
    values = _values(sheet, columns)
    kept = {p: [i for i in own if not np.isnan(values[i, 0])] for p, own in rows.items()}
    form = "corners" if way in CORNERS else "point" if len(way) == 2 else "corner"
    if way[0] == "xmid" and form == "corner":
        form = "centre"
    elif way == ("x", "y", "w", "h"):
        form = _form(folder, file, {picture: values[own] for picture, own in kept.items() if own})
    has_classes = label is not None and any(sheet.rows[:, label])

    def box(index: int) -> Box:
        name, own = None if label is None else sheet.rows[index, label], values[index].tolist()
        if label is not None and has_classes and not name:
            raise sheet.error(index, label, "is empty")
        name = name and re.sub(r"^(\d+)\.0$", r"\1", name)  # as pandas writes it beside a gap
        if form in ("corner", "centre"):
            return sized(name, own, centred=form == "centre")
        return around(name, [own[:2], own[2:]] if form == "corners" else [own[:2]])

    return [replace(one, boxes=[*map(box, kept[picture])]) for picture, one in found.items()]


def _file_column(folder: Folder, sheet: Sheet, coordinates: Sequence[int]) -> int:
    def rank(column: int) -> tuple[bool, bool, int]:
        cells, title = {*sheet.sample(column)}, sheet.header[column].lower()
        hits = sum(bool(folder.find(cell, str(sheet.path))) for cell in cells)
        has_suffix = any(map(is_picture, cells))
        is_titled = bool(re.search("file|image|img|path|photo|picture|frame", title))
        return has_suffix, is_titled and hits > 0, hits

    others = [column for column in range(len(sheet.header)) if column not in coordinates]
    if not others or not any(rank(best := max(others, key=rank))):
        raise HwnasError(f"{sheet.path} has no column that names the pictures in {folder.root}.")
    return best


def _label_column(sheet: Sheet, roles: Mapping[str, int], taken: Sequence[int]) -> int | None:
    """With no plain title, it is the one column of words that differ, such as `fruit`."""
    for role in "label", "other label", "number":
        if role in roles and roles[role] not in taken:
            return roles[role]
    others = [i for i in range(len(sheet.header)) if i not in (*taken, roles.get("split"))]
    others = [i for i in others if not (sheet.is_numeric(i) or names_source(sheet.header[i]))]
    others = [i for i in others if 1 < len({*sheet.sample(i)}) <= len(sheet.sample(i)) / 2]
    require(
        len(others) < 2,
        f"{sheet.path}: which of {listed([sheet.header[i] for i in others])} holds each object's "
        "class? Name that column 'label'.",
    )
    return others[0] if others else None


def _values(sheet: Sheet, columns: Sequence[int]) -> NDArray[np.float64]:
    """A row with no coordinates, which marks an empty picture, has NaN."""
    if len(columns) == 1:  # such as [x, y, width, height]
        cells = [
            re.findall(r"[^\s,;\[\]()]+", cell) or [""] * 4 for cell in sheet.rows[:, columns[0]]
        ]
        if wrong := [row for row, own in enumerate(cells) if len(own) != 4]:
            raise sheet.error(wrong[0], columns[0], "must hold x, y, width and height")
        sheet = replace(sheet, header=[sheet.header[columns[0]]] * 4, rows=np.array(cells, object))
        columns = range(4)
    is_filled = (sheet.rows[:, columns] != "").any(axis=1)
    filled, values = sheet.only(is_filled), np.full((len(is_filled), len(columns)), np.nan)
    values[is_filled] = np.stack([filled.numbers(column) for column in columns], axis=1)
    return values


def _form(folder: Folder, file: str, values: Mapping[str, NDArray[np.float64]]) -> str:
    """What `x, y, width, height` are: a box's corner or its centre, or a point beside the picture's
    size. A wrong reading puts boxes outside their pictures."""
    frames = {picture: frame[0] for picture in values if (frame := folder.frame_of(picture))}
    if not frames:
        return "corner"
    rows = np.concatenate([values[picture] for picture in frames])
    sizes = np.concatenate([[size] * len(values[picture]) for picture, size in frames.items()])
    if (rows[:, 2:] == sizes).all() and rows[:, :2].any():
        return "point"
    is_shares = rows.max() <= 1
    places, sides = np.hsplit(rows / (1 if is_shares else np.tile(sizes, 2)), 2)
    as_corner = int((places + sides > 1.01).sum())
    as_centre = int((np.abs(places - 0.5) + sides / 2 > 0.51).sum())
    form = "centre" if as_centre < as_corner + is_shares else "corner"
    folder.remarks.append(
        f"In {folder.name(file)}, x and y are taken for a box's {'top left ' * (form == 'corner')}"
        f"{form}. To say which they are, call them xmin and ymin, or x_center and y_center."
    )
    return form

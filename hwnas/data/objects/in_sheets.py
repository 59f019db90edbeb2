"""Points or boxes in a CSV file, with a row for each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, suffix_of
from hwnas.data.layouts.names import held_out_as, split_named
from hwnas.data.layouts.own_outputs import is_answers_sheet
from hwnas.data.layouts.sheet_places import is_sheet_name
from hwnas.data.objects.annotations import (
    Annotation,
    Box,
    Folder,
    around,
    sized,
    stated_size,
    text_of,
)
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import PredictionsError, Sheet, read_grid, rows_with

CSV = "CSV"
_AXIS = {  # with X for the axis
    "min": "Xmin|minX|X1|Xtl|Xstart",
    "max": "Xmax|maxX|X2|Xbr|Xend",
    "0": "X0",
    "3": "X3",
    "mid": "Xcent(er|re)|cent(er|re|roid)X|cX|Xc|Xm",
    "": "X|Xpos(ition)?|pos(ition)?X|Xcoord(inate)?|pointX",
}
_TITLES = {
    **{axis + role: p.replace("X", axis) for axis in "xy" for role, p in _AXIS.items()},
    "left": "left",
    "top": "top",
    "right": "right",
    "bottom": "bottom",
    "w": "w|width",
    "h": "h|height",
    "bbox": "b?box|boundingbox",
    "width": "(image|img)(w|width)",
    "height": "(image|img)(h|height)",
    "label": "(label|class|category|object)(name)?|labels|classes",
    "number": "(label|class|category)(id|index|idx)",
    "other label": "name|species|tag|kind|.*type",
    "split": "split|set|subset|partition",
    "confidence": "confidence",
}
_CORNERS = [
    ("xmin", "ymin", "xmax", "ymax"), ("x0", "y0", "xmin", "ymin"),
    ("left", "top", "right", "bottom"),
]  # fmt: skip
_PLACES = [("xmid", "ymid"), ("xmin", "ymin"), ("left", "top"), ("x", "y")]
_OWN = "its own picture"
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
        if is_held_out or (only and lines and _coordinates(_roles(lines[0]))):
            # A number stands for a picture only in the first column.
            cells = {c for own in lines for i, c in enumerate(own) if not (i and is_number(c))}
            for cell in cells:
                why = f"only {folder.name(file)} names it"
                yield from ((picture, why) for picture in folder.find(cell.strip('"'), file))


def _opened(folder: Folder, file: str) -> Sheet | None:
    def is_file(cell: str) -> bool:
        is_named = "." in cell and KIND_OF.get(suffix_of(cell)) == "pictures"
        return is_named or bool(folder.find(cell, file))

    def score(rows: list[list[str]]) -> int:
        has_titles = any(_coordinates(_roles(cells)) for cells in rows[:5])
        return has_titles * len(rows) + rows_with(is_file)(rows)

    try:
        grid = read_grid(Path(file), score, MAX_FILES)
    except HwnasError:
        with Path(file).open("rb") as opened:
            start = opened.read(1000).replace(b"\0", b"").decode("ascii", errors="ignore")
        if _coordinates(_roles(re.split(r"[,;\t|\n]", start))):
            raise
        return None
    for row, cells in enumerate(grid.head):
        if _coordinates(_roles(cells)):
            return grid.sheet(cells, row + 1)
    first = next((cells for cells in grid.head if any(cells[1:])), [])
    is_untitled = len(first) >= 6 and is_file(first[0]) and all(map(is_number, first[1:5]))
    return grid.sheet(_UNTITLED, 0) if is_untitled and not any(first[6:]) else None


def _roles(header: Sequence[str]) -> dict[str, int]:
    """The first column with each meaning."""
    roles: dict[str, int] = {}
    for column, title in enumerate(header):
        plain = re.sub(r"[\W_]|px\W*$|pixels?\W*$", "", title.lower())
        plain = re.sub("^(b?box|rect)(?=.)", "", plain)
        if role := next((r for r, pattern in _TITLES.items() if re.fullmatch(pattern, plain)), ""):
            roles.setdefault(role, column)
    return roles


def _coordinates(roles: Mapping[str, int]) -> tuple[str, ...]:
    """Those of a box's corners, or of its place and size, or of a point."""
    ways = [*_CORNERS, *((*place, "w", "h") for place in _PLACES), ("bbox",)]
    return next((way for way in (*ways, _PLACES[0], _PLACES[-1]) if {*way} <= roles.keys()), ())


def _annotations(folder: Folder, sheet: Sheet) -> list[Annotation]:
    file, roles = str(sheet.path), _roles(sheet.header)
    way = _coordinates(roles)
    if "confidence" in roles and way == ("x", "y"):
        raise PredictionsError(
            f"{file} holds the answers of hwnas predict, which are no data. Once you have "
            "corrected them, delete the column confidence to train on them."
        )
    require("x3" not in roles, f"{file} lists polygons. Give xmin, ymin, xmax and ymax instead.")
    if folder.find(sheet.path.stem, file):  # it is about the picture that it is called after
        rows_of_one = np.insert(sheet.rows, len(sheet.header), sheet.path.stem, axis=1)
        sheet = replace(sheet, header=[*sheet.header, _OWN], rows=rows_of_one)
    columns = [roles[role] for role in way]
    names = (
        sheet.header.index(_OWN) if _OWN in sheet.header else _file_column(folder, sheet, columns)
    )
    labels = (roles.get(role, names) for role in ("label", "other label", "number"))
    label = next((column for column in labels if column != names), None)
    sides = ("w", "h") if way in _CORNERS and "width" not in roles else ("width", "height")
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
    form = "corners" if way in _CORNERS else "point" if len(way) == 2 else "corner"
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
        has_suffix = any(KIND_OF.get(suffix_of(cell)) == "pictures" for cell in cells)
        is_titled = bool(re.search("file|image|img|path|photo|picture|frame", title))
        return has_suffix, is_titled and hits > 0, hits

    others = [column for column in range(len(sheet.header)) if column not in coordinates]
    if not others or not any(rank(best := max(others, key=rank))):
        raise HwnasError(f"{sheet.path} has no column that names the pictures in {folder.root}.")
    return best


def _values(sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    """A row with no coordinates, which marks an empty picture, has NaN."""
    if len(columns) == 1:  # such as [x, y, width, height]
        cells = [
            re.findall(r"[^\s,;\[\]()]+", cell) or [""] * 4 for cell in sheet.rows[:, *columns]
        ]
        if wrong := [row for row, own in enumerate(cells) if len(own) != 4]:
            raise sheet.error(wrong[0], columns[0], "must hold x, y, width and height")
        sheet = replace(sheet, header=[sheet.header[columns[0]]] * 4, rows=np.array(cells, object))
        columns = range(4)
    is_filled = (sheet.rows[:, columns] != "").any(axis=1)
    filled, values = sheet.only(is_filled), np.full((len(is_filled), len(columns)), np.nan)
    values[is_filled] = np.stack([filled.numbers(column) for column in columns], axis=1)
    return values


def _form(folder: Folder, file: str, values: Mapping[str, np.ndarray]) -> str:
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

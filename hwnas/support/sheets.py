"""Reads CSV files as people and spreadsheets save them."""

import csv
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TextIO

from hwnas.support.errors import HwnasError, require
from hwnas.support.units import UNITS, column_unit, split_unit

MAX_BYTES = 64 << 20
HEADER_SEARCH_ROWS = 50
MISSING = {"", "nan", "na", "n/a", "null", "none", "-"}
_TIME = re.compile(r"(?i)^(t|time(stamp)?)$")
_TIME_UNIT = re.compile(r"(?i)^\W*[mun\u00b5]?s(ec(ond)?s?)?\W*$")
_SEPARATORS = ",;\t|"
_SPACES = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}

Row = tuple[int, list[str]]
"""Its number in a spreadsheet, and its cells."""


@dataclass(frozen=True)
class Sheet:
    """Trimmed cells under a header. `lines` numbers the rows as a spreadsheet does."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def index(self, name: str) -> int:
        names = [title.lower() for title in self.header]
        require(
            name.lower() in names,
            f"{self.path} has no column '{name}'. Its columns are: {', '.join(self.header)}.",
        )
        return names.index(name.lower())

    def filled(self, column: int) -> "Sheet":
        """Only the rows that have something in a column."""
        return self.only([index for index, row in enumerate(self.rows) if row[column]])

    def only(self, kept: Sequence[int]) -> "Sheet":
        return replace(self, rows=[self.rows[i] for i in kept], lines=[self.lines[i] for i in kept])

    def texts(self, column: int) -> list[str]:
        cells = [row[column] for row in self.rows]
        if "" in cells:
            raise self.error(cells.index(""), column, "is empty")
        return cells

    def is_numeric(self, column: int) -> bool:
        """Mostly numbers, so that a stray word in it is an error and not a change of kind."""
        cells = [row[column] for row in self.rows if row[column]][:1000]
        return 2 * sum(_has_number(cell) for cell in cells) > len(cells)

    def has_units(self, column: int) -> bool:
        """Mostly numbers, some of which a unit follows."""
        cells = [split_unit(row[column]) for row in self.rows if row[column]]
        numbers = sum(_has_number(number) for number, _ in cells[:1000])
        return 2 * numbers > len(cells[:1000]) and any(unit for _, unit in cells)

    def quantities(self, column: int) -> list[float]:
        """Numbers in the unit that the column's title names, or else in its commonest."""
        texts, units = zip(*map(split_unit, self.texts(column)), strict=True)
        measure, size = UNITS[own := column_unit(self.header[column], units)]
        for row, unit in enumerate(units):
            if UNITS[unit or own][0] != measure:
                raise self.error(row, column, f"is in {unit}, but the column is in {own}")
        rows = [
            [*row[:column], t, *row[column + 1 :]] for row, t in zip(self.rows, texts, strict=True)
        ]
        values = zip(replace(self, rows=rows).numbers(column), units, strict=True)
        return [float(f"{value * UNITS[unit or own][1] / size:.14g}") for value, unit in values]

    def numbers(self, column: int) -> list[float]:
        cells = self.texts(column)
        if not self._has_commas:  # as in nearly every file, and then `float` reads it alike
            with suppress(ValueError):
                if math.isfinite(sum(plain := [*map(float, cells)])):
                    return plain
        mark = self._decimal_mark(column)
        values = [_number(cell, mark) for cell in cells]
        if None in values:
            row = values.index(None)
            raise self.error(row, column, f"holds '{cells[row]}', which is not a finite number")
        return [value for value in values if value is not None]

    @cached_property
    def _has_commas(self) -> bool:
        return "," in "".join(map("".join, self.rows))

    def error(self, row: int, column: int, problem: str) -> HwnasError:
        return HwnasError(
            f"{self.path}, row {self.lines[row]}: the cell in column '{self.header[column]}' "
            f"{problem}."
        )

    def _decimal_mark(self, column: int) -> str:
        """From the column's own cells or, where those read both ways, from the other columns'."""
        if len(marks := self._marks_shown(column)) == 1:
            return marks.pop()
        cells = [row[column] for row in self.rows]
        commas = [index for index, cell in enumerate(cells) if "," in cell]
        if marks:
            raise self.error(commas[0], column, "has a comma, but others there have decimal points")
        marks = set().union(*(self._marks_shown(other) for other in range(len(self.header))))
        if len(marks) != 1 and commas:
            problem = f"holds '{cells[commas[0]]}', which could be a decimal or thousands. "
            raise self.error(commas[0], column, problem + "Write it with a point and no grouping")
        return marks.pop() if len(marks) == 1 else "."

    def _marks_shown(self, column: int) -> set[str]:
        marks: set[str] = set()
        for cell in {row[column] for row in self.rows}:
            if ("," in cell or "." in cell) and not _AMBIGUOUS.fullmatch(cell):
                readings = [mark for mark in ".," if _number(cell, mark) is not None]
                marks.update(readings if len(readings) == 1 else ())
        return marks


def _number(cell: str, mark: str) -> float | None:
    text = _SPACES.sub("", cell.removesuffix("%").strip()).replace("\u2212", "-")
    grouping = "," if mark == "." else "."
    if grouping in text:
        if not _GROUPED[mark].fullmatch(text):
            return None
        text = text.replace(grouping, "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    if not math.isfinite(value):
        return None
    return round(value / 100, 12) if cell.endswith("%") else value


def _has_number(cell: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(cell))
    return any(_number(cell, mark) is not None for mark in ".,")


def in_one_case(texts: list[str]) -> list[str]:
    """Values that differ only in letter case all take their commonest spelling."""
    spellings = {text.casefold(): text for text, _ in Counter(texts).most_common()[::-1]}
    return [spellings[text.casefold()] for text in texts]


def read_sheet(path: Path, key_column: str, max_rows: int = sys.maxsize - 1) -> Sheet:
    """The header is the first row that names `key_column`, under whichever separator shows it."""
    wanted = f"header with a column '{key_column}'"
    _, header, body = read_rows(
        path, lambda cells: key_column.lower() in map(str.lower, cells), wanted, max_rows
    )
    return as_sheet(path, header[1], body)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of 64 MiB.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise HwnasError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise HwnasError(f"{path} cannot be read as CSV: {error}.") from error


def _rows_in(file: TextIO, separator: str) -> Iterator[Row]:
    file.seek(0)
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    # Cells repeat, and a string for each would take many times the file's size.
    return enumerate(([sys.intern(cell.strip()) for cell in row] for row in reader), start=1)


class EmptyError(HwnasError):
    """The file has no rows of numbers."""


def read_log(path: Path) -> Sheet:
    """Rows of mostly numbers, under a header with any names, or under none. Notes may stand above
    the header, and units below it."""
    with _opened(path) as file:
        starts = {
            s: [*islice(_rows_in(file, s), 2 * HEADER_SEARCH_ROWS)] for s in _SEPARATORS + " "
        }
        patterns = {separator: _usual_pattern(rows) for separator, rows in starts.items()}
        separator = max(patterns, key=lambda separator: sum(patterns[separator]))
        if not any(pattern := patterns[separator]):
            raise EmptyError(f"{path} has no rows of numbers.")
        start = starts[separator]
        first = next(i for i, (_, cells) in enumerate(start) if _is_like(cells, pattern))
        titles = [_trimmed(cells) for _, cells in start[:first][::-1]]
        titles = [cells for cells in titles if _is_title(cells, pattern)]
        is_units = len(titles) > 1 and _are_units(*titles[:2])
        header = titles[is_units] if titles else [f"column {i + 1}" for i in range(len(pattern))]
        rows = islice(_rows_in(file, separator), first, None)
        body = [(line, row) for line, row in rows if any(row) and row[: len(header)] not in titles]
    return as_sheet(path, [header[0].lstrip("# "), *header[1:]], body)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _usual_pattern(rows: Sequence[Row]) -> tuple[bool, ...]:
    """Which cells of most rows are numbers. None may hold another separator than a comma."""
    filled = [cells for _, row in rows if (cells := _trimmed(row))][-HEADER_SEARCH_ROWS // 2 :]
    whole = (cells for cells in filled if not any(s in "".join(cells) for s in _SEPARATORS[1:]))
    patterns = Counter(own for cells in whole if any(own := tuple(map(_has_number, cells))))
    return patterns.most_common(1)[0][0] if patterns else ()


def _is_like(cells: list[str], pattern: Sequence[bool]) -> bool:
    """Mostly, so that a first row with a bad cell is not taken for the header."""
    numeric = [cell for cell, is_number in zip(cells, pattern, strict=False) if is_number]
    return len(cells) >= len(pattern) and 2 * sum(map(_has_number, numeric)) > len(numeric)


def _is_title(cells: list[str], pattern: Sequence[bool]) -> bool:
    """Not a first row whose values are missing."""
    numeric = (cell for cell, is_number in zip(cells, pattern, strict=False) if is_number)
    has_words = any(not _has_number(cell) and cell.lower() not in MISSING for cell in numeric)
    return has_words and len(cells) >= len(pattern)


def _are_units(cells: list[str], above: list[str]) -> bool:
    """Titles would not repeat, or have a unit of time under the title of the time."""
    is_under_time = len(cells) == len(above) and any(
        _TIME.search(upper) and _TIME_UNIT.search(cell)
        for cell, upper in zip(cells, above, strict=True)
    )
    return is_under_time or len({*cells}) < len(cells)


def read_rows(
    path: Path, is_wanted: Callable[[list[str]], bool], wanted: str, max_rows: int
) -> tuple[list[Row], Row, list[Row]]:
    """The rows above the first wanted row of several cells, that row, and those below it."""
    with _opened(path) as file:
        for separator in _SEPARATORS:
            rows, above = _rows_in(file, separator), list[Row]()
            for number, cells in islice(rows, HEADER_SEARCH_ROWS):
                if sum(map(bool, cells)) > 1 and is_wanted(cells):
                    filled = ((line, row) for line, row in rows if any(row) and row != cells)
                    body = list(islice(filled, max_rows + 1))
                    too_many = f"{path} has more than the limit of {max_rows:,} rows."
                    require(len(body) <= max_rows, too_many)
                    return above, (number, cells), body
                above.append((number, cells))
        file.seek(0)
        start = file.read(120).strip()
    raise HwnasError(
        f"{path} has no {wanted} in its first {HEADER_SEARCH_ROWS} rows. It begins: {start!r}"
    )


def as_sheet(path: Path, header: list[str], numbered: list[Row]) -> Sheet:
    require(numbered, f"{path} has a header but no rows.")
    named = [column for column, name in enumerate(header) if name]
    for line, row in numbered:
        for column, cell in enumerate(row):
            # An unnamed first column is a data frame's index.
            if cell and column and (column >= len(header) or not header[column]):
                raise HwnasError(
                    f"{path}, row {line}: '{cell}' stands in a column with no name. Name the "
                    "column, or put quotes around cells that contain the separator."
                )
    name, count = Counter(header[column].lower() for column in named).most_common(1)[0]
    require(count == 1, f"{path} has {count} columns named '{name}'.")
    rows = [[row[c] if c < len(row) else "" for c in named] for _, row in numbered]
    return Sheet(path, [header[c] for c in named], rows, [line for line, _ in numbered])

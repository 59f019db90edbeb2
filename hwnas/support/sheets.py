"""Reads CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from hwnas.support.errors import HwnasError, require

MAX_BYTES = 64 << 20
HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t|"
_SPACES = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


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
        kept = [index for index, row in enumerate(self.rows) if row[column]]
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

    def numbers(self, column: int) -> list[float]:
        cells = self.texts(column)
        mark = self._decimal_mark(column)
        values = [_number(cell, mark) for cell in cells]
        if None in values:
            row = values.index(None)
            raise self.error(row, column, f"holds '{cells[row]}', which is not a finite number")
        return [value for value in values if value is not None]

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
    return any(_number(cell, mark) is not None for mark in ".,")


def read_sheet(path: Path, key_column: str) -> Sheet:
    """The header is the first row that names `key_column`, under whichever separator shows it."""
    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of 64 MiB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        for separator in _SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = enumerate(([cell.strip() for cell in row] for row in reader), start=1)
            for line, cells in rows:
                if key_column.lower() in map(str.lower, cells) and sum(map(bool, cells)) > 1:
                    return _sheet(path, cells, [(n, row) for n, row in rows if any(row)])
                if line == HEADER_SEARCH_ROWS:
                    break
    except UnicodeDecodeError as error:
        raise HwnasError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise HwnasError(f"{path} cannot be read as CSV: {error}.") from error
    raise HwnasError(
        f"{path} has no header with a column '{key_column}' in its first {HEADER_SEARCH_ROWS} "
        f"rows. It begins: {text[:120].strip()!r}"
    )


def _sheet(path: Path, header: list[str], numbered: list[tuple[int, list[str]]]) -> Sheet:
    numbered = [(line, row) for line, row in numbered if row != header]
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

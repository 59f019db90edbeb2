"""The one reader of CSV files, as people, loggers and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import decimal_marks, is_number, number_in
from hwnas.support.units import UNITS, column_unit, split_unit

MAX_BYTES, MAX_CELLS = 64 << 20, 50_000_000
HEADER_SEARCH_ROWS, SAMPLE_CELLS, HEAD_BYTES = 50, 1000, 1 << 16
_ROW_END = re.compile(rb"(?m); *$")
_PREDICTION_TITLES = {"file", "label", "confidence", "sure"}

Cells = NDArray[np.object_]
"""Trimmed strings."""


class PredictionsError(HwnasError):
    """The file holds a model's answers, which are no data."""


@dataclass(frozen=True)
class Sheet:
    """Rows of cells under a header. `lines` numbers the rows as a spreadsheet does."""

    path: Path
    header: list[str]
    rows: Cells
    lines: NDArray[np.intp]

    def index(self, name: str) -> int:
        names = [title.lower() for title in self.header]
        require(
            name.lower() in names,
            f"{self.path} has no column '{name}'. Its columns are: {', '.join(self.header)}.",
        )
        return names.index(name.lower())

    def filled(self, column: int) -> "Sheet":
        """Only the rows that have something in a column."""
        return self.only(self.rows[:, column] != "")

    def only(self, kept: NDArray[np.bool_]) -> "Sheet":
        return self if kept.all() else replace(self, rows=self.rows[kept], lines=self.lines[kept])

    def sample(self, column: int) -> list[str]:
        """The first cells of a column that are not empty."""
        return [*islice(filter(None, self.rows[:, column]), SAMPLE_CELLS)]

    def texts(self, column: int) -> list[str]:
        cells: list[str] = self.rows[:, column].tolist()
        if "" in cells:
            raise self.error(cells.index(""), column, "is empty")
        return cells

    def is_numeric(self, column: int) -> bool:
        """Mostly numbers, so that a stray word in it is an error and not a change of kind."""
        cells = self.sample(column)
        return 2 * sum(map(is_number, cells)) > len(cells)

    def has_units(self, column: int) -> bool:
        """Mostly numbers, some of which a unit follows."""
        numbers = [is_number(split_unit(cell)[0]) for cell in self.sample(column)]
        units = (split_unit(cell)[1] for cell in self.rows[:, column])
        return 2 * sum(numbers) > len(numbers) and any(units)

    def quantities(self, column: int) -> tuple[list[float], str]:
        """A column's numbers and their unit: the one that its title names, or its commonest."""
        texts, units = zip(*map(split_unit, self.texts(column)), strict=True)
        measure, size = UNITS[own := column_unit(self.header[column], units)]
        for row, unit in enumerate(units):
            if UNITS[unit or own][0] != measure:
                raise self.error(row, column, f"is in {unit}, but the column is in {own}")
        bare = replace(self, rows=self.rows.copy())
        bare.rows[:, column] = texts
        pairs = zip(bare.numbers(column), units, strict=True)
        return [float(f"{value * UNITS[unit or own][1] / size:.14g}") for value, unit in pairs], own

    def numbers(self, column: int) -> NDArray[np.float64]:
        if not self._has_commas:  # as in nearly every file, and then `float` reads it alike
            with suppress(ValueError):
                if np.isfinite(plain := self.rows[:, column].astype(np.float64)).all():
                    return plain
        cells, mark = self.texts(column), self._decimal_mark(column)
        values = {cell: number_in(cell, mark) for cell in dict.fromkeys(cells)}
        if wrong := next((cell for cell, value in values.items() if value is None), None):
            problem = f"holds '{wrong}', which is not a finite number"
            raise self.error(cells.index(wrong), column, problem)
        return np.array([values[cell] for cell in cells], np.float64)

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in "".join(column.tolist()) for column in self.rows.T)

    def error(self, row: int, column: int, problem: str) -> HwnasError:
        return HwnasError(
            f"{self.path}, row {self.lines[row]}: the cell in column '{self.header[column]}' "
            f"{problem}."
        )

    def _decimal_mark(self, column: int) -> str:
        """The mark that the column's cells prove or, where they read both ways, the others' do."""
        cells = self.rows[:, column]
        if len(marks := decimal_marks(cells)) == 1:
            return marks.pop()
        commas = [index for index, cell in enumerate(cells) if "," in cell]
        if marks:
            raise self.error(commas[0], column, "has a comma, but others there have decimal points")
        if len(self._marks) != 1 and commas:
            problem = f"holds '{cells[commas[0]]}', which could be a decimal or thousands. "
            raise self.error(commas[0], column, problem + "Write it with a point and no grouping")
        return min(self._marks) if len(self._marks) == 1 else "."

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(self.rows.ravel().tolist())


@dataclass(frozen=True)
class Grid:
    """Every row of a file, blank ones too, before it is known which is the header."""

    path: Path
    rows: Cells

    @cached_property
    def head(self) -> list[list[str]]:
        """The first rows, among which the header must be, and as many again."""
        head: list[list[str]] = self.rows[: 2 * HEADER_SEARCH_ROWS].tolist()
        return head

    def find(self, is_sought: Callable[[str], object], wanted: str) -> int:
        """The first row of several cells that holds a sought one."""
        for number, cells in enumerate(self.head[:HEADER_SEARCH_ROWS]):
            if sum(map(bool, cells)) > 1 and any(map(is_sought, cells)):
                return number
        start = "\n".join(",".join(filter(None, cells)) for cells in self.head).strip()[:120]
        raise HwnasError(
            f"{self.path} has no {wanted} in its first {HEADER_SEARCH_ROWS} rows. It begins: "
            f"{start!r}"
        )

    def sheet(self, header: Sequence[str], first: int, left_out: Sequence[int] = ()) -> Sheet:
        """The rows from `first` on, without blank ones and repeats of the header."""
        titles = np.array([*header, *[""] * (self.rows.shape[1] - len(header))], object)
        is_kept = np.arange(len(self.rows)) >= first
        is_kept[[*left_out]] = False
        for unwanted in (titles, np.full_like(titles, "")):
            alike = np.flatnonzero(self.rows[:, 0] == unwanted[0])
            is_kept[alike[(self.rows[alike] == unwanted).all(axis=1)]] = False
        require(is_kept.any(), f"{self.path} has a header but no rows.")
        rows, lines = self.rows[is_kept], np.flatnonzero(is_kept) + 1
        unnamed = rows[:, 1:][:, titles[1:] == ""]  # an unnamed first column is a frame's index
        if len(strays := np.argwhere(unnamed != "")):
            raise HwnasError(
                f"{self.path}, row {lines[strays[0, 0]]}: '{unnamed[*strays[0]]}' stands in a "
                "column with no name. Name the column, or put quotes around cells that contain "
                "the separator."
            )
        names = [*filter(None, header)]
        name, count = Counter(map(str.lower, names)).most_common(1)[0]
        require(count == 1, f"{self.path} has {count} columns named '{name}'.")
        return Sheet(self.path, names, rows[:, titles != ""], lines)


def read_grid(
    path: Path,
    score: Callable[[list[list[str]]], int],
    max_rows: int = MAX_CELLS,
    separators: str = ",;\t|",
) -> Grid:
    """Splits a file at the separator under which its first rows get the highest `score`."""
    import pandas as pd  # only here, so that commands which read no table start sooner

    require(path.is_file(), f"There is no file {path}.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of 64 MiB.")
    try:
        data = path.read_text(encoding="utf-8-sig").encode()
        filled = islice(re.finditer(rb"\w.*", data), max_rows + 1, None)  # below a header
        require(
            data.count(b"\n") <= max_rows or not any(filled),
            f"{path} has more than the limit of {max_rows:,} rows.",
        )
        if 2 * len(_ROW_END.findall(data, 0, HEAD_BYTES)) > data.count(b"\n", 0, HEAD_BYTES):
            data = _ROW_END.sub(b"", data)
        separator = _best_separator(data, score, separators)
        if separator == " ":  # the mark in `# time x y z` is no cell
            data = re.sub(rb"(?m)^([#%]) +", rb"\1", data)
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if separator == " " else separator,
            names=range(_width(path, data, separator)),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except UnicodeDecodeError as error:
        raise HwnasError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise HwnasError(f"{path} cannot be read as CSV: {str(error).strip()}.") from error
    grid = Grid(path, np.frompyfunc(str.strip, 1, 1)(frame.to_numpy()))
    if grid.head and {*grid.head[0]} >= _PREDICTION_TITLES:
        raise PredictionsError(
            f"{path} holds the answers of hwnas predict, which are no data. To train on its labels "
            "on purpose, delete its columns confidence and sure."
        )
    if grid.head and grid.head[0][:4] == ["file", "value", "low", "high"]:
        raise PredictionsError(
            f"{path} holds the answers of hwnas predict, which are no data. To train on its values "
            "on purpose, delete its columns low and high."
        )
    return grid


def _best_separator(data: bytes, score: Callable[[list[list[str]]], int], separators: str) -> str:
    lines = [line.decode() for line in islice(io.BytesIO(data), 2 * HEADER_SEARCH_ROWS)]

    def scored(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return score([[cell.strip() for cell in row] for row in rows])

    present = [separator for separator in separators if separator in "".join(lines)]
    return max(present, key=scored) if len(present) > 1 else (present or ",")[0]


def _width(path: Path, data: bytes, separator: str) -> int:
    """The most cells that a row can have. Shorter rows are padded to it."""
    mark, lines = separator.encode(), io.BytesIO(data)
    counts = map(len, map(bytes.split, lines)) if mark == b" " else (x.count(mark) for x in lines)
    width = max(counts, default=0) + 1
    require(
        width * max(data.count(b"\n"), 1000) <= MAX_CELLS,
        f"{path} has a row of {width:,} cells, which takes it past the limit of {MAX_CELLS:,} "
        f"cells, or {MAX_CELLS // 1000:,} a row.",
    )
    return width


def rows_with(is_sought: Callable[[str], object]) -> Callable[[list[list[str]]], int]:
    """A score for `read_grid`: how many rows of several cells hold a sought one."""
    return lambda rows: sum(len(cells) > 1 and any(map(is_sought, cells)) for cells in rows)


def read_sheet(path: Path, key_column: str, max_rows: int = MAX_CELLS) -> Sheet:
    """The header is the first row that names `key_column`."""

    def is_key(cell: str) -> bool:
        return cell.lower() == key_column.lower()

    grid = read_grid(path, rows_with(is_key), max_rows)
    row = grid.find(is_key, f"header with a column '{key_column}'")
    return grid.sheet(grid.head[row], row + 1)


def in_one_spelling(texts: list[str]) -> list[str]:
    """Values that differ only in letter case, in the width of their letters or by a final full
    stop all take their commonest spelling."""
    counts = Counter(texts)
    keys = {text: normalize("NFKC", text).casefold().rstrip(".\0") or text for text in counts}
    spellings = {keys[text]: text for text, _ in counts.most_common()[::-1]}
    return [spellings[keys[text]] for text in texts]

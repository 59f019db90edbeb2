"""Finds the header, the rows of samples and the marks between takes in a logger's CSV file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwnas.data.sensors.clocks import is_moment, is_time_title, names_time, unit_named
from hwnas.support.errors import HwnasError
from hwnas.support.numerals import is_number
from hwnas.support.sheets import SAMPLE_CELLS, Cells, Grid, Sheet, read_grid

PATTERN_ROWS = 25
SHORTEST_TAKE = 16  # rows. Blank lines that usually come sooner are only spacing
MISSING = {"", "nan", "na", "n/a", "null", "none", "-"}
_FAILED = re.compile(r"(?i)#.*[!?]|#n/a|[+-]?(inf(inity)?|nan|ovf)|err(or)?")

_COMMENT = re.compile(r"#(?!.*[!?]$|(?i:n/a)$)|# |//|%|--|==|\*\*")

Pattern = tuple[bool, ...]
"""Which cells of a row of samples are numbers."""


class EmptyError(HwnasError):
    """The file holds no samples. The message says what it has, as in `no rows of numbers`."""


@dataclass(frozen=True)
class LogSheet:
    """`units` has the cell below each title, where there is a row of units. The arrays say of each
    row but the last what follows it: any of the `interruptions`, and among those the `marks` that
    surely end a take, and the `hints` that may, such as the header again."""

    sheet: Sheet
    has_header: bool
    units: Sequence[str]
    interruptions: NDArray[np.bool_]
    marks: NDArray[np.bool_]
    hints: NDArray[np.bool_]

    def take_ends(
        self, rows: NDArray[np.intp], pauses: NDArray[np.bool_] | None
    ) -> NDArray[np.bool_]:
        """Whether a take ends with each of these rows but the last. `pauses` are those of the
        clock, if there is one. Where it runs on, a header only begins a page, and a blank line
        may be a slip."""
        interruptions, marks, hints = (
            np.diff(np.r_[0, np.cumsum(follows)][rows]) > 0
            for follows in (self.interruptions, self.marks, self.hints)
        )
        return np.asarray(marks | (hints if pauses is None else interruptions & pauses))


def read_log(path: Path) -> LogSheet:
    """Rows of mostly numbers, under a header with any names, or under none. Notes may stand above
    the header, and units below it."""
    grid = read_grid(path, lambda rows: sum(_usual_pattern(rows)), separators=",;\t| ")
    if not any(pattern := _usual_pattern(grid.head)):
        raise EmptyError("no rows of numbers")
    first = _first_samples(grid.head, pattern)
    titles = [cells for cells in grid.head[:first] if _is_title(cells, pattern)]
    units = titles.pop() if len(titles) > 1 and _are_units(*titles[-2:]) else []
    header = titles[-1] if titles else [f"column {i + 1}" for i in range(len(pattern))]
    others = _rows_without_samples(grid, first, pattern)
    sheet = grid.sheet([header[0].lstrip("#% "), *header[1:]], first, others)

    if not titles and len(pattern) == 2:
        _require_no_split_decimals(sheet)

    below = dict(zip(header, units, strict=False))
    own_units = [below.get(title, "") for title in sheet.header]
    repeats = [row for row in others if [*grid.rows[row]] == header]
    written = [row for row in others if any(grid.rows[row])]
    return LogSheet(sheet, bool(titles), own_units, *_interruptions(sheet, written, repeats))


def _interruptions(
    sheet: Sheet, written: Sequence[int], headers: Sequence[int]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """All of them, the marks and the hints. `written` rows have text but no samples."""
    is_written, is_header = (
        np.diff(np.searchsorted(rows, sheet.lines - 1)) > 0 for rows in (written, headers)
    )
    # Some programs put a blank line after every row.
    spacing = np.diff(sheet.lines)
    found = is_written | (spacing > (np.median(spacing) if spacing.size else 0))
    lengths = np.diff(np.flatnonzero(np.r_[True, found, True]))
    found &= np.median(lengths) >= SHORTEST_TAKE
    are_several, are_alike = len(lengths) > 2, np.ptp(lengths) <= np.median(lengths) / 3
    marks = found & ~is_header & (is_written | (are_several and are_alike))
    return found, marks, found & (is_header | are_several | are_alike)


def has_value(cells: Cells) -> NDArray[np.bool_]:
    """Whether each cell is not one of those that stand for a missing value."""
    blanks = {cell for cell in cells.tolist() if len(cell) < 5 and cell.lower() in MISSING}
    return ~np.isin(cells, np.array([*blanks], object))


def _require_no_split_decimals(sheet: Sheet) -> None:
    """A single column with decimal commas looks like two, but for fractions such as `045`."""
    for row, (whole, fraction) in enumerate(sheet.rows[:SAMPLE_CELLS]):
        if re.fullmatch(r"0\d+", fraction) and re.fullmatch(r"-?(0|[1-9]\d*)", whole):
            problem = f"holds '{fraction}', which looks like the rest of '{whole},{fraction}'. "
            raise sheet.error(row, 1, problem + "Write decimals with a point, or add a header")


def _width(cells: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _usual_pattern(rows: Sequence[list[str]]) -> Pattern:
    """A row that still holds another separator than a comma was split at the wrong one."""
    filled = [cells for cells in rows if any(cells)][-PATTERN_ROWS:]
    whole = (cells for cells in filled if not re.search("[;\t|]", "".join(cells)))
    patterns = (tuple(map(is_number, cells[: _width(cells)])) for cells in whole)
    counts = Counter(filter(any, patterns))
    return counts.most_common(1)[0][0] if counts else ()


def _at_numbers(cells: Sequence[str], pattern: Pattern) -> list[str]:
    return [cell for cell, holds_number in zip(cells, pattern, strict=False) if holds_number]


def _first_samples(head: Sequence[list[str]], pattern: Pattern) -> int:
    """The first row of samples, even if it has bad cells. A note that holds a number is none."""

    def share(cells: list[str]) -> float:
        return sum(map(is_number, _at_numbers(cells, pattern))) / sum(pattern)

    def is_sampled(cells: list[str]) -> bool:
        return share(cells) > 0 or any(map(is_moment, cells))

    full = [row for row, cells in enumerate(head) if share(cells) == 1]
    start = next((row for row in full if not _is_title(head[row], pattern)), full[-1])
    below = max((row + 1 for row in range(start) if _is_title(head[row], pattern)), default=0)
    for row, cells in enumerate(head[below:start], below):
        is_spoilt = any(_is_word(cell) for cell in _at_numbers(cells, pattern))
        if share(cells) > 0.5 or (
            is_spoilt and is_sampled(cells) and _width(cells) >= len(pattern)
        ):
            return row
    return start


def _is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING


def _is_title(cells: list[str], pattern: Pattern) -> bool:
    """Whether a row has words where the samples have numbers, and no value of a sample."""
    own = _at_numbers(cells, pattern)
    words = [cell for cell in own if _is_word(cell) and re.search(r"\w", cell)]
    numbers = [cell for cell in own if is_number(cell)]
    is_worded = not all(map(_FAILED.fullmatch, words)) and 2 * len(numbers) < len(own)
    # Channels may be numbered, as in `time,1,2,3` or `label,410,435`.
    counts = ([str(first + i) for i in range(max(2, len(numbers)))] for first in (0, 1))
    is_numbered = numbers in counts or is_time_title(cells[0]) or cells[0].lower() == "label"
    return (
        _width(cells) >= len(pattern)
        and (is_worded or is_numbered)
        and all(map(str.isdigit, numbers))
        and not is_number(cells[0])
        and not any(map(is_moment, cells))
    )


def _are_units(above: list[str], cells: list[str]) -> bool:
    """Titles would not repeat, have a unit of time under the title of the time, or lack the title
    of the time that a full header above them has."""

    def repeats(row: list[str]) -> bool:
        return len({*filter(None, row)}) < sum(map(bool, row))

    times = [cell for title, cell in zip(above, cells, strict=True) if _is_about_time(title)]
    if repeats(cells) or any(unit_named(c) and re.fullmatch(r"\W*[^\W_]+\W*", c) for c in times):
        return True
    is_full = all(above[: _width(cells)]) and not repeats(above)
    return is_full and any(map(is_time_title, above)) and not any(map(_is_about_time, cells))


def _is_about_time(title: str) -> bool:
    return is_time_title(title) or names_time(title)


def _rows_without_samples(grid: Grid, first: int, pattern: Pattern) -> list[int]:
    """Blank rows, rows of dashes, notes, and repeats of what stands above the samples."""
    above = {tuple(cells) for cells in grid.head[:first] if not is_number(cells[0])}
    probe = max(place for place, holds_number in enumerate(pattern) if holds_number)
    repeats = {cells[probe] for cells in above}

    def has_no_samples(cells: list[str]) -> bool:
        if tuple(cells) in above or not any(map(str.isalnum, "".join(cells))):
            return True
        start, numbers = cells[0], sum(map(is_number, cells))
        if _COMMENT.match(start):
            return pattern[0] or tuple(map(is_number, cells[: len(pattern)])) != pattern
        # A short row is a mark such as `take,3`, unless it begins as the samples do.
        is_dated = not pattern[0] and is_moment(start) and (numbers or start[0].isdigit())
        is_worded = sum(map(_is_word, cells)) >= max(numbers, 1) and not _FAILED.fullmatch(start)
        return _width(cells) < len(pattern) and is_worded and not (is_number(start) or is_dated)

    starts, ends = (grid.rows[first:, place].tolist() for place in (0, probe))
    suspects = (
        row
        for row, (start, end) in enumerate(zip(starts, ends, strict=True), first)
        if not end[-1:].isdigit() or end in repeats or start.startswith(("#", "//", "%", "=="))
    )
    return [row for row in suspects if has_no_samples(grid.rows[row].tolist())]

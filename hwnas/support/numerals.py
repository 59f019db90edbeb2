"""Numbers as people write them: with either decimal mark, with grouping, or as percentages."""

import math
import re
from collections.abc import Iterable

_DIGIT = re.compile(r"\d")
_SPACES = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def number_in(cell: str, mark: str) -> float | None:
    """The finite number that a cell holds if `mark` is the decimal mark, or None."""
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


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number under either decimal mark."""
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return bool(_DIGIT.search(cell)) and any(number_in(cell, m) is not None for m in ".,")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove. `1,200` proves none, and `1,2` a comma."""
    marks: set[str] = set()
    for cell in set(cells):
        if ("," in cell or "." in cell) and not _AMBIGUOUS.fullmatch(cell):
            readings = [mark for mark in ".," if number_in(cell, mark) is not None]
            marks.update(readings if len(readings) == 1 else ())
    return marks

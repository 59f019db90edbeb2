"""Measured values as people write them: under the title `value`, and with any unit in that title,
in their cells or in a name."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hwnas.support.errors import require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import Sheet

VALUE = "value"
_BRACKETED = r"\s*[(\[]\s*([^()\[\]]{1,24}?)\s*[)\]]"
_VALUE_TITLE = re.compile(
    rf"values?(?:{_BRACKETED}|(?:\s+in\s+|\s*[_/,\s]\s*)(\D\S{{0,23}}))?", re.I
)
_CELL = re.compile(r"([$€£¥]?)\s*(.*?\d\.?)\s*((?![eE][-+]?\d)[^\d\s.,:'\u2019_/-].{0,23})?")
_MISSING = re.compile(r"(?i)#?n/?a|nan|<na>|null|none|[-?]?")


def names_values(title: str) -> bool:
    """Whether a title is `value`, with or without a unit."""
    return bool(_VALUE_TITLE.fullmatch(title))


def title_with(unit: str) -> str:
    return f"{VALUE} ({unit})" if unit else VALUE


def title_of(units: Iterable[str], where: object) -> str:
    """The title of values in these units, which must agree where they are given."""
    counts = Counter(filter(None, units))
    require(
        len({*map(str.casefold, counts)}) < 2,
        f"{where}: the values have several units ({', '.join(sorted(counts)[:5])}). Use one.",
    )
    return title_with(max(counts, key=counts.__getitem__, default=""))


def unit_in(title: str) -> str:
    """The unit in a title such as `value_kg` or `Speed [m/s]`, or the empty text."""
    match = _VALUE_TITLE.fullmatch(title) or re.search(f"{_BRACKETED}$", title)
    return next(filter(None, match.groups()), "") if match else ""


def split_quantity(cell: str) -> tuple[str, str]:
    """A cell's number and its unit. A cell that holds no number stays whole."""
    match = _CELL.fullmatch(cell)
    return (match[2], match[1] or match[3] or "") if match and is_number(match[2]) else (cell, "")


def is_quantity(cell: str) -> bool:
    return is_number(split_quantity(cell)[0])


def holds_quantities(sheet: Sheet, column: int) -> bool:
    """Mostly numbers, so that a stray word in it is an error and not a change of kind."""
    cells = [cell for cell in sheet.sample(column) if not _MISSING.fullmatch(cell)]
    return 2 * sum(map(is_quantity, cells)) > len(cells)


def quantities(sheet: Sheet, column: int) -> tuple[NDArray[np.float64], str]:
    """A column's numbers, with NaN for a missing one, and their unit. Units are never converted."""
    cells = sheet.rows[:, column].tolist()
    parts = {cell: split_quantity(cell) for cell in {*cells} if not _MISSING.fullmatch(cell)}
    units = Counter(unit for cell in cells if cell in parts and (unit := parts[cell][1]))
    unit = unit_in(sheet.header[column]) or max(units, key=units.__getitem__, default="")
    for row, cell in enumerate(cells if units else ()):
        if cell in parts and parts[cell][1].casefold() not in ("", unit.casefold()):
            raise sheet.error(row, column, f"holds '{cell}', but the column is in {unit}")
    is_given, values = np.array([cell in parts for cell in cells]), np.full(len(cells), np.nan)
    given = sheet.only(is_given)
    bare = replace(given, rows=given.rows.copy())
    bare.rows[:, column] = [parts[cell][0] for cell in cells if cell in parts]
    values[is_given] = bare.numbers(column)
    return values, unit

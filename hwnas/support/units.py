"""Cells such as `10.5 ms`, in which a known unit follows the number."""

import re
from collections import Counter
from collections.abc import Sequence

_SMALL = {"n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_LARGE = {"k": 1, "m": 2, "g": 3}
UNITS: dict[str, tuple[str, float]] = {
    **{prefix + base: (base, size) for base in "sjw" for prefix, size in _SMALL.items()},
    "sec": ("s", 1.0),
    "min": ("s", 60.0),
    "h": ("s", 3600.0),
    "b": ("b", 1.0),
    **{p + tail: ("b", 1024.0**n) for p, n in _LARGE.items() for tail in ("b", "ib")},
    **{p + tail: ("count", 1e3**n) for p, n in _LARGE.items() for tail in ("", "flops", "macs")},
}
"""By lower-case name: what each measures, and its size."""
_CELL = re.compile(r"(.*\d)\s*([^\W\d_]+)")


def split_unit(cell: str) -> tuple[str, str | None]:
    match = _CELL.fullmatch(cell)
    return (match[1], match[2].lower()) if match and match[2].lower() in UNITS else (cell, None)


def column_unit(title: str, units: Sequence[str | None]) -> str:
    """The one that a title such as `latency_ms` ends in, or else the commonest in its cells."""
    commonest = Counter(filter(None, units)).most_common(1)[0][0]
    *_, named = ["", *re.findall(r"[^\W\d_]+", title.lower())]
    return named if named in UNITS and UNITS[named][0] == UNITS[commonest][0] else commonest

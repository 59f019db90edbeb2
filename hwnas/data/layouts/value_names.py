"""Values in the names of files and folders, such as `3.7_meter.jpg` and `1200rpm/take1.wav`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from hwnas.data.findings import listed
from hwnas.data.layouts.names import is_occasion
from hwnas.support.errors import require

MOST_FILES = 0.8  # the share of the names that must have a number in one place
_UNITS = (
    r"[kmcµu]?(?:g|m|l|hz|v|a|w|n|pa|s)|rpm|bpm|deg|°[cf]?|[cfk%]|pct|db|lux|bar|psi|ppm|kmh|mph"
    r"|lbs?|oz"
)
# A hyphen after a word only separates. What follows a point, as in a date, is no number of its own.
_NUMBER = re.compile(
    r"(?P<title>(?<![a-z])val(?:ue)?[_ =]?)?(?P<sign>(?<![^_ =])[-+])?"
    r"(?(title)|(?<![^\W_])(?<!\d\.))"
    rf"(?P<number>\d{{1,12}}(?:[.,]\d+)?)(?:[ ]?(?P<unit>{_UNITS}))?(?![^\W_])",
    re.IGNORECASE,
)
_DECIMAL = re.compile(r"\d{1,6}[.,]\d+(?!\.?\d)")  # no clock, version or time stamp
_AFTER_A_WORD = re.compile(r"(?<=[a-zA-Z]{2})(?=[-+]?\d+[.,]\d|[-+]\d+\s?[°CF](?![a-z]))")
_MOMENT = re.compile(
    r"(?<!\d)((19|20)\d\d([-_.]?)[01]\d\3[0-3]\d|\d\d\.\d\d\.(19|20)\d\d)"
    r"((T|[-_ ]| at )[0-2]?\d([-_.:]?[0-5]\d){1,2})?(?!\d)"
)


class Measured(NamedTuple):
    """A file's value, and its split where a sheet gives one."""

    value: float
    unit: str = ""
    split: str | None = None


class _Evidence(IntEnum):
    """What shows a number to be a value and no serial number, from the weakest on."""

    REPEATS = 0
    LEADS = 1
    FOLDER = 2
    LETTER = 3  # a unit of one letter, which may only number a take
    DECIMAL = 4
    UNIT = 5
    TITLE = 6


def values_in_names(
    names: Mapping[str, str], root: object, is_plain: bool = False
) -> dict[str, Measured]:
    """The values of those files that have one, by path. `names` has each one's path within `root`.
    All come from the one place in the names that looks most like a value's. With `is_plain`,
    whole numbers with no title or unit do not count."""
    places = defaultdict[tuple[bool, object], dict[str, re.Match[str]]](dict)
    is_signed = _shows_signs(names.values())
    for path, name in names.items():
        name = name.replace("\u2212", "-")
        name = _AFTER_A_WORD.sub("_", name) if is_signed else name
        for place, match in _places_in(name):
            places[place].setdefault(path, match)
    ranked = defaultdict[_Evidence, list[dict[str, Measured]]](list)
    doubts: dict[_Evidence, str | None] = {}
    for (is_folder, _), matches in places.items():
        found = {path: _measured(match) for path, match in matches.items()}
        if len(found) >= MOST_FILES * len(names) and len({*found.values()}) > 1:
            evidence = _evidence([*matches.values()], is_folder)
            if evidence is not None and not any(_agree(found, one) for one in ranked[evidence]):
                ranked[evidence].append(found)
                doubts[evidence] = doubts.get(evidence) or _doubt_in([*matches.values()])
    if not ranked or (is_plain and max(ranked) < _Evidence.DECIMAL):
        return {}
    best = ranked[max(ranked)]
    path, doubt = next(iter(best[0])), doubts[max(ranked)]
    require(
        not doubt,
        f"{root}: the value in '{doubt}' can be read in two ways. Write it with a decimal point "
        "and no grouping, or add a CSV file with the columns file and value.",
    )
    require(
        len(best) == 1,
        f"{root}: the value of {names[path]} could be "
        f"{listed([f'{one[path].value:g}' for one in best if path in one])}. Add a CSV file with "
        "the columns file and value.",
    )
    return best[0]


def _shows_signs(names: Collection[str]) -> bool:
    """Whether a hyphen after a word is a minus, since other names have a plus or nothing there."""
    found = (_AFTER_A_WORD.search(name) for name in names)
    signs = {match.string[match.end()] for match in found if match}
    return "+" in signs or ("-" in signs and len(signs) > 1)


def _doubt_in(matches: Sequence[re.Match[str]]) -> str | None:
    """A name whose number may have thousands, as `1,200` may, or be a fraction, as in `3_5kg`."""
    commas = [match for match in matches if "," in match["number"]]
    if commas and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", one["number"]) for one in commas):
        return commas[0].string
    wholes = [
        re.search(r"(\d+)_\d\d?$", one.string[: one.end("number")])
        for one in matches
        if one["unit"]
    ]
    is_split = (
        2 * sum(map(bool, wholes)) > len(matches) and len({one[1] for one in wholes if one}) > 1
    )
    return matches[0].string if is_split else None


def without_value(name: str, value: float) -> str:
    """A name without the numbers in it that are this value, to float32's precision."""

    def kept(match: re.Match[str]) -> str:
        return (
            "" if abs(abs(_measured(match).value) - abs(value)) <= 1e-6 * abs(value) else match[0]
        )

    return _NUMBER.sub(kept, name)


def without_moments(name: str) -> str:
    """A path whose file's name has lost its dates and times of day."""
    folders, slash, file = name.rpartition("/")
    return folders + slash + _MOMENT.sub("", file)


def _places_in(name: str) -> Iterator[tuple[tuple[bool, object], re.Match[str]]]:
    """Each number, with whether it is a folder's, and each way to find it in another name."""
    *folders, file = name.split("/")
    folders = [folder for folder in folders if not is_occasion(folder)]
    for is_folder, text in [*((True, f) for f in folders), (False, PurePosixPath(file).stem)]:
        for count, match in enumerate(_NUMBER.finditer(without_moments(text))):
            yield (is_folder, count), match
            if match["title"] or match["unit"] or not match["number"].isdecimal():
                yield (is_folder, (bool(match["title"]), (match["unit"] or "").lower())), match


def _measured(match: re.Match[str]) -> Measured:
    number = (match["sign"] or "") + match["number"].replace(",", ".")
    return Measured(float(number), match["unit"] or "")


def _evidence(matches: list[re.Match[str]], is_folder: bool) -> _Evidence | None:
    """None for whole numbers that are nearly all different, as serial numbers are."""
    repeats = 2 * len({match["number"] for match in matches}) <= len(matches)
    units = [match["unit"] or "" for match in matches]
    shown = {
        _Evidence.TITLE: sum(bool(match["title"]) for match in matches),
        _Evidence.UNIT: sum(len(unit) > 1 or unit in ("%", "°") for unit in units),
        _Evidence.DECIMAL: 2
        * sum(bool(_DECIMAL.match(m.string, m.start("number"))) for m in matches),
        _Evidence.LETTER: sum(map(bool, units)),
        _Evidence.FOLDER: is_folder * len(matches),
        _Evidence.LEADS: repeats * sum(match.start() == 0 for match in matches),
        _Evidence.REPEATS: repeats * len(matches),
    }
    return next((one for one, count in shown.items() if 2 * count > len(matches)), None)


def _agree(first: Mapping[str, Measured], second: Mapping[str, Measured]) -> bool:
    """Whether nearly all files have the same value by both."""
    same = sum(second.get(path) == one for path, one in first.items())
    return same >= MOST_FILES * min(len(first), len(second))

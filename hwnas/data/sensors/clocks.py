"""Turns a column of times into seconds, however they are written."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
from dateutil import parser as dates
from numpy.typing import NDArray

from hwnas.data.layouts.names import words_of
from hwnas.data.signals.payloads import is_exported
from hwnas.data.signals.samples import GAP_STEPS, usual_step
from hwnas.support.errors import require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import Sheet
from hwnas.support.units import UNITS

Times = NDArray[np.float64]

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
_SHORT_UNITS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec msecs milli millis millisec millisecond milliseconds",
    1e-6: "us usec usecs micros microsec microsecond microseconds",
    1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
}
_LONG_UNITS = {MINUTE: "min mins minute minutes", HOUR: "h hr hrs hour hours", DAY: "day days"}
_UNIT_OF = {w: unit for unit, words in (_SHORT_UNITS | _LONG_UNITS).items() for w in words.split()}
_SHORT_WORDS = {word for word, unit in _UNIT_OF.items() if unit <= 1}
_LONG_WORDS = {word for word, unit in _UNIT_OF.items() if unit > 1 and len(word) > 3}
_TIME = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "date", "elapsed"}
_TIME_ALSO = {*_SHORT_WORDS, "stamp", "in", "unix", "epoch", "utc", "since", "start", "relative"}
_TIME_WORD = re.compile(r"ts|.*(time|stamp|clock|zeit).*|elapsed|epoch|rtc|temps|tempo|tiempo")

_EPOCH_S, _RECENT_S = (3e8, 4e9), (1.2e9, 2.2e9)  # from 1979 to 2096, and from 2008 to 2039
_TICK, _TICK_ORIGINS = 1e-7, (0, 11_644_473_600, 62_135_596_800)  # Unix, Windows and .NET
# By its unit, the longest step in seconds that a clock of the epoch is believed to have: in any
# year, and in a recent one. A count of nanoseconds since start-up looks like a slow one.
_LONGEST_STEP = {1.0: (1, 1000), 1e-3: (600, 1000), 1e-6: (1, 1.5), 1e-9: (np.inf, np.inf)}
# By its unit, the steps in seconds that other clocks commonly have. Some steps fit two units.
_USUAL_STEPS = {1.0: (0, 2.2), 1e-3: (1.1e-4, 5.5), 1e-6: (1.1e-4, 1.1), 1e-9: (5e-4, np.inf)}
_SHORTEST_EXPORTED_MS = 0.05  # a shorter step is in seconds, whatever the format demands
_DAY_NUMBERS = (3e4, 7e4), (7.2e5, 7.7e5), (2.44e6, 2.49e6)  # of spreadsheets, MATLAB and Julian
_ROUND_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 60])  # in seconds or minutes
_WRAPS = *(2.0**bits for bits in (8, 16, 24, 31, 32)), DAY, 1e3 * DAY

_DATE = r"\d{1,4}([./-])\d{1,2}\1\d{1,4}"
_MOMENT = re.compile(rf"(?<![\w:])(?:{_DATE}|\d+:\d\d?(?::\d\d?)?(?![a-fA-F\d])|\d{{8}}T\d{{4}})")
# Such as a serial monitor's line, a MAC address, or a title with a zone.
_NO_MOMENT = re.compile(r"(?i)[>=]|(\w\w?:){4}|^(date)?time")
# The two or three fields of a time of day, their fraction, and the rest of the line.
_FIELDS = re.compile(r"(\d++):(\d++):?(\d*+)[.,:]?(\d*+)(.*)\n")
# A time of day with other marks than colons, or with none, after a date or alone.
_NO_COLONS = re.compile(
    r"(?m)^\[?(?:(\d{1,4}[./ -]\w{1,3}[./ -]\d{1,4}+|(?:19|20)\d\d[01]\d[0-3]\d)[T_ -]*+"
    r"|(?!.*:)(?=\d\d?[.h_-]\d\d\D|\d{6}\.))([01]\d|2[0-3]|\d(?=\D))[.h_-]?([0-5]\d)[.m_-]?([0-5]\d)"
    r"(?:[.,_]|(?<=\d{6})|(?!\d))(\d*+)(?:s|\])?(?![:.\d])"
)
_SHORT_DATE = re.compile(r"(?<![\d./-])\d\d?([./-])\d\d?\1(\d{4}|\d\d)(?!\d)")
_DURATION = re.compile(r"(\d+) days?,? ")
_ORIGIN = datetime(2000, 1, 1, tzinfo=UTC)


def _words(title: str) -> list[str]:
    return words_of(re.sub("[\u00b5\u03bc]", "u", title))


def is_time_title(title: str) -> bool:
    """Whether a title can only be a clock's. `s` or `us` alone could be anything."""
    words = {*_words(title)}
    return bool(words & (_TIME | _SHORT_WORDS) - {"s", "us"}) and words <= _TIME | _TIME_ALSO


def names_time(title: str) -> bool:
    """Whether a title has a word for time, or ends in a unit of it, as `uptime` or `boot_ms` do."""
    words = _words(title)
    ends_in_unit = len(words) > 1 and words[-1] in _UNIT_OF and not title[-1].isdigit()
    return ends_in_unit or any(map(_TIME_WORD.fullmatch, words)) or "".join(words) in _LONG_WORDS


def unit_named(title: str) -> float | None:
    """The seconds in the unit that a title names. `time_of_day` and `hh:mm:ss` name none."""
    words = _words(title)
    size = re.search(r"[(\[](10+|0\.0*1) ?[^\W\d]+[)\]]", title)  # as in `Time (10 ms)`
    units = (_UNIT_OF[word] * float(size[1] if size else 1) for word in words if word in _UNIT_OF)
    return None if "of" in words[-2:] and words[0] not in _UNIT_OF else next(units, None)


def is_moment(cell: str) -> bool:
    """Whether a cell looks like a date, a time of day or a stopwatch's reading."""
    is_time = (time := _NO_COLONS.match(cell)) and (time[1] or not is_number(cell))
    return bool(is_time or _MOMENT.search(cell)) and not _NO_MOMENT.search(cell)


def breaks_in(times: Times) -> NDArray[np.bool_]:
    """Whether a pause or a step back follows each time but the last."""
    steps = np.diff(times)
    return (steps > GAP_STEPS * (usual_step(times) or np.inf)) | (steps < 0)


def seconds_in(
    sheet: Sheet, column: int, unit: float | None, rate: float | None, as_in_0_5: bool = False
) -> Times:
    """Each row's seconds since the first. `unit` is that of numbers, where it is known. `rate`
    settles times that can be read in two ways. Without it they are refused."""
    is_numeric = sheet.is_numeric(column)
    cells = None if as_in_0_5 or (unit and is_numeric) else _with_colons(sheet, column)
    if not cells and is_numeric:
        counts = _unwrapped(sheet.numbers(column), _WRAPS)
        return np.asarray(
            (counts - counts[0]) * (unit or _unit_of(counts, rate, sheet, column, as_in_0_5))
        )
    if not (cells or is_moment(sheet.rows[0, column])) and sheet.has_units(column):
        amounts, name = sheet.quantities(column)
        return np.asarray((np.array(amounts) - amounts[0]) * UNITS[name][1])
    readings = _readings(sheet, column, cells or sheet.texts(column))
    breaks = {name: breaks_in(times).sum() for name, times in readings.items()}
    best = {name: readings[name] for name in breaks if breaks[name] == min(breaks.values())}
    steps = {name: usual_step(spread(times)) or 1.0 for name, times in best.items()}
    # Beside a date, `10:05` is hours and minutes, which is the first reading.
    beside = np.delete(sheet.rows[0], column)
    guesses = as_in_0_5 or any(is_moment(cell) and ":" not in cell for cell in beside)
    if max(steps.values()) < 1.01 * min(steps.values()) or (guesses and not rate):
        return next(iter(best.values()))
    if not rate:
        problem = (
            f"holds '{sheet.rows[0, column]}', which could be {' or '.join(best)}. Write times in "
            "full, as in 2024-01-31 13:45:00, or set --data.rate to the samples a second"
        )
        raise sheet.error(0, column, problem)
    return best[min(steps, key=lambda name: abs(np.log(steps[name] * rate)))]


def _unwrapped(times: Times, periods: Sequence[float]) -> Times:
    """Adds a period wherever that makes a step back an ordinary step, as at midnight."""
    steps = np.diff(times)
    if not (steps < 0).any() or not (usual := usual_step(times)):
        return times
    added = np.zeros(len(steps))
    for period in periods:
        is_wrap = (steps < 0) & (steps + period > 0) & (steps + period < 2 * usual)
        # A clock that wraps has no values beyond its period, nor as few as a take of a second.
        added[is_wrap & (np.ptp(times) < period) & (usual < period / 200 or period >= HOUR)] = (
            period
        )
    return np.asarray(times + np.r_[0, np.cumsum(added)])


def joined(parts: Sequence[Times]) -> Times | None:
    """The seconds of a time that is split over columns, as over `sec` and `nsec`, or None if it is
    not. Each of the `parts`, from the finest on, is added where that mends steps back."""
    total = parts[0]
    for part in parts[1:]:
        added = _unwrapped(total + (part - part[0]), (HOUR, DAY))
        if breaks_in(added).sum() < breaks_in(total).sum():
            total = added
    return None if total is parts[0] else total - total[0]


def spread(times: Times) -> Times:
    """Samples that arrived in a batch share a time, and were taken evenly up to the next."""
    firsts = np.flatnonzero(np.diff(times, prepend=np.nan) != 0)
    if not 1 < len(firsts) < len(times):
        return times
    counts, jumps = np.diff(firsts, append=len(times)), np.diff(times[firsts])
    usual = np.median(jumps / counts[:-1])
    steps = np.r_[jumps / counts[:-1], usual]
    steps = np.where((steps > 0) & (steps < GAP_STEPS * usual), steps, usual)
    return np.asarray(
        times + (np.arange(len(times)) - firsts.repeat(counts)) * steps.repeat(counts)
    )


def _is_round(amount: float, unit: float) -> bool:
    """Whether an amount is a number of units that a logger would be set to."""
    return bool(np.isclose(amount / unit, _ROUND_STEPS, rtol=2e-3, atol=0).any())


def _unit_of(times: Times, rate: float | None, sheet: Sheet, column: int, as_in_0_5: bool) -> float:
    """The seconds in a clock's unit, where nothing names it: by its epoch, by the format, by the
    given rate, or else the only one in which its step is a usual one."""
    jumps, title = np.diff(times)[np.diff(times) > 0], sheet.header[column]
    if not jumps.size:
        return 1.0
    step = float(np.median(jumps)) * len(jumps) / (len(times) - 1)

    def is_recent(unit: float, origin: float = 0) -> bool:
        return bool(_RECENT_S[0] < times[0] * unit - origin < _RECENT_S[1])

    if any(is_recent(_TICK, origin) for origin in _TICK_ORIGINS) and not as_in_0_5:
        return _TICK
    for unit, (longest, _) in _LONGEST_STEP.items():
        if _EPOCH_S[0] < times[0] * unit < _EPOCH_S[1] and step * unit < longest:
            return unit
    is_in_ms = title == "timestamp" and step > _SHORTEST_EXPORTED_MS and not is_recent(1.0)
    if is_in_ms and not (as_in_0_5 or is_recent(1e-6)) and is_exported(sheet.path):
        return 1e-3
    as_days = (usual_step(times) or 0) * len(jumps) / (len(times) - 1) * DAY
    is_day_number = any(low < times[0] < high for low, high in _DAY_NUMBERS)
    # In seconds, these would be 1,440 Hz, 86 kHz or the like.
    is_days = _is_round(as_days, 1) or (is_day_number and as_days < 1)
    if rate:
        units = [*_SHORT_UNITS, *[DAY] * bool(is_days or is_day_number)]
        nearest = min(units, key=lambda unit: abs(np.log(step * unit * rate)))
        return 1 / rate if step == 1 else nearest
    likeliest = next((unit for unit in _SHORT_UNITS if step * unit < 1), 1e-9)
    if is_days or as_in_0_5:
        return likeliest if as_in_0_5 else DAY
    for unit, (_, longest) in _LONGEST_STEP.items():
        is_slow_log = _is_round(step * unit, MINUTE) or _is_round(step * unit, DAY)
        if is_recent(unit) and (step * unit < longest or is_slow_log):
            return unit
    units = [
        unit
        for unit, (low, high) in _USUAL_STEPS.items()
        if low < step * unit < (15 if is_recent(unit) else high)
        or (unit >= 1e-3 and _is_round(step * unit, MINUTE))
    ] + [DAY] * (is_day_number and _is_round(as_days, MINUTE))
    rates = " or ".join(f"{1 / (step * unit):,.4g} Hz" for unit in units)
    require(
        len(units) < 2,
        f"{sheet.path}: '{title}' rises by {step:g} a row, which does not tell its unit: that "
        f"could be {rates}. Set --data.rate to the samples a second, or name the unit, as in "
        "time_s, time_ms, time_us or time_days.",
    )
    return likeliest


def _with_colons(sheet: Sheet, column: int) -> list[str] | None:
    """Cells such as `16.10.00`, `2024-03-04_10-00-00` or `20240304100000`, rewritten with colons.
    It is None unless every cell is such a time."""
    if not (first := _NO_COLONS.match(sheet.rows[0, column])):
        return None
    cells = sheet.texts(column)
    if not first[1] and is_number(cells[0]):
        steps = abs(np.diff(sheet.numbers(column)))
        # Unlike a count, `105959.9` leaps at a full minute.
        if not (steps > 40).any() or np.median(steps[steps > 0]) > 1:
            return None
    elif not first[1]:  # `04.03.24` is a date if its first field is the one that runs
        is_date = len({cell[:2] for cell in cells}) >= len({cell[2:] for cell in cells})
        if is_date or _words(sheet.header[column]) == ["date"]:
            return None
    text, count = _NO_COLONS.subn(r"\1 \2:\3:\4.\5", "\n".join(cells))
    return [*map(str.strip, text.split("\n"))] if count == len(cells) else None


def _readings(sheet: Sheet, column: int, cells: list[str]) -> Mapping[str, Times]:
    """The seconds that a column's cells stand for, under each way to read them."""
    import pandas as pd

    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-?\d\d-?\d\d", cells[0]):
            moments = pd.to_datetime(cells, format="ISO8601", utc=True, cache=False).as_unit("us")
            if not moments.hasnans:
                return {"ISO 8601": (moments.asi8 - moments.asi8[0]) / 1e6}
    parts = _FIELDS.split("\n".join([*cells, ""]))
    if len(parts) != 6 * len(cells) + 1:  # dates alone
        return _dated(sheet, column, cells, np.zeros(len(cells)))
    before, *numbers, fraction, after = (parts[place:-1:6] for place in range(6))
    first, second, third = (_converted(own, lambda text: float(text or 0)) for own in numbers)
    # In `10:00:00:20`, or where `.20` stands beside `.100` and no `.020`, digits count
    # milliseconds and lack their zeros.
    written = " ".join({*fraction})
    is_count = re.search(r"[1-9]0\b", written) and not re.search(r"\b0\d|\d{4}", written)
    has_colon = cells[0].count(":") - after[0].count(":") == 3
    digits = max(map(len, written.split()), default=0) if is_count or has_colon else 0
    micros = _converted(fraction, lambda text: float(text.zfill(digits).ljust(6, "0")[:6]))
    clock = (first * HOUR + second * MINUTE + third) * 1e6 + micros
    if any(before) or any(after):
        # The few different dates are parsed once each, with 1:00 for their time of day.
        frames = [f"{start}01:00:00{end}" for start, end in zip(before, after, strict=True)]
        is_twelve = (first == 12) & bool(re.search(r"(?i)\b[ap]\.?m\b", after[0]))
        return _dated(sheet, column, frames, clock - is_twelve * 12e6 * HOUR)
    readings = {}
    is_short = not any(numbers[2])
    if not is_short or (not any(fraction) and first.max() < 24):
        readings["hours and minutes"] = clock
    if is_short:
        readings["minutes and seconds"] = (first * MINUTE + second) * 1e6 + micros
    return {name: _since_first(micros) for name, micros in readings.items()}


def _converted(texts: Sequence[str], convert: Callable[[str], float]) -> Times:
    """Converts each different text once."""
    values = {text: convert(text) for text in dict.fromkeys(texts)}
    return np.fromiter(map(values.__getitem__, texts), np.float64, len(texts))


def _since_first(micros: Times) -> Times:
    return _unwrapped(micros - micros[0], [1e6 * s for s in (HOUR, DAY / 2, DAY)]) / 1e6


def _dated(sheet: Sheet, column: int, texts: Sequence[str], micros: Times) -> Mapping[str, Times]:
    """Adds each row's date to its microseconds, in each order that the dates allow."""
    orders = {"month first": (False, False)}
    if short := _SHORT_DATE.search(texts[0]):
        orders["day first"] = True, False
        if len(short[2]) == 2:
            orders["year first"] = False, True

    def parsed(day_first: bool, year_first: bool, text: str) -> float:
        try:
            return _moment(text, day_first, year_first) // timedelta(microseconds=1)
        except (ValueError, OverflowError) as error:
            row = texts.index(text)
            problem = f"holds '{sheet.rows[row, column]}', which is no time"
            raise sheet.error(row, column, problem) from error

    return {
        name: _since_first(_converted(texts, partial(parsed, *order)) + micros)
        for name, order in orders.items()
    }


def _moment(text: str, day_first: bool, year_first: bool) -> timedelta:
    """The time since an origin. A zone counts where its offset is written."""
    days = _DURATION.match(text)
    moment = dates.parse(
        text[days.end() :] if days else text.strip("[]"),
        default=_ORIGIN.replace(tzinfo=None),
        dayfirst=day_first,
        yearfirst=year_first,
        tzinfos=lambda _, offset: offset or 0,
    )
    return (
        moment.replace(tzinfo=moment.tzinfo or UTC)
        - _ORIGIN
        + timedelta(int(days[1]) if days else 0)
    )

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
from hwnas.data.signals.samples import GAP_STEPS, usual_step
from hwnas.support.errors import require
from hwnas.support.sheets import Sheet
from hwnas.support.units import UNITS

Times = NDArray[np.float64]

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
_SHORT_UNITS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec milli millis millisecond milliseconds",
    1e-6: "us usec micros microsecond microseconds",
    1e-9: "ns nanos nanosecond nanoseconds",
}
_LONG_UNITS = {MINUTE: "min mins minute minutes", HOUR: "h hr hrs hour hours", DAY: "day days"}
_UNIT_OF = {w: unit for unit, words in (_SHORT_UNITS | _LONG_UNITS).items() for w in words.split()}
_SHORT_WORDS = {word for word, unit in _UNIT_OF.items() if unit <= 1}
_LONG_WORDS = {word for word, unit in _UNIT_OF.items() if unit > 1 and len(word) > 3}
_TIME = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "date", "elapsed"}
_TIME_ALSO = {*_SHORT_WORDS, "stamp", "in", "unix", "epoch", "utc", "since", "start", "relative"}
_TIME_WORD = re.compile(r"ts|.*(time|stamp|clock|zeit).*|elapsed|epoch|rtc|temps|tempo|tiempo")

_EPOCH_S, _RECENT_S = (3e8, 4e9), (1.2e9, 2.2e9)  # from 1979 to 2096, and from 2008 to 2039
# By its unit, the longest step in seconds that a clock of the epoch is believed to have. A count of
# nanoseconds since start-up looks like a slow one.
_LONGEST_STEP = {1.0: 1, 1e-3: 600, 1e-6: 1, 1e-9: np.inf}
_DAY_NUMBERS = (3e4, 7e4), (7.2e5, 7.7e5), (2.44e6, 2.49e6)  # of spreadsheets, MATLAB and Julian
_ROUND_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 60])  # in seconds or minutes
_WRAPS = *(2.0**bits for bits in (8, 16, 24, 31, 32)), DAY, 1e3 * DAY

_DATE = r"\d{1,4}([./-])\d{1,2}\1\d{1,4}"
_MOMENT = re.compile(rf"(?<![\w:])(?:{_DATE}|\d+:\d\d?(?::\d\d?)?(?![a-fA-F\d])|\d{{8}}T\d{{4}})")
# Such as a serial monitor's line, a MAC address, or a title with a zone.
_NO_MOMENT = re.compile(r"(?i)[>=]|(\w\w?:){4}|^(date)?time")
# The two or three fields of a time of day, their fraction, and the rest of the line.
_FIELDS = re.compile(r"(\d++):(\d++):?(\d*+)[.,:]?(\d*+)(.*)\n")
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
    units = (_UNIT_OF[word] for word in words if word in _UNIT_OF)
    return None if "of" in words[-2:] and words[0] not in _UNIT_OF else next(units, None)


def is_moment(cell: str) -> bool:
    """Whether a cell looks like a date, a time of day or a stopwatch's reading."""
    return bool(_MOMENT.search(cell)) and not _NO_MOMENT.search(cell)


def breaks_in(times: Times) -> NDArray[np.bool_]:
    """Whether a pause or a step back follows each time but the last."""
    steps = np.diff(times)
    return (steps > GAP_STEPS * (usual_step(times) or np.inf)) | (steps < 0)


def seconds_in(
    sheet: Sheet, column: int, unit: float | None, rate: float | None, guesses: bool = False
) -> Times:
    """Each row's seconds since the first. `unit` is that of numbers, where it is known. `rate`
    settles times that can be read in two ways. Without it they are refused, unless `guesses`."""
    if sheet.is_numeric(column):
        counts = _unwrapped(sheet.numbers(column), _WRAPS)
        unit = unit or _unit_of(counts, rate, f"{sheet.path}: '{sheet.header[column]}'")
        return _spread((counts - counts[0]) * unit)
    if not is_moment(sheet.rows[0, column]) and sheet.has_units(column):
        amounts, name = sheet.quantities(column)
        return _spread((np.array(amounts) - amounts[0]) * UNITS[name][1])
    readings = _readings(sheet, column)
    breaks = {name: breaks_in(times).sum() for name, times in readings.items()}
    best = {
        name: _spread(readings[name]) for name in breaks if breaks[name] == min(breaks.values())
    }
    steps = {name: usual_step(times) or 1.0 for name, times in best.items()}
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


def _spread(times: Times) -> Times:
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


def _unit_of(times: Times, rate: float | None, where: str) -> float:
    """A clock's unit in seconds: by the epoch, by the given rate, or to give 1 to 1,000 Hz."""
    jumps = np.diff(times)[np.diff(times) > 0]
    if not jumps.size:
        return 1.0
    step = float(np.median(jumps)) * len(jumps) / (len(times) - 1)
    for unit, longest in _LONGEST_STEP.items():
        if _EPOCH_S[0] < times[0] * unit < _EPOCH_S[1] and step * unit < longest:
            return unit
    as_days = (usual_step(times) or 0) * len(jumps) / (len(times) - 1) * DAY
    is_day_number = any(low < times[0] < high for low, high in _DAY_NUMBERS)
    is_round = np.isclose(as_days, _ROUND_STEPS, rtol=2e-3, atol=0).any()
    is_days = is_round or (is_day_number and as_days < 1)  # or else 1,440 Hz, 86 kHz or the like
    is_minutes = np.isclose(as_days, MINUTE * _ROUND_STEPS, rtol=2e-3, atol=0).any()
    if rate:
        units = [*_SHORT_UNITS, *[DAY] * bool(is_days or is_day_number)]
        nearest = min(units, key=lambda unit: abs(np.log(step * unit * rate)))
        return 1 / rate if step == 1 else nearest
    if is_days:
        return DAY
    for unit in (1.0, 1e-3):
        is_slow_log = step * unit < 1000 or round(step * unit) in (HOUR / 2, HOUR, DAY)
        if _RECENT_S[0] < times[0] * unit < _RECENT_S[1] and is_slow_log:
            return unit
    require(
        step not in (1, 1000) and not (is_day_number and is_minutes),
        f"{where} rises by {step:g} a row, which does not tell its unit. Set --data.rate to the "
        "samples a second, or name the unit, as in time_ms or time_days.",
    )
    return next((unit for unit in _SHORT_UNITS if step * unit < 1), 1e-9)


def _readings(sheet: Sheet, column: int) -> Mapping[str, Times]:
    """The seconds that a column of text stands for, under each way to read it."""
    import pandas as pd

    cells = sheet.texts(column)
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-?\d\d-?\d\d", cells[0]):
            moments = pd.to_datetime(cells, format="ISO8601", utc=True, cache=False).as_unit("us")
            if not moments.hasnans:
                return {"ISO 8601": (moments.asi8 - moments.asi8[0]) / 1e6}
    parts = _FIELDS.split("\n".join([*cells, ""]))
    if len(parts) != 6 * len(cells) + 1:  # dates alone, or times without colons
        return _dated(sheet, column, cells, np.zeros(len(cells)))
    before, *numbers, fraction, after = (parts[place:-1:6] for place in range(6))
    first, second, third = (_converted(own, lambda text: float(text or 0)) for own in numbers)
    # After a third colon, as in `10:00:00:20`, digits count milliseconds and may lack their zeros.
    digits = max(map(len, fraction)) if cells[0].count(":") - after[0].count(":") == 3 else 0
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

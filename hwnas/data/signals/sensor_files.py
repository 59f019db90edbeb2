"""A logger's CSV file, as evenly spaced stretches of samples."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
from dateutil import parser as dates
from numpy.typing import NDArray

from hwnas.data.dataset import words_of
from hwnas.data.signals.sound_files import resampled
from hwnas.support.errors import require
from hwnas.support.sheets import MISSING, Sheet, read_log

GAP_STEPS = 5  # a pause of more usual steps ends a stretch
FILTERED_FROM = 1.5  # times the wanted rate. Faster samples would alias
_UNITS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec milli millis millisecond milliseconds",
    1e-6: "us usec micros microsecond microseconds",
    1e-9: "ns nanos nanosecond nanoseconds",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_TIME = {"t", "ts", "time", "times", "timestamp", "timestamps", "datetime", "date", "elapsed"}
_TIME_ALSO = {*_UNIT_OF, "stamp", "in", "unix", "epoch", "utc", "since", "start", "relative"}
_OF_LABELS = "(label|class|activity|gesture|target|category)s?"
_LABEL = re.compile(f"{_OF_LABELS}( name)?")
_NO_SENSOR = re.compile(
    r"(index|idx|row|id|n|no|nr|count(er)?|sample|seq(uence)?|user|subject|person|participant|trial"
    rf"|session|recording|packet|device|unnamed|{_OF_LABELS})"
    r"( (index|idx|no|nr|num(ber)?|count(er)?|code|name))?|.* id"
)
_EPOCH_S = 3e8, 4e9  # from 1979 to 2096
# By its unit, the longest step in seconds that a clock of the epoch is believed to have. A count of
# nanoseconds since start-up looks like a slow one.
_LONGEST_STEP = {1.0: 1, 1e-3: 600, 1e-6: 1, 1e-9: np.inf}
RISING_SHARE = 0.9  # of the steps of a clock with no title


@dataclass(frozen=True)
class Log:
    """`times` are in seconds. `rows` says where each sample was among the file's."""

    channels: Sequence[str]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64] | None = None
    labels: Sequence[str] | None = None
    ignored: Sequence[str] = ()

    @cached_property
    def rate(self) -> float | None:
        if self.times is None or not (steps := np.diff(self.times)[np.diff(self.times) > 0]).size:
            return None
        # The mean, since a clock in whole milliseconds rounds each step.
        return float(1 / steps[steps <= GAP_STEPS * np.median(steps)].mean())

    def with_channels(self, wanted: Sequence[str], file: str) -> "Log":
        places = _places(wanted, self.channels, file)
        return replace(self, channels=wanted, values=self.values[:, places])

    def breaks(self, rate: float) -> NDArray[np.bool_]:
        """Whether a gap or a step back in time follows each row but the last."""
        steps = np.diff(self._times(rate))
        return np.asarray((steps > GAP_STEPS / (self.rate or rate)) | (steps < 0))

    def _times(self, rate: float) -> NDArray[np.float64]:
        return self.rows / rate if self.rate is None or self.times is None else self.times

    def stretches(self, rate: float) -> Iterator[tuple[str | None, int, NDArray[np.float32]]]:
        """Each one's label, where it starts in samples, and those. None spans a gap, a step back
        in time or a change of label."""
        own_rate, times, breaks = self.rate or rate, self._times(rate), self.breaks(rate)
        if self.labels is not None:
            labels = np.char.lower(np.array(self.labels))
            breaks |= labels[1:] != labels[:-1]
        place = 0
        for rows in np.split(np.arange(len(times)), np.flatnonzero(breaks) + 1):
            samples = _evenly(times[rows], self.values[rows], own_rate, rate)
            place = max(place, round((times[rows[0]] - times[0]) * rate))
            yield self.labels[rows[0]] if self.labels else None, place, samples
            place += len(samples)


def channel_key(name: str) -> str:
    """The same for `acc_x`, `AccX` and `acc x`."""
    return re.sub(r"[\s_]", "", normalize("NFKC", name).casefold())


def _places(wanted: Sequence[str], names: Sequence[str], file: str) -> list[int]:
    own = [*map(channel_key, names)]
    missing = [name for name in wanted if channel_key(name) not in own]
    require(
        not missing,
        f"{file} lacks the column{'s' * (len(missing) > 1)} {', '.join(missing)}. It has: "
        f"{', '.join(names)}.",
    )
    twins = [name for name in wanted if own.count(channel_key(name)) > 1]
    require(not twins, f"{file} has several columns that are called {' or '.join(twins)}.")
    return [own.index(channel_key(name)) for name in wanted]


def _evenly(
    times: NDArray[np.float64], values: NDArray[np.float64], own_rate: float, rate: float
) -> NDArray[np.float32]:
    step = 1 / (own_rate if own_rate > FILTERED_FROM * rate else rate)
    grid = np.arange(1 + int((times[-1] - times[0]) / step + 0.01)) * step
    even = np.stack([np.interp(grid, times - times[0], column) for column in values.T], axis=1)
    if own_rate > FILTERED_FROM * rate and len(even) > 1:
        even = resampled(even, own_rate, rate, padtype="edge")
    return even.astype(np.float32)


def read_recording(path: Path, rate: float | None, columns: Sequence[str] | None = None) -> Log:
    """Rows that lack a sensor's value are left out. `rate` settles the unit of bare times."""
    sheet = read_log(path)
    names = [" ".join(words_of(title.replace("\u00b5", "u"))) for title in sheet.header]
    clocks = _named_clocks(sheet, names) or _bare_clock(sheet)
    label = next((i for i, name in enumerate(names) if _LABEL.fullmatch(name)), None)
    if columns:
        sensors = _places(columns, sheet.header, str(path))
    else:
        others = [i for i, name in enumerate(names) if not _NO_SENSOR.fullmatch(name)]
        sensors = [i for i in others if i not in (*clocks, label) and sheet.is_numeric(i)]
    require(sensors, f"{path} has no column of numbers from a sensor: {', '.join(sheet.header)}.")
    clocks = [i for i in clocks if i not in sensors]
    clock = next((i for i in clocks if sheet.is_numeric(i)), clocks[-1] if clocks else None)
    needed = sensors if clock is None else [*sensors, clock]
    blanks = (i for i in needed if any(cell.lower() in MISSING for cell in _short(sheet, i)))
    is_whole = np.ones(len(sheet.rows), bool)
    for column in blanks:
        is_whole &= [row[column].lower() not in MISSING for row in sheet.rows]
    require(is_whole.any(), f"{path} has no row with a value in each column.")
    sheet = sheet.only(rows := np.flatnonzero(is_whole).tolist())
    values = np.array([sheet.numbers(column) for column in sensors]).T
    require(abs(values).max() < 1e30, f"{path} holds values past the limit of 1e30.")
    return Log(
        [sheet.header[i] for i in sensors], values, np.array(rows),
        None if clock is None else _seconds(sheet, clock, names[clock].split(), rate),
        None if label is None else [normalize("NFKC", row[label]) for row in sheet.rows],
        [title for i, title in enumerate(sheet.header) if i not in (*sensors, clock, label)],
    )  # fmt: skip


def _short(sheet: Sheet, column: int) -> set[str]:
    return {row[column] for row in sheet.rows if len(row[column]) < 5}


def _named_clocks(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """`T1`, or `T` beside a time, is more likely a temperature."""
    clocks = [i for i, name in enumerate(names) if _is_time(name.split())]
    unnumbered = [i for i in clocks if not re.search(r"\d", sheet.header[i])]
    return [i for i in clocks if names[i] != "t"] or unnumbered


def _is_time(words: Sequence[str]) -> bool:
    """Not `s` or `us` alone, which could be anything."""
    is_named = bool(_TIME & {*words}) or any(
        w in _UNIT_OF and w != "s" and w != "us" for w in words
    )
    return is_named and {*words} <= _TIME | _TIME_ALSO


def _bare_clock(sheet: Sheet) -> list[int]:
    """Without a header, a first column that nearly always rises."""
    if sheet.header[0] != "column 1" or len(sheet.header) < 2 or len(sheet.rows) < 10:
        return []
    if not sheet.is_numeric(0):
        return [0] if ":" in sheet.rows[0][0] else []
    return [0] if np.mean(np.diff(sheet.filled(0).numbers(0)) > 0) >= RISING_SHARE else []


def _seconds(
    sheet: Sheet, column: int, words: Sequence[str], rate: float | None
) -> NDArray[np.float64]:
    if sheet.is_numeric(column):
        times = np.array(sheet.numbers(column))
        unit = next((_UNIT_OF[word] for word in words if word in _UNIT_OF), None)
        times = (times - times[0]) * (unit or _unit_of(times, rate, sheet, column))
    else:
        times = _clock_times(sheet, column)
    # Samples that arrived in a batch share a time, and were taken evenly up to the next.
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


def _unit_of(times: NDArray[np.float64], rate: float | None, sheet: Sheet, column: int) -> float:
    """In seconds: by the epoch, by the given rate, or as makes it 1 to 1,000 samples a second."""
    jumps = np.diff(times)[np.diff(times) > 0]
    if not jumps.size:
        return 1.0
    step = float(np.median(jumps)) * len(jumps) / (len(times) - 1)
    for unit, longest in _LONGEST_STEP.items():
        if _EPOCH_S[0] < times[0] * unit < _EPOCH_S[1] and step * unit < longest:
            return unit
    if rate:
        nearest = min(_UNITS, key=lambda unit: abs(np.log(step * unit * rate)))
        return 1 / rate if step == 1 else nearest
    require(
        step not in (1, 1000),
        f"{sheet.path}: '{sheet.header[column]}' rises by {step:g} a row, which does not tell its "
        "unit. Set --data.rate to the samples a second, or name the unit, as in time_ms.",
    )
    return next((unit for unit in _UNITS if step * unit < 1), 1e-9)


def _clock_times(sheet: Sheet, column: int) -> NDArray[np.float64]:
    moments = {}
    for row, cell in enumerate(cells := sheet.texts(column)):
        try:
            if cell not in moments:
                moments[cell] = dates.parse(cell).replace(tzinfo=None)
        except (ValueError, OverflowError) as error:
            raise sheet.error(row, column, f"holds '{cell}', which is no time") from error
    return np.array([(moments[cell] - moments[cells[0]]).total_seconds() for cell in cells])

"""A logger's CSV file, as evenly spaced stretches of samples."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hwnas.data.layouts.folders import suffix_of
from hwnas.data.sensors import columns as column_roles
from hwnas.data.sensors.clocks import Times, breaks_in, is_moment, seconds_in, unit_named
from hwnas.data.sensors.columns import Role, Roles, changes_in, channel_key
from hwnas.data.sensors.log_sheets import LogSheet, has_value, read_log
from hwnas.data.signals.payloads import PAYLOADS, read_payload
from hwnas.data.signals.samples import GAP_STEPS, resampled, usual_step
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import Cells, Sheet, in_one_spelling

FILTERED_FROM = 1.5  # times the wanted rate. Faster samples would alias


@dataclass(frozen=True)
class Log:
    """`times` are in seconds. `rows` says where each sample was among the file's. `takes` numbers
    each one's take, and `facts` has the cells of columns such as a subject's. `roles` are those of
    the columns that only their values tell apart."""

    channels: Sequence[str]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64] | None = None
    labels: Sequence[str] | None = None
    ignored: Sequence[str] = ()
    takes: NDArray[np.int64] | None = None
    facts: Mapping[str, Cells] = field(default_factory=dict)
    roles: Roles = field(default_factory=dict)

    @cached_property
    def rate(self) -> float | None:
        step = None if self.times is None else usual_step(self.times)
        return 1 / step if step else None

    def with_channels(self, wanted: Sequence[str], file: str) -> "Log":
        places = _places(wanted, self.channels, file)
        return replace(self, channels=wanted, values=self.values[:, places])

    def breaks(self, rate: float) -> NDArray[np.bool_]:
        """Whether a gap or a step back in time follows each row but the last."""
        steps = np.diff(self._times(rate))
        return np.asarray((steps > GAP_STEPS / (self.rate or rate)) | (steps < 0))

    def _times(self, rate: float) -> NDArray[np.float64]:
        return self.rows / rate if self.rate is None or self.times is None else self.times

    def starts(self, rate: float) -> NDArray[np.intp]:
        """The first row of each stretch. None spans a gap, a step back in time, or a change of
        label, take or fact."""
        breaks = self.breaks(rate)
        labels = None if self.labels is None else np.char.lower(np.array(self.labels))
        for steady in (labels, self.takes, *self.facts.values()):
            if steady is not None:
                breaks |= changes_in(steady)
        return np.flatnonzero(np.r_[True, breaks])

    def stretches(self, rate: float) -> Iterator[tuple[str | None, int, NDArray[np.float32]]]:
        """Each one's label, where it starts in samples, and those."""
        own_rate, times, place = self.rate or rate, self._times(rate), 0
        for rows in np.split(np.arange(len(times)), self.starts(rate)[1:]):
            samples = _evenly(times[rows], self.values[rows], own_rate, rate)
            place = max(place, round((times[rows[0]] - times[0]) * rate))
            yield self.labels[rows[0]] if self.labels else None, place, samples
            place += len(samples)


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


def read_recording(
    file: str | Path,
    rate: float | None,
    columns: Sequence[str] | None = None,
    roles: Roles | None = None,
    as_in_0_5: bool = False,
) -> Log:
    """Rows that lack a sensor's value are left out. `rate` settles the unit of bare times, and
    `roles` overrule what this file's values suggest. Release 0.5 went by titles alone and
    saw no takes. A JSON or CBOR file needs none of these."""
    path = Path(file)
    if suffix_of(path.name) in PAYLOADS:
        return Log(**read_payload(str(path))._asdict())
    reading = _Reading(log := read_log(path), rate, as_in_0_5)
    sheet, titles = log.sheet, log.sheet.header
    sensors, clock, label, others, found = reading.columns(columns, roles or {})
    is_whole = np.all([reading.has_value(i) for i in (*sensors, clock) if i is not None], axis=0)
    require(is_whole.any(), f"{path} has no row with a value in each column.")
    values = np.array([reading.numbers(column, is_whole) for column in sensors]).T
    require(abs(values).max() < 1e30, f"{path} holds values past the limit of 1e30.")
    rows = np.flatnonzero(is_whole)
    times = None if clock is None else reading.seconds(clock, is_whole)
    ends = log.take_ends(rows, None if times is None else breaks_in(times))
    steady = {titles[i]: column_roles.as_fact(titles[i], sheet.rows[rows, i]) for i in others}
    facts = {title: cells for title, cells in steady.items() if cells is not None}
    unread = (title for i, title in enumerate(titles) if i not in (*sensors, clock, label))
    return Log(
        channels=[titles[i] for i in sensors],
        values=values,
        rows=rows,
        times=times,
        labels=None if label is None else _labels(sheet.rows[rows, label]),
        ignored=[title for title in unread if title not in facts],
        takes=np.cumsum(np.r_[0, ends]) if ends.any() and not as_in_0_5 else None,
        facts=facts,
        roles={channel_key(titles[i]): role for i, role in found.items()},
    )


def _labels(cells: Cells) -> list[str]:
    return [normalize("NFKC", cell) for cell in in_one_spelling(cells.tolist())]


class _Columns(NamedTuple):
    """Places in the header. `others` may hold facts."""

    sensors: list[int]
    clock: int | None
    label: int | None
    others: list[int]
    roles: dict[int, Role]


class _Reading:
    """Sorts the columns of one file, and converts each of them once."""

    def __init__(self, log: LogSheet, rate: float | None, as_in_0_5: bool) -> None:
        self._log, self._sheet, self._rate, self._as_in_0_5 = log, log.sheet, rate, as_in_0_5
        self._numbers: dict[int, Times | None] = {}
        self._filled: dict[int, NDArray[np.bool_]] = {}
        self._seconds: dict[tuple[int, bytes], Times] = {}

    def columns(self, wanted: Sequence[str] | None, given: Roles) -> _Columns:
        """Says what each column is. `wanted` names the sensors, and `given` has settled roles."""
        sheet, titles = self._sheet, self._sheet.header
        named = _places(wanted, titles, str(sheet.path)) if wanted else []
        label = column_roles.label_column(sheet)
        clocks = [
            i for i in column_roles.plain_clocks(self._log, self._as_in_0_5) if i not in named
        ]
        clock = column_roles.finest(sheet, clocks)
        free = [i for i in range(len(titles)) if i not in (*named, *clocks, label)]
        possible = [i for i in free if column_roles.may_be_sensor(titles[i])]
        numeric = [i for i in possible if sheet.is_numeric(i)]
        if self._as_in_0_5:
            roles, free = dict.fromkeys(numeric, Role.SENSOR), []
        else:
            roles = self._roles(numeric, clock, named or numeric, given)

        def having(*kinds: Role) -> list[int]:
            return [i for i in numeric if roles[i] in kinds]

        # A file of flat lines alone is a recording of rest.
        sensors = named or having(Role.SENSOR, Role.ZERO) or having(Role.FACT)
        if not named:
            for column in sorted({*free} & {*possible} - {*numeric}):
                column_roles.require_no_hidden_sensor(sheet, column)
        listed = ", ".join(titles)
        require(sensors, f"{sheet.path} has no column of numbers from a sensor: {listed}.")
        if clock is None:
            clock = next(iter([*having(Role.CLOCK), *clocks]), None)
        others = [i for i in free if i not in sensors and roles.get(i) in (None, Role.FACT)]
        return _Columns(sensors, clock, label, others, roles)

    def _every_number(self, column: int) -> Times | None:
        """A column's numbers, if it has one in every row."""
        if column not in self._numbers:
            self._numbers[column] = None
            with suppress(HwnasError):
                if is_number(self._sheet.rows[0, column]):
                    self._numbers[column] = self._sheet.numbers(column)
        return self._numbers[column]

    def has_value(self, column: int) -> NDArray[np.bool_]:
        if column not in self._filled:
            cells, is_full = self._sheet.rows[:, column], self._every_number(column) is not None
            self._filled[column] = np.ones(len(cells), bool) if is_full else has_value(cells)
        return self._filled[column]

    def numbers(self, column: int, kept: NDArray[np.bool_]) -> Times:
        every = self._every_number(column)
        return self._sheet.only(kept).numbers(column) if every is None else every[kept]

    def seconds(self, column: int, kept: NDArray[np.bool_]) -> Times:
        if (key := (column, kept.tobytes())) not in self._seconds:
            unit = unit_named(self._sheet.header[column]) or unit_named(self._log.units[column])
            sheet = self._sheet.only(kept)
            # Beside a date, `10:05` is hours and minutes, which is the first guess.
            beside = np.delete(sheet.rows[0], column)
            guesses = self._as_in_0_5 or any(is_moment(cell) and ":" not in cell for cell in beside)
            self._seconds[key] = seconds_in(sheet, column, unit, self._rate, guesses)
        return self._seconds[key]

    def _roles(
        self, columns: Sequence[int], clock: int | None, sensors: Sequence[int], given: Roles
    ) -> dict[int, Role]:
        """The role of each of these columns of numbers. `sensors` are those that may be read."""
        step = 1 / self._rate if self._rate else None
        if clock is not None and columns:
            has_sample = np.any([self.has_value(column) for column in sensors], axis=0)
            if (kept := has_sample & self.has_value(clock)).any():
                step = usual_step(self.seconds(clock, kept))
        found = {}
        for column in columns:
            title = self._sheet.header[column]
            values = _finite(self._sheet, column, self._every_number(column))
            own = column_roles.role_of(title, values, column == 0, step, clock is not None)
            found[column] = given.get(channel_key(title), own)
        return found


def _finite(sheet: Sheet, column: int, every: Times | None) -> Times:
    """A column's numbers without its bad cells, which matter only if it turns out to be read."""
    if every is not None:
        return every
    with suppress(HwnasError):
        return sheet.only(np.array([*map(is_number, sheet.rows[:, column])])).numbers(column)
    return np.zeros(1)

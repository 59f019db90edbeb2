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
from hwnas.data.sensors.clocks import Times, breaks_in, joined, seconds_in, spread, unit_named
from hwnas.data.sensors.columns import Role, Roles, changes_in, channel_key
from hwnas.data.sensors.log_sheets import EmptyError, LogSheet, has_value, read_log
from hwnas.data.signals.payloads import PAYLOADS, read_payload
from hwnas.data.signals.samples import GAP_STEPS, resampled, usual_step
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.quantities import quantities
from hwnas.support.sheets import Cells, Sheet, in_one_spelling

FILTERED_FROM = 1.5  # times the wanted rate. Faster samples would alias
SLOW_SHARE = 0.25  # of its values that an empty cell follows, in the column of a slower sensor


@dataclass(frozen=True)
class Log:
    """`times` are in seconds. `rows` says where each sample was among the file's. `takes` numbers
    each one's take, and `facts` has the cells of columns such as a subject's. `roles` are those of
    the columns that only their values tell apart. `targets` are the rows' values in `unit`, from a
    column that is no sensor's, with NaN where they are unknown."""

    channels: Sequence[str]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64] | None = None
    labels: Sequence[str] | None = None
    ignored: Sequence[str] = ()
    takes: NDArray[np.int64] | None = None
    facts: Mapping[str, Cells] = field(default_factory=dict)
    roles: Roles = field(default_factory=dict)
    targets: NDArray[np.float64] | None = None
    unit: str = ""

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

    def targets_from(self, row: int, count: int, rate: float) -> NDArray[np.float64] | None:
        """The nearest row's target for each of the samples of the stretch that begins there."""
        if self.targets is None:
            return None
        most = 2 + int(2 * count * (self.rate or rate) / rate)
        times = self._times(rate)[row : row + most]
        ends = np.flatnonzero(np.diff(times) < 0)
        times = times[: ends[0] + 1] if ends.size else times
        places = np.interp(times[0] + np.arange(count) / rate, times, np.arange(len(times)))
        return self.targets[row + places.round().astype(np.intp), None]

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
    value: str | None = None,
    has_faults: bool = False,
    reads_targets: bool = True,
) -> Log:
    """Rows that lack a sensor's value are left out, unless it is a slower one. `rate` settles the
    unit of bare times, and `roles` overrule what this file's values suggest. Release 0.5 went by
    titles alone and saw no takes. A JSON or CBOR file needs none of these. `value` is the title of
    a column of targets, or empty for a usual one. Unless it `reads_targets`, that is only set
    aside. With `has_faults`, a column such as `anomaly` holds the labels."""
    path = Path(file)
    if suffix_of(path.name) in PAYLOADS:
        return Log(**read_payload(str(path))._asdict())
    reading = _Reading(log := read_log(path), rate, as_in_0_5, has_faults)
    sheet, titles = log.sheet, log.sheet.header
    target = None if value is None else column_roles.value_column(sheet, value, columns or ())
    try:
        sensors, clocks, label, others, found = reading.columns(columns, roles or {}, target)
    except EmptyError:  # a lone sensor is often called `value`
        if value or target is None:
            raise
        return read_recording(file, rate, columns, roles, as_in_0_5)
    values, is_whole = reading.samples(sensors, clocks[:1], are_named=bool(columns))
    require(abs(values).max() < 1e30, f"{path} holds values past the limit of 1e30.")
    rows, kept = np.flatnonzero(is_whole), sheet.only(is_whole)
    for column in () if as_in_0_5 else (*others, *sensors):
        column_roles.require_one_signal(kept, column, values)
    times = reading.times(clocks, is_whole) if clocks else None
    ends = log.take_ends(rows, None if times is None else breaks_in(times))
    steady = {titles[i]: column_roles.as_fact(titles[i], kept.rows[:, i]) for i in others}
    facts = {title: cells for title, cells in steady.items() if cells is not None}
    read = *sensors, *clocks[:1], label, target
    unread = (title for i, title in enumerate(titles) if i not in read)
    targets, unit = (
        (None, "") if target is None or not reads_targets else _targets(sheet, target, rows)
    )
    return Log(
        channels=[titles[i] for i in sensors],
        values=values,
        rows=rows,
        times=times,
        labels=None if label is None or value is not None else _labels(kept.rows[:, label]),
        ignored=[title for title in unread if title not in facts],
        takes=np.cumsum(np.r_[0, ends]) if ends.any() and not as_in_0_5 else None,
        facts=facts,
        roles={channel_key(titles[i]): role for i, role in found.items()},
        targets=targets,
        unit=unit or ("" if target is None else log.units[target].strip("()[]")),
    )


def _targets(sheet: Sheet, column: int, rows: NDArray[np.intp]) -> tuple[Times, str]:
    """The value at each of these rows, and the unit. A reference that is written only every few
    rows gives each row the nearest."""
    values, unit = quantities(sheet, column)
    known = np.flatnonzero(~np.isnan(values))
    nearest = known[np.interp(rows, known, np.arange(len(known))).round().astype(np.intp)]
    reach = GAP_STEPS * np.median(np.diff(known)) if len(known) > 1 else np.inf
    return np.where(abs(nearest - rows) <= reach, values[nearest], np.nan), unit


def _labels(cells: Cells) -> list[str]:
    return [normalize("NFKC", cell) for cell in in_one_spelling(cells.tolist())]


class _Columns(NamedTuple):
    """Places in the header. The first of `clocks` is the one to read, and the rest may hold parts
    of the time. `others` may hold facts."""

    sensors: list[int]
    clocks: list[int]
    label: int | None
    others: list[int]
    roles: dict[int, Role]


class _Reading:
    """Sorts the columns of one file, and converts each of them once."""

    def __init__(
        self, log: LogSheet, rate: float | None, as_in_0_5: bool, has_faults: bool
    ) -> None:
        self._has_faults = has_faults
        self._log, self._sheet, self._rate, self._as_in_0_5 = log, log.sheet, rate, as_in_0_5
        self._numbers: dict[int, Times | None] = {}
        self._filled: dict[int, NDArray[np.bool_]] = {}
        self._seconds: dict[tuple[int, bytes], Times] = {}

    def columns(self, wanted: Sequence[str] | None, given: Roles, target: int | None) -> _Columns:
        """Says what each column is. `wanted` names the sensors, and `given` has settled roles."""
        sheet, titles = self._sheet, self._sheet.header
        named = _places(wanted, titles, str(sheet.path)) if wanted else []
        marks = column_roles.fault_columns(sheet) if self._has_faults else []
        label = next((i for i in marks if i not in named), column_roles.label_column(sheet))
        changes = [i for i, one in enumerate(titles) if marks and channel_key(one) == "changepoint"]
        taken = *named, target, *marks, *changes
        clocks = [
            i for i in column_roles.plain_clocks(self._log, self._as_in_0_5) if i not in taken
        ]
        clock = column_roles.finest(sheet, clocks)
        free = [i for i in range(len(titles)) if i not in (*taken, *clocks, label)]
        possible = [i for i in free if column_roles.may_be_sensor(titles[i])]
        numeric = [i for i in (possible if self._as_in_0_5 else free) if sheet.is_numeric(i)]
        if self._as_in_0_5:
            roles, free = dict.fromkeys(numeric, Role.SENSOR), []
        else:
            roles = self._roles(numeric, clock, named or numeric, given)

        def having(*kinds: Role) -> list[int]:
            return [i for i in numeric if roles[i] in kinds]

        # A file of flat lines alone is a recording of rest.
        sensors = (
            named
            or having(Role.SENSOR, Role.ZERO)
            or [i for i in having(Role.FACT) if i in possible]
        )
        if not named:
            for column in sorted({*free} & {*possible} - {*numeric}):
                column_roles.require_no_hidden_sensor(sheet, column)
        if not sensors:
            raise EmptyError(f"no column of numbers from a sensor: {', '.join(titles)}")
        clocks = [*having(Role.CLOCK), *clocks] if clock is None else [clock, *clocks]
        parts = [i for i in having(Role.CLOCK, Role.COUNTER) if clocks and self._unit(i)]
        others = [i for i in free if i not in sensors and roles.get(i) in (None, Role.FACT)]
        return _Columns(sensors, [*dict.fromkeys([*clocks, *parts])], label, others, roles)

    def samples(
        self, sensors: Sequence[int], clock: Sequence[int], are_named: bool
    ) -> tuple[Times, NDArray[np.bool_]]:
        """The sensors' values, and which rows they are of. The fastest sensor sets the rows, and
        a slower one keeps its last value."""
        sheet, filled = self._sheet, {column: self.has_value(column) for column in sensors}
        # Of sensors that take turns, the last one's row completes a sample.
        fastest = max(sensors, key=lambda i: (filled[i].sum(), filled[i].argmax()))
        held = {
            i: last
            for i in sensors
            if i != fastest and not self._as_in_0_5 and (last := _held(filled[i])) is not None
        }
        known = {i: held[i] >= 0 if i in held else filled[i] for i in sensors}
        kept = np.all([*known.values(), *map(self.has_value, clock)], axis=0)
        require(kept.any(), f"{sheet.path} has no row with a value in each column.")
        scarcest = min(sensors, key=lambda i: known[i].sum())
        require(
            are_named or self._as_in_0_5 or 2 * known[scarcest].sum() >= filled[fastest].sum(),
            f"{sheet.path}: '{sheet.header[scarcest]}' has no value in most rows. Name the columns "
            "to read in data.columns. Rows that lack one of those are left out.",
        )
        values = [
            self.numbers(i, filled[i])[held[i][kept]] if i in held else self.numbers(i, kept)
            for i in sensors
        ]
        return np.array(values).T, kept

    def times(self, clocks: Sequence[int], kept: NDArray[np.bool_]) -> Times:
        """The seconds of these rows."""
        times = self.seconds(clocks[0], kept)
        if self._as_in_0_5:
            return spread(times)
        if len(clocks) > 1 and (whole := self._joined(clocks, kept)) is not None:
            times = whole
        steps = np.diff(times)
        require(
            np.sum(steps < 0) < max(column_roles.LEAST_ROWS, np.sum(steps > 0) / 2),
            f"{self._sheet.path}: '{self._sheet.header[clocks[0]]}' does not rise from row to row. "
            "Sort the rows with the oldest first. If it is no clock, remove it or name it in "
            "data.columns, and set data.rate.",
        )
        return spread(times)

    def _joined(self, clocks: Sequence[int], kept: NDArray[np.bool_]) -> Times | None:
        """The time from all these columns, if the finest is only a part of it."""
        finest, *coarser = sorted(clocks, key=lambda i: -changes_in(self._sheet.rows[:, i]).sum())
        if not (unit := self._unit(finest)) or (every := self._every_number(finest)) is None:
            return None
        parts = [every[kept] * unit]
        if np.ptp(parts[0]) > max(1, 60 * unit):
            return None
        for column in coarser:
            with suppress(HwnasError):  # it is needed only if it is a time
                parts.append(self.seconds(column, kept))
        return joined(parts)

    def _unit(self, column: int) -> float | None:
        return unit_named(self._sheet.header[column]) or unit_named(self._log.units[column])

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
            sheet, unit = self._sheet.only(kept), self._unit(column)
            self._seconds[key] = seconds_in(sheet, column, unit, self._rate, self._as_in_0_5)
        return self._seconds[key]

    def _roles(
        self, columns: Sequence[int], clock: int | None, sensors: Sequence[int], given: Roles
    ) -> dict[int, Role]:
        """The role of each of these columns of numbers. `sensors` are those that may be read."""
        step = 1 / self._rate if self._rate else None
        if clock is not None and columns:
            has_sample = np.any([self.has_value(column) for column in sensors], axis=0)
            if (kept := has_sample & self.has_value(clock)).any():
                step = usual_step(spread(self.seconds(clock, kept)))
        found = {}
        for column in columns:
            title = self._sheet.header[column]
            if (values := self._every_number(column)) is None:
                values = column_roles.finite_numbers(self._sheet, column)
            own = column_roles.role_of(title, values, column == 0, step, clock is not None)
            found[column] = given.get(channel_key(title), own)
        return found


def _held(filled: NDArray[np.bool_]) -> NDArray[np.intp] | None:
    """For a column that is written only every few rows, which of its values holds in each row, or
    -1 where that is stale. It is None for a column that only lacks some values."""
    places = np.flatnonzero(filled)
    gaps = np.diff(places) if len(places) > 1 else np.array([len(filled)])
    if not places.size or np.mean(gaps > 1) < SLOW_SHARE:
        return None
    last = np.maximum(np.cumsum(filled) - 1, 0)
    is_fresh = abs(np.arange(len(filled)) - places[last]) <= GAP_STEPS * np.median(gaps)
    return np.where(is_fresh, last, -1)

"""What each column of a logger's file is: a sensor, a clock, a label, or a fact such as a subject.

A title decides where it can. Otherwise the values do, and a folder's files then settle it together.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.names import words_of
from hwnas.data.layouts.normal_names import is_plainly_normal, speaks_of_faults
from hwnas.data.sensors.clocks import Times, is_moment, is_time_title, names_time
from hwnas.data.sensors.log_sheets import MISSING, SHORTEST_TAKE, LogSheet
from hwnas.data.signals.samples import usual_step
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.quantities import VALUE, holds_quantities, names_values
from hwnas.support.sheets import Cells, Sheet, in_one_spelling

NEARLY_ALL = 0.9
MOST_MARKS = 24  # different cells. A column such as `angle_of_attack` has more
LEAST_ROWS = 10  # that show a clock by its values
MOST_INTERLEAVED = 8  # sensors whose rows take turns
_OF_LABELS = "(label|class|activity|gesture|target|category)s?"
_LABEL = re.compile(f"{_OF_LABELS}( name)?")
_ABOUT_LABELS = re.compile(rf"{_OF_LABELS}\b")
_LIKE_LABELS = re.compile(f"{_OF_LABELS}|act(ion)?|state|mode|motion|movement|exercise|annotation")
_FAULTS = re.compile(
    r"(is |has )?(anomal(y|ous)|abnormal|faulty?|failure|attack|outlier)( (label|flag|type))?"
)
_NUMBERED = r"( (index|idx|no|nr|num(ber)?|count(er)?|code|name))?"
_NO_SENSOR = re.compile(
    r"(index|idx|row|id|n|no|nr|count(er)?|sample|seq(uence)?|user|subject|person|participant|trial"
    rf"|session|recording|packet|device|unnamed|{_OF_LABELS}){_NUMBERED}|.* id"
)
_AMOUNT = re.compile("n|count|sample")
_OF_DEVICES = re.compile(r"(?i)(sensor|node|device|imu|type|tag|source|channel|axis)\D*$")
_BOOKKEEPING = re.compile(
    rf"(packet|frame|block|batch|chunk){_NUMBERED}|packet id|year|month|day|hour|minute"
)
_MEASURED = re.compile(
    r"[agmr]?[xyz]|(acc|gyr|mag|press|humid|volt|batt|baro|dist|alti|therm)[a-z]*|temp(erature)?"
    r"|adc|alt|pos(ition)?|angle|speed|level|weight|force|load|current|power|energy|light|lux|rpm"
    r"|co|gas|flow|steps|encoder|odometer|heart|hr|bpm|rssi|ch(annel)?"
)
_OF_TIME = re.compile(r".*time.*|clock|ts?")
_PACE = re.compile(r"hz|rate|freq(uency)?|fps|odr|dt|delta|interval|period")
_TICKS = re.compile(r"ticks?|cycles?|counts?|counter|cnt")
_DECORATED = re.compile(r".*\d[.,]\d+\D*|.*(: |> ?|=)-?\d+|\(\d+\)|\d+( ?[^\dA-F]{1,4})?")


class Role(Enum):
    SENSOR = auto()
    ZERO = auto()
    """All zeros: a sensor at rest, unless other files show it to be a fact."""
    CLOCK = auto()
    COUNTER = auto()
    """It follows the clock, or counts rows, and is not read."""
    FACT = auto()
    """It is constant over stretches, as a subject is."""


Roles = Mapping[str, Role]
"""The role of each column, by its title's `channel_key`."""


def channel_key(name: str) -> str:
    """The same for `acc_x`, `AccX` and `acc x`."""
    return re.sub(r"[\s_]", "", normalize("NFKC", name).casefold())


def _name(title: str) -> str:
    return " ".join(words_of(title))


def _has_word(pattern: re.Pattern[str], title: str) -> bool:
    return any(map(pattern.fullmatch, words_of(title)))


def label_column(sheet: Sheet) -> int | None:
    return next((i for i, title in enumerate(sheet.header) if _LABEL.fullmatch(_name(title))), None)


def value_column(sheet: Sheet, title: str, sensors: Iterable[str]) -> int | None:
    """The column of numbers with this title. With none, it is the one that is titled as values, or
    else as labels. It is not one of the named `sensors`."""
    named, keys = {*map(channel_key, sensors)}, [*map(channel_key, sheet.header)]
    if title:
        found = [i for i, key in enumerate(keys) if key == channel_key(title)]
    else:
        found = [i for i, key in enumerate(keys) if key == VALUE] or [
            i for i, own in enumerate(sheet.header) if names_values(own)
        ]
        if len(found) != 1:  # `value_x` and `value_y` are sensors
            found = [i for i, own in enumerate(sheet.header) if _LABEL.fullmatch(_name(own))]
    return next((i for i in found if keys[i] not in named and holds_quantities(sheet, i)), None)


def marks_faults(title: str) -> bool:
    return bool(_FAULTS.fullmatch(_name(title)))


def fault_columns(sheet: Sheet) -> list[int]:
    """Those that mark which rows are faults, the likeliest first. Besides `anomaly`, such a column
    has a few codes under a title such as `Machine failure`, or cells such as NORMAL and BROKEN."""

    def holds_marks(column: int) -> bool:
        if not speaks_of_faults(sheet.header[column]) and sheet.is_numeric(column):
            return False
        cells = {*sheet.rows[:, column].tolist()} - {""}
        if len(cells) > MOST_MARKS:
            return False
        are_named = any(is_plainly_normal(cell) or speaks_of_faults(cell) for cell in cells)
        return are_named or speaks_of_faults(sheet.header[column])

    titled = [i for i, title in enumerate(sheet.header) if marks_faults(title)]
    return titled + [i for i in range(len(sheet.header)) if i not in titled and holds_marks(i)]


def may_hold_labels(title: str) -> bool:
    """Whether a column that is not titled as the labels' could still hold them."""
    return _has_word(_LIKE_LABELS, title)


def may_be_sensor(title: str) -> bool:
    return not _NO_SENSOR.fullmatch(_name(title))


def plain_clocks(log: LogSheet, titled_only: bool) -> list[int]:
    """The columns that a title, a spelling or a place shows to be times, the likeliest first."""
    sheet = log.sheet
    named = [i for i, title in enumerate(sheet.header) if is_time_title(title)]
    # `T1`, or a `T` that does not rise or stands beside a time, is more likely a temperature.
    lone = [i for i in named if not re.search(r"\d", sheet.header[i])]
    named = [i for i in named if _name(sheet.header[i]) != "t"] or [
        i for i in lone if titled_only or _may_be_time(sheet, i)
    ]
    if not log.has_header and len(sheet.header) > 1 and _rises(_steps(sheet, 0)):
        named = [0]
    numeric = [i for i in named if sheet.is_numeric(i)]
    others = [] if titled_only and log.has_header else range(len(sheet.header))
    spelled = [i for i in others if i not in named and _holds_moments(sheet, i)]
    return [*numeric, *(i for i in reversed(named) if i not in numeric), *reversed(spelled)]


def _steps(sheet: Sheet, column: int) -> Times:
    """The differences between a column's numbers. A short column, or one of text, has none."""
    if len(sheet.rows) < LEAST_ROWS or not sheet.is_numeric(column):
        return np.zeros(0)
    return np.diff(finite_numbers(sheet, column))


def _rises(steps: Times) -> bool:
    return bool(steps.size and np.mean(steps > 0) >= NEARLY_ALL)


def _may_be_time(sheet: Sheet, column: int) -> bool:
    """Whether a column titled `t` or `T` rises. Only the first may rest between its rises."""
    steps = _steps(sheet, column)
    steps = steps[steps != 0] if sheet.header[column].islower() else steps
    return not steps.size or _rises(steps)


def finite_numbers(sheet: Sheet, column: int) -> Times:
    """A column's numbers without its bad cells, which matter only if it turns out to be read."""
    with suppress(HwnasError):
        return sheet.numbers(column)
    with suppress(HwnasError):
        return sheet.only(np.array([*map(is_number, sheet.rows[:, column])])).numbers(column)
    return np.zeros(1)


def _holds_moments(sheet: Sheet, column: int) -> bool:
    cells = sheet.rows[:LEAST_ROWS, column]
    return 2 * sum(map(is_moment, cells)) > len(cells)


def finest(sheet: Sheet, clocks: Iterable[int]) -> int | None:
    """The first clock that is not far coarser than another, as a date is beside a time."""
    changes = {i: np.count_nonzero(changes_in(sheet.rows[:, i])) for i in clocks}
    least = max(changes.values(), default=0) / 100
    return next((i for i, count in changes.items() if count > max(least, 1)), None)


def changes_in(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    return np.asarray(values[1:] != values[:-1])


def _runs(values: NDArray[np.generic]) -> NDArray[np.intp]:
    """The length of each run of one value."""
    return np.diff(np.flatnonzero(np.r_[True, changes_in(values), True]))


def _is_steady(values: NDArray[np.generic], least: int) -> bool:
    runs = _runs(values)
    return len(runs) == 1 or bool(np.mean(runs >= least) >= NEARLY_ALL)


def as_fact(title: str, cells: Cells) -> Cells | None:
    """The cells of a column that is no sensor's, if they are constant over stretches. A subject
    may be written only where it changes, and may have a slip in it."""
    if not any(cells) or _BOOKKEEPING.fullmatch(_name(title)) or _ABOUT_LABELS.match(_name(title)):
        return None
    cells = np.array(in_one_spelling(cells.tolist()), object)
    if not names_source(title):
        return cells if _is_steady(cells, SHORTEST_TAKE) else None
    cells = cells[np.maximum.accumulate(np.arange(len(cells)) * (cells != ""))]
    runs = _runs(cells)
    is_steady = len(runs) == 1 or runs[runs >= SHORTEST_TAKE].sum() >= NEARLY_ALL * len(cells)
    return cells if is_steady else None


def require_no_hidden_sensor(sheet: Sheet, column: int) -> None:
    """Refuses a column of changing numbers that have other text around them, such as `0.3 g`."""
    cells = sheet.sample(column)
    is_decorated = 2 * sum(bool(_DECORATED.fullmatch(cell)) for cell in cells) > len(cells)
    if is_decorated and 2 * changes_in(sheet.rows[:, column]).sum() > len(sheet.rows):
        row = next(
            i for i, cell in enumerate(sheet.rows[:, column]) if cell and not is_number(cell)
        )
        problem = (
            f"holds '{sheet.rows[row, column]}', which is not a plain number. Remove the text "
            "around the numbers, or name the other columns in data.columns"
        )
        raise sheet.error(row, column, problem)


def require_one_signal(sheet: Sheet, column: int, channels: Times) -> None:
    """Refuses rows that take turns between sensors, if this column names those. They do if it
    changes in every row, or if a channel jumps where it changes."""
    title, cells = sheet.header[column], sheet.rows[:, column]
    if is_moment(cells[0]) or (is_number(cells[0]) and not _OF_DEVICES.match(title)):
        return
    names, turns = {*cells.tolist()}, changes_in(cells)
    if len(names) > MOST_INTERLEAVED or names & MISSING or _is_steady(cells, SHORTEST_TAKE):
        return
    steps = abs(np.diff(channels, axis=0))

    def jumps(own: NDArray[np.bool_]) -> bool:
        if (into := own[1:] & turns).sum() < max(LEAST_ROWS, len(cells) / 100):
            return False
        within = np.median(abs(np.diff(channels[own], axis=0)), axis=0)
        return bool(((np.median(steps[into], axis=0) > 5 * within) & (within > 0)).any())

    require(
        not (len(cells) > 2 * SHORTEST_TAKE and turns.mean() > 0.95)
        and not any(jumps(cells == name) for name in names),
        f"{sheet.path}: the rows take turns between {' and '.join(sorted(names))} in the column "
        f"'{title}', so they are not one signal. Give each sensor columns of its own, such as "
        "acc_x and gyr_x, with empty cells in the others' rows. If they are one signal, remove "
        "that column.",
    )


def _wanders(title: str, values: Times) -> bool:
    """Whether a column with an index's title holds a measurement, as a motor's `Id` does."""
    steps, is_amount = np.diff(values), _AMOUNT.fullmatch(_name(title))
    is_index = not is_amount and (values == abs(values).round()).all()
    is_varied = len(np.unique(values)) > MOST_INTERLEAVED and np.mean(steps < 0) > 0.2
    return bool(is_varied and not is_index and np.mean(steps > 0) > 0.2)


def role_of(title: str, values: Times, is_first: bool, step: float | None, is_timed: bool) -> Role:
    """What a column of numbers is, by its values. `step` is the seconds from row to row where they
    are known, and `is_timed` says whether another column gives them."""
    if not may_be_sensor(title) or names_source(title):
        return Role.SENSOR if _wanders(title, values) else Role.FACT
    if _has_word(_MEASURED, title) and not _has_word(_OF_TIME, title):
        return Role.SENSOR
    is_bookkeeping = _BOOKKEEPING.fullmatch(_name(title))
    if not values.any() and not is_bookkeeping:
        return Role.ZERO
    is_whole = bool((values == values.round()).all())
    if len(values) >= LEAST_ROWS and _advances(title, values, is_whole, is_first, step, is_timed):
        return Role.COUNTER if is_whole and _counts(title, values, step) else Role.CLOCK
    usual = float(np.median(values))
    is_pace = step and (_is_same_time(usual, step) or abs(usual * step - 1) < 0.1)
    if is_bookkeeping or (is_pace and _has_word(_PACE, title)):
        return Role.COUNTER
    is_switch = {values.min(), values.max()} == {0, 1} and changes_in(values).sum() > 1
    if is_whole and not is_switch and _is_steady(values, 2 * SHORTEST_TAKE):
        return Role.FACT
    return Role.SENSOR


def _advances(
    title: str, values: Times, is_whole: bool, is_first: bool, step: float | None, is_timed: bool
) -> bool:
    """Whether values rise as a clock's do. The less else speaks for it, the more even they must be,
    since a sensor may rise too."""
    steps = np.diff(values)
    rises = steps[steps > 0]
    if len(rises) < max(3, NEARLY_ALL * np.count_nonzero(steps)):
        return False
    usual = float(np.median(rises))
    is_even = np.mean(abs(rises / usual - 1) <= 0.5) >= 0.75
    if names_time(title):
        return bool(is_even)
    if len(rises) < NEARLY_ALL * np.count_nonzero(steps >= 0):
        return False
    is_exact = (
        np.mean(abs(rises - usual) <= max(0.05 * usual, is_whole * (usual > 4))) >= NEARLY_ALL
    )
    if is_whole:
        is_second_clock = step is not None and _is_same_time(usual, step)
        return bool(is_exact or (is_even and (is_second_clock or not is_timed)))
    if step is not None and not _is_same_time(usual_step(values) or usual, step):
        return False
    return bool(is_exact or (is_even and is_first and not is_timed))


def _counts(title: str, values: Times, step: float | None) -> bool:
    """Whether rising whole numbers count rows or ticks, which tell no time."""
    own = round(usual_step(values) or 1)
    if names_time(title) or (own % 5 == 0 and 10**9 % own == 0):
        return False
    return own == 1 or (not _is_same_time(own, step) if step else _has_word(_TICKS, title))


def _is_same_time(amount: float, seconds: float) -> bool:
    """Whether an amount is those seconds in some unit."""
    return any(abs(amount * unit / seconds - 1) < 0.1 for unit in (86_400, 1, 1e-3, 1e-6, 1e-9))


def settled(files: Iterable[Roles]) -> Roles:
    """One role for each column. It is a clock or a counter if most files say so. Otherwise it is a
    sensor if it varies as one does in any file."""
    votes = defaultdict[str, Counter[Role]](Counter)
    for roles in files:
        for key, role in roles.items():
            votes[key][role] += 1

    def winner(counts: Counter[Role]) -> Role:
        rising = counts[Role.CLOCK] + counts[Role.COUNTER]
        if 3 * rising > 2 * counts.total():
            return max((Role.CLOCK, Role.COUNTER), key=counts.__getitem__)
        if rising or counts[Role.SENSOR]:
            return Role.SENSOR
        return Role.FACT if counts[Role.FACT] else Role.ZERO

    return {key: winner(counts) for key, counts in votes.items()}

"""A space read from a CSV of architectures whose accuracies and costs are already known."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from hwnas.runs.identity import CONTENTS, digest, table_digest
from hwnas.spaces.base import Knob, Space
from hwnas.support.errors import HwnasError, require
from hwnas.support.sheets import Sheet, in_one_spelling, read_sheet
from hwnas.trials.course import Course
from hwnas.trials.evaluator import Lookup
from hwnas.trials.trial import Choices, Costs, Value, key_of, knob_text

MAX_ROWS = 200_000
MAX_VALUES = 2_000  # of all knobs together: each is a feature
SCORE_PREFIX = "accuracy"
_RUNG = re.compile(rf"{SCORE_PREFIX}_(\d+)[_ ]?epochs?", re.IGNORECASE)


class Table(Space):
    """A CSV file of known results, with one architecture in each row. It need not hold every
    combination of knobs. The file must be UTF-8, and may use other separators, decimal commas and
    percent signs. Its limits are 64 MiB, 200,000 rows and 2,000 knob values in all.

    Args:
        path: The CSV file.
        knob_columns: The knobs. Null means every column left of the accuracy. The other numeric
            columns are costs, except those named `accuracy_*`, which no searcher sees.
        accuracy_column: The column that an evaluation reads, from 0 to 1.
        units: Read cells such as `10.5 ms` as costs, converted to the unit that ends the column's
            title, or else to its commonest. A kB is 1,024 bytes. False leaves such columns out.
            Null is true.
        epochs: The length of the training behind the accuracy. A stopper uses a column such as
            `accuracy_12epochs` as a rung, and charges it as a separate training of 12 of these
            epochs.
    """

    def __init__(
        self,
        path: str,
        knob_columns: Sequence[str] | None = None,
        accuracy_column: str = "accuracy",
        units: bool | None = None,
        epochs: int | None = None,
    ) -> None:
        self.path, self.knob_columns, self.accuracy_column = path, knob_columns, accuracy_column
        self.units, self.epochs = units, epochs
        require(epochs is None or epochs > 0, f"space.epochs must be above 0, not {epochs}.")
        sheet = read_sheet(Path(path).expanduser(), accuracy_column, MAX_ROWS)
        target = sheet.index(accuracy_column)
        scores = {target} | {i for i, name in enumerate(sheet.header) if _is_score(name)}
        wanted = range(target) if knob_columns is None else map(sheet.index, knob_columns)
        knobs = [column for column in dict.fromkeys(wanted) if column not in scores]
        require(
            knobs,
            f"{path} has no knobs left of '{accuracy_column}'. Move them there, or name them in "
            "space.knob_columns.",
        )
        self._sheet = sheet
        columns = [in_one_spelling(sheet.texts(column)) for column in knobs]
        if len(set(zip(*columns, strict=True))) < len(sheet.rows):  # then the case is meant
            columns = list(map(sheet.texts, knobs))
        self._rows: list[tuple[Value, ...]] = list(zip(*columns, strict=True))
        self.knobs = tuple(_knob(sheet, *pair) for pair in zip(knobs, columns, strict=True))
        self._index = _index_rows(sheet, self._rows, self.knobs)
        require(
            sum(len(knob.values) for knob in self.knobs) <= MAX_VALUES,
            f"The knobs of {path} have more than the limit of {MAX_VALUES:,} values in all. If a "
            "column is an identifier or a cost, leave it out of space.knob_columns.",
        )
        self._others = [c for c in range(len(sheet.header)) if c not in {*scores, *knobs}]
        self._branches = self._grow_tree()
        self._scores: dict[str, dict[tuple[Value, ...], float]] = {}
        self.known_scores()
        for column in filter(sheet.is_numeric, self._others):  # refuses a bad cell now
            if not sheet.has_units(column):
                sheet.numbers(column)

    @cached_property
    def _costs(self) -> dict[str, list[float]]:
        sheet, units = self._sheet, self.units is not False
        return {
            sheet.header[c]: sheet.quantities(c)[0] if has_units else sheet.numbers(c).tolist()
            for c in self._others
            if (has_units := units and sheet.has_units(c)) or sheet.is_numeric(c)
        }

    def _grow_tree(self) -> dict[tuple[Value, ...], Knob]:
        branches = {}
        for level, knob in enumerate(self.knobs):
            open_values = defaultdict(set)
            for row in self._rows:
                open_values[row[:level]].add(row[level])
            for prefix, values in open_values.items():
                branches[prefix] = Knob(knob.name, tuple(v for v in knob.values if v in values))
        return branches

    def next_knob(self, prefix: Choices) -> Knob | None:
        return None if len(prefix) == len(self.knobs) else self._branches[key_of(prefix)]

    def costs(self, knobs: Choices) -> Costs:
        row = self._index[key_of(knobs)]
        return {name: values[row] for name, values in self._costs.items()}

    def sample(self, rng: np.random.Generator) -> Choices:
        return self._choices(self._rows[rng.integers(len(self._rows))])

    def leaves(self, prefix: Choices | None = None) -> Iterator[Choices]:
        return super().leaves(prefix) if prefix else map(self._choices, self._rows)

    def known_scores(self, column: str | None = None) -> Mapping[tuple[Value, ...], float]:
        if (name := column or self.accuracy_column) not in self._scores:
            self._scores[name] = self._read_scores(name)
        return self._scores[name]

    def lookup(self, rungs: bool) -> Lookup:
        if not rungs:
            return Lookup(self.known_scores())
        columns = {int(m[1]): m[0] for m in map(_RUNG.fullmatch, self._sheet.header) if m}
        own = _RUNG.fullmatch(self.accuracy_column)
        length = self.epochs or (int(own[1]) if own else None)
        steps = sorted(step for step in columns if length is None or step < length)
        early = {step: self.known_scores(columns[step]) for step in steps}
        contents = CONTENTS + digest([[*scores.values()] for scores in early.values()])
        return Lookup(self.known_scores(), early, Course(steps, length, True, contents))

    def _read_scores(self, column_name: str) -> dict[tuple[Value, ...], float]:
        column = self._sheet.index(column_name)
        scores = self._sheet.numbers(column).tolist()
        for row, score in enumerate(scores):
            if not 0 <= score <= 1:
                advice = "It must lie in 0 to 1: divide percentages by 100, or write them with %"
                raise self._sheet.error(row, column, f"holds {score:g}. {advice}")
        return dict(zip(self._rows, scores, strict=True))

    def file_contents(self) -> Mapping[str, str]:
        return {"path": table_digest(self.known_scores(), self._costs)}

    def _choices(self, row: tuple[Value, ...]) -> Choices:
        return {knob.name: value for knob, value in zip(self.knobs, row, strict=True)}


def _is_score(name: str) -> bool:
    return name.lower() == SCORE_PREFIX or name.lower().startswith(f"{SCORE_PREFIX}_")


def _index_rows(
    sheet: Sheet, rows: list[tuple[Value, ...]], knobs: Sequence[Knob]
) -> dict[tuple[Value, ...], int]:
    index: dict[tuple[Value, ...], int] = {}
    for position, row in enumerate(rows):
        if (first := index.setdefault(row, position)) != position:
            values = knob_text({knob.name: value for knob, value in zip(knobs, row, strict=True)})
            raise HwnasError(
                f"{sheet.path}: rows {sheet.lines[first]} and {sheet.lines[position]} have the "
                f"same knobs ({values}). Keep one or average them, or, if these are the wrong "
                "columns, name the knobs in space.knob_columns."
            )
    return index


def _knob(sheet: Sheet, column: int, texts: list[str]) -> Knob:
    """Values keep their spelling. They are sorted, by size where all are numbers."""
    try:
        sizes = dict(zip(texts, sheet.numbers(column), strict=True))
    except HwnasError:
        return Knob(sheet.header[column], tuple(sorted(set(texts))))
    return Knob(sheet.header[column], tuple(sorted(sizes, key=sizes.__getitem__)), ordered=True)

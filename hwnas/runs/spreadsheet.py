"""CSV files, such as `trials.csv` with a row for each proposal."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from hwnas.runs.events import Header, Ruling, Rung
from hwnas.trials.trial import Trial

RESULT_COLUMNS = ("accuracy", "reward", "bound", "audited", "cached", "seconds", "failure")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*([eE][+-]?\d+)?$)")


def trials_csv(header: Header, trials: Sequence[Trial], titled: bool) -> str:
    knobs, costs, taken = header.knobs, header.costs, {"trial", "status", *RESULT_COLUMNS}
    titles = [
        "trial",
        "status",
        *(f"knob.{name}" if name in taken or name in costs else name for name in knobs),
        *(f"cost.{name}" if name in taken else name for name in costs),
        *RESULT_COLUMNS,
    ]
    rows = [
        [
            trial.number,
            trial.status,
            *(trial.knobs.get(name) for name in knobs),
            *(trial.costs.get(name) for name in costs),
            *(getattr(trial, name) for name in RESULT_COLUMNS),
        ]
        for trial in trials
    ]
    return as_csv([*[titles] * titled, *rows])


def rungs_csv(rulings: Iterable[tuple[Rung, Ruling]]) -> str:
    titles = ["trial", "step", "accuracy", "reward", "bound", "tau", "ruling"]
    rows = [
        [
            *(rung.number, rung.step, rung.accuracy, rung.reward, ruling.bound, ruling.tau),
            "stop" if ruling.stop else "audit" if ruling.audited else "go on",
        ]
        for rung, ruling in rulings
    ]
    return as_csv([titles, *rows])


def as_table(answers: Sequence[Any], columns: Sequence[str] = ()) -> list[list[Any]]:
    """The columns' titles, and a row for each answer. A column with no value is left out.
    With no answer, the titles are `columns`."""
    if not (rows := [*map(asdict, answers)]):
        return [[*columns]]
    titles = [title for title in rows[0] if any(row[title] is not None for row in rows)]
    return [titles, *([row[title] for title in titles] for row in rows)]


def as_csv(lines: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows([map(_inert, line) for line in lines])
    return text.getvalue()


def _inert(cell: object) -> object:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

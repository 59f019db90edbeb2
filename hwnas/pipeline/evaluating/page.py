"""The page of an evaluation: what to collect, the task's own sections, and every mistake."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hwnas.data.dataset import Examples
from hwnas.pipeline.evaluating.streams import FalseAlarms
from hwnas.reports.page import Page
from hwnas.support.sections import Section
from hwnas.support.wording import duration

ALARMS_SHOWN, MOST_ROWS = 24, 1000


def mistakes_page(
    title: str,
    found: Mapping[str, Any],
    facts: Sequence[tuple[str, str]],
    of_task: Sequence[Section],
    alarms: FalseAlarms | None,
    examples: Examples,
) -> Page:
    """`found` is an `Evaluation` as plain data."""
    collect = Section(
        "What to collect next",
        "An example's credit says how right the model is, from 0 to 1. A weak condition loses more "
        "of it than chance explains.",
        facts=[(f"{number}.", line) for number, line in enumerate(found["collect"], 1)],
        header=["condition", "examples", "mean credit", "share of the loss", "in training", "weak"],
        rows=[[*one.values()] for one in found["conditions"][:MOST_ROWS]],
    )
    listed = Section("The mistakes by name", f"The worst come first, up to {MOST_ROWS:,}.")
    listed.header = [*next(iter(found["mistakes"]), ())]
    listed.rows = [[*one.values()] for one in found["mistakes"]]
    notes = [("Note", note) for note in found["notes"]]
    raised = [_alarms(alarms, examples)] if alarms and alarms.answers else []
    return Page(title, [*facts, *notes], [collect, *raised, *of_task, listed])


def _alarms(alarms: FalseAlarms, examples: Examples) -> Section:
    section = Section("False alarms", "Some from all over the recordings, and then a list.")
    windows, exhibits = replace(examples, spans=np.array(alarms.spans)), []
    for number in np.unique(np.linspace(0, len(alarms.spans) - 1, ALARMS_SHOWN).astype(int)):
        answer, exhibit = alarms.answers[number], examples.kind.display(windows, number).encoded()
        caption = f"{getattr(answer, 'label', 'An alarm')} at {duration(answer.seconds)}"
        exhibits.append(exhibit | {"name": answer.file, "caption": caption})
    rows = [*map(asdict, alarms.answers[:MOST_ROWS])]
    section.exhibits, section.header = exhibits, [*rows[0]]
    section.rows = [[*row.values()] for row in rows]
    return section

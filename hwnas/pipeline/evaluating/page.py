"""The page of an evaluation: a verdict, what to collect, the task's sections and the mistakes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hwnas.data.dataset import Examples
from hwnas.pipeline.evaluating.streams import FalseAlarms
from hwnas.reports.page import Page, Step, Verdict
from hwnas.reports.verdict import is_vague, score_highlights
from hwnas.runs.scores import Score
from hwnas.support.sections import Highlight, Section
from hwnas.support.wording import counted, duration, two_digits

ALARMS_SHOWN, MOST_ROWS = 24, 1000
ALARMS = "false alarms an hour"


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
        "Each example scores from 0 to 1, and a condition is a class, a source or a trait. A weak "
        "one has a larger share of the errors than chance explains.",
        facts=[(f"{number}.", line) for number, line in enumerate(found["collect"], 1)],
        header=[
            "condition",
            "examples",
            "mean score",
            "share of the errors",
            "in training",
            "weak",
        ],
        rows=[
            [round(cell, 2) if isinstance(cell, float) else cell for cell in one.values()]
            for one in found["conditions"][:MOST_ROWS]
        ],
    )
    listed = Section("The mistakes by name", f"The worst come first, up to {MOST_ROWS:,}.")
    titles = {"name": "example", "credit": "score, from 0 to 1"}
    listed.header = [titles.get(key, key) for key in next(iter(found["mistakes"]), ())]
    listed.rows = [[*one.values()] for one in found["mistakes"]]
    notes = [("Note", note) for note in found["notes"]]
    raised = [_alarms(alarms, examples)] if alarms and alarms.answers else []
    sections = [collect, *raised, *of_task, listed]
    sharing = Step(
        "Its text and tables name your files and sources, so share it as you would the data."
    )
    verdict = _verdict(found, of_task)
    return Page(title, verdict, [*facts, *notes], sections, ["An evaluation"], sharing)


def _verdict(found: Mapping[str, Any], of_task: Sequence[Section]) -> Verdict:
    score = Score(found["score"], found["interval"], found["examples"], found["groups"])
    highlights = {one.title: one for one in score_highlights(found["metric"], score, of_task)}
    first = next(iter(highlights.values()))
    headline = f"On this data, the model's {first.title} is {first.value}."
    headline += " That rests on few independent examples." * is_vague(score)
    if alarms := found["false_alarms"]:  # which replace those of the run's own background
        rate, ends = (
            two_digits(alarms["per_hour"]),
            " to ".join(map(two_digits, alarms["interval"])),
        )
        text = (
            f"95% interval {ends}, from {alarms['count']:,} in {duration(3600 * alarms['hours'])} "
            "of this data."
        )
        text = " ".join([text, *alarms["caveats"]])
        highlights[ALARMS] = Highlight(ALARMS, rate, text, "doubtful" if alarms["caveats"] else "")
        headline += f" Its false alarms come to {rate} an hour."
    if misses := found["misses"]:
        headline += (
            f" Its stream misses {misses['count']:,} of {counted(misses['events'], 'event')}."
        )
    if weak := [one["title"] for one in found["conditions"] if one["is_weak"]]:
        others = f" and {counted(len(weak) - 1, 'other condition')}" * (len(weak) > 1)
        headline += f" It is weak on {weak[0]}{others}."
    steps = [
        Step("Add data like this, and train on from the model:", "hwnas build DATA --from=RUN"),
        Step("Or set only its threshold on this data:", "hwnas evaluate RUN DATA --calibrate"),
        Step("See whether it fits its board, and how fast it runs:", "hwnas report RUN"),
    ]
    return Verdict(headline, [*highlights.values()], steps)


def _alarms(alarms: FalseAlarms, examples: Examples) -> Section:
    section = Section("False alarms", "A sample from all over the recordings, and a list of them.")
    windows, exhibits = replace(examples, spans=np.array(alarms.spans)), []
    for number in np.unique(np.linspace(0, len(alarms.spans) - 1, ALARMS_SHOWN).astype(int)):
        answer, exhibit = alarms.answers[number], examples.kind.display(windows, number).encoded()
        caption = f"{getattr(answer, 'label', 'An alarm')} at {duration(answer.seconds)}"
        exhibits.append(exhibit | {"name": answer.file, "caption": caption})
    rows = [*map(asdict, alarms.answers[:MOST_ROWS])]
    section.exhibits, section.header = exhibits, [*rows[0]]
    section.rows = [[*row.values()] for row in rows]
    return section

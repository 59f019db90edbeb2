"""Takes out of a page all that shows the user's data or says where it lies: examples, the names of
files and of people, and paths. Class names and figures stay."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from hwnas.reports.page import Page, Step
from hwnas.reports.record import Record
from hwnas.runs.journal import History
from hwnas.trials.trial import Trial

NOTICE = Step(
    "This copy holds no pictures, sounds or samples of the data, and no paths or names of files or "
    "people. It does show the names of runs and classes, and the points of every chart."
)
_PLAIN_NAME = re.compile(r"[\w. -]+")
_NAMES_A_FILE = re.compile(
    r"path|root|dir|unlabelled|group|teacher|pretrained|model|margin|file|background|column"
)
# The two ways in which a score's basis lists subjects. Where in doubt, these take too much.
_SUBJECTS = (
    (r"on .*, which training has too\.", "on people or machines that training has too."),
    (r"(that training never saw): .*?\.(?= (?:The|It|All|Most|Examples) |\Z)", r"\1."),
)


def private_names(names: Sequence[str]) -> list[str]:
    """The last part of each run's path. Where those clash, or spell out a sweep's values, which may
    be paths, the runs are numbered."""
    own = [PurePath(name).name for name in names]
    is_plain = len({*own}) == len(own) and all(map(_PLAIN_NAME.fullmatch, own))
    return own if is_plain else [f"run {number}" for number in range(1, len(own) + 1)]


def private_histories(histories: Sequence[History]) -> list[History]:
    """Text in the settings or the knobs that may be a path gets a number, the same in every run.
    A failure loses its message, which may quote a path."""
    numbers: dict[str, int] = {}

    def hidden(value: Any, key: str) -> Any:
        if isinstance(value, Mapping):
            return {name: hidden(item, str(name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [hidden(item, key) for item in value]
        is_text = isinstance(value, str) and key != "class_path"
        if is_text and (_NAMES_A_FILE.search(key) or not re.fullmatch(r"[\w-]*", value)):
            return f"hidden-{numbers.setdefault(value, len(numbers) + 1)}"
        return value

    def plain(trial: Trial) -> Trial:
        if not trial.architecture and (knobs := hidden(trial.knobs, "")) != trial.knobs:
            description = ", ".join(f"{name}={value}" for name, value in knobs.items())
            trial = replace(trial, knobs=knobs, description=description)
        return replace(trial, failure="hidden") if trial.failure else trial

    return [
        replace(
            one,
            header=replace(one.header, settings=hidden(one.header.settings, "")),
            trials=[*map(plain, one.trials)],
        )
        for one in histories
    ]


def private_record(run: Record) -> Record:
    """`run` must already have its private name and history."""
    kept = run.recalibration
    if kept:
        places = [sample.data for sample in kept.distinct]
        samples = {
            part: replace(one, data=f"other data, set {places.index(one.data) + 1}")
            for part, one in kept.samples.items()
        }
        kept = replace(kept, samples=samples)
    winner = run.winner and replace(run.winner, basis=without_subjects(run.winner.basis))
    return replace(run, path="RUN", winner=winner, recalibration=kept)


def without_subjects(basis: str) -> str:
    for pattern, plain in _SUBJECTS:
        basis = re.sub(pattern, plain, basis, flags=re.DOTALL)
    return basis


def private_page(page: Page) -> Page:
    sections = [replace(section, exhibits=()) for section in page.sections]
    return page._replace(sections=sections, sharing=NOTICE)

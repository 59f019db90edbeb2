"""The stage that runs a grid of searches, one after another, and compares them."""

import copy
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hwnas.config import part_of
from hwnas.config.commands import for_fit
from hwnas.config.files import stored_config
from hwnas.config.settings import Settings
from hwnas.config.sweep_file import Call, Grid
from hwnas.events import listening, notify
from hwnas.pipeline.owned_files import output_folder
from hwnas.pipeline.report import write_report
from hwnas.pipeline.search import search
from hwnas.pipeline.setup import search_setup
from hwnas.runs.folder import JOURNAL, ChangedError, load_history, read_summary, refuse_other_files
from hwnas.runs.identity import canonical
from hwnas.runs.journal import read_history
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, Tally
from hwnas.search.budget import SPENT, Stopwatch
from hwnas.search.racing import require_rungs
from hwnas.search.records import data_digest
from hwnas.support.errors import HwnasError, require
from hwnas.support.process import settings_kept
from hwnas.support.wording import counted

RESUMES = "The same command resumes the sweep."
_LEARNING_PARTS = ("proposer", "filter", "stopper")
_NOT_OF_THE_PROBLEM = (
    "proposer", "filter", "gate", "seed_everything", "max_proposals", "max_evaluations", "max_time",
    "max_failures", "executor", "wandb",
)  # fmt: skip
_DECIDE_NOTHING = ("run_dir", "cache_dir", "cache_max_mb", "executor", "wandb")


@dataclass(frozen=True)
class Member:
    """One search of a sweep: its swept `values`, its `folder` and its `summary`. `failure` is None
    unless the search ended in an error."""

    values: Mapping[str, Any]
    folder: Path
    summary: Summary = field(repr=False)
    failure: str | None = None

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep`: its `folder`, its `members` in the grid's order, and the path of the
    `report` that compares them."""

    folder: Path
    members: Sequence[Member]
    report: Path

    def __fspath__(self) -> str:
        return str(self.folder)


def run_grid(grid: Grid) -> Sweep:
    """Checks every member, runs those that have not ended, and writes the report."""
    folder = output_folder(grid.folder)
    require(not (folder / JOURNAL).exists(), f"{folder} is one run's folder. Choose another --out.")
    require(
        "WANDB_RUN_ID" not in os.environ,
        "WANDB_RUN_ID is set, so all members would log to one W&B run. Unset it.",
    )
    notify(f"Checking {counted(len(grid.calls), 'member')} for {folder}.")
    waiting = _unfinished(grid.calls, folder)
    if done := len(grid.calls) - len(waiting):
        notify(f"Already done: {done} of {len(grid.calls)}.")
    failures = {}
    with _locked(folder), settings_kept(grid.environment):
        for number, call in enumerate(waiting, start=done + 1):
            notify(f"\nMember {number} of {len(grid.calls)}: {call.name}")
            failures[call.name] = _run_member(call, folder)
        members = [_member(call, folder, failures.get(call.name)) for call in grid.calls]
        return Sweep(folder, members, write_report(members, folder))


def _member(call: Call, folder: Path, failure: str | None) -> Member:
    place = folder / call.name
    return Member(call.values, place, read_summary(place, load_history(place)), failure)


def _settings(call: Call, folder: Path) -> Settings:
    """A member's settings. It gets its own copy of any object that learns from a search."""
    keys = [(k, copy.deepcopy(v) if part_of(k) in _LEARNING_PARTS else v) for k, v in call.keys]
    return for_fit(call.config, [*keys, ("run_dir", str(folder / call.name))])[0]


def _unfinished(calls: Sequence[Call], folder: Path) -> list[Call]:
    """Refuses a member that could not begin, and returns those that are left to run. Those that
    have begun come first, so that a changed key is refused before a new member trains."""
    is_one_problem = len({*map(_problem_of, calls)}) == 1
    digests: dict[str, str] = {}
    begun, new = list[Call](), list[Call]()
    for call in calls:
        place, problem = folder / call.name, _problem_of(call)
        with _naming(call):
            settings = _settings(call, folder)
            if not settings.begun:
                refuse_other_files(place, option="--out")
            # A lone problem is checked by its first search, which saves reading the data twice.
            if problem not in digests and (settings.begun or not is_one_problem):
                with listening(None):
                    setup = search_setup(settings, place)
                require_rungs(settings.stopper, setup.evaluator)
                digests[problem] = data_digest(setup.problem, setup.data)
            if not settings.begun:
                new.append(call)
            elif settings.begun.data != digests[problem] or not _has_ended(settings, place):
                begun.append(call)
    return begun + new


def _problem_of(call: Call) -> str:
    """Equal for members that search one space on the same data."""
    return canonical(
        {k: v for k, v in call.values.items() if part_of(k) not in _NOT_OF_THE_PROBLEM}
    )


def _has_ended(settings: Settings, folder: Path) -> bool:
    """Whether a run has reached its end with these very settings, and found something."""
    was, now = (
        {k: v for k, v in flat_settings(keys).items() if part_of(k) not in _DECIDE_NOTHING}
        for keys in (stored_config(folder), settings.record(folder).every_key)
    )
    history, budget = load_history(folder), settings.budget
    summary = read_summary(folder, history)
    if was != now or not summary.best or summary.proposed < len(history.trials):
        return False
    if summary.stopped not in SPENT.values():
        return summary.stopped is not None
    # A call with a larger budget may have been killed before it rewrote the summary.
    spent = Tally(history.header, history.trials).spent
    is_late = history.seconds >= (budget.max_time or math.inf)
    return is_late or budget.reached(summary.proposed, spent) is not None


def _run_member(call: Call, folder: Path) -> str | None:
    """Runs or resumes one search. As under an agent, the sweep goes on after a search that fails,
    whose reason is returned. One that cannot even begin ends the sweep."""
    try:
        summary = search(_settings(call, folder), folder / call.name, Stopwatch())
    except ChangedError as error:
        raise HwnasError(
            f"{error.change} Undo that to resume the sweep, or choose another --out."
        ) from None
    except BaseException as error:
        if hasattr(error, "__notes__"):  # which say how to resume this one search
            error.__notes__ = [RESUMES]
        history = read_history(folder / call.name / JOURNAL)
        if not (isinstance(error, HwnasError) and history and history.trials):
            raise
        notify(f"It failed: {error}")
        return str(error)
    notify(f"It ended: {summary.stopped}.")
    return None


@contextmanager
def _naming(call: Call) -> Iterator[None]:
    try:
        yield
    except HwnasError as error:
        raise HwnasError(f"The member {call.name} cannot run. {error}") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout:
        raise HwnasError(f"Another sweep is at work in {folder}.") from None

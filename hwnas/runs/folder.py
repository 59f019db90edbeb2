"""A run's folder: one writer at a time, an identity that may not change, and the derived files.

Files:
    config.yaml: The complete config, which you can run again. `python_objects` lists any objects
        that a config cannot name.
    journal.jsonl: The record of every event. `trials.csv`, `rungs.csv` and `summary.json` are
        derived from it.
    trials.csv: A row for each proposal: `trial`, `status`, the knobs, the costs, `accuracy`,
        `reward`, `bound`, `audited`, `cached`, `seconds` and `failure`. Text that a spreadsheet
        would run as a formula gets a leading `'`.
    rungs.csv: With a stopper, a row for each rung: `trial`, `step`, `accuracy`, `reward`, `bound`,
        `tau` and `ruling` (`go on`, `audit` or `stop`).
    summary.json: The search's totals and its best trial.
    report.html, report-figures/: The page from `hwnas report`, and its figures as SVG and CSV.
    export/: The files from `hwnas export`, with `card.json`.
    evaluations/: The pages from `hwnas evaluate`.
    earlier/: After `hwnas build --from`, the earlier run's `model.npz` and `examples.json`, and its
        keys in `origin.json`.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hwnas.runs import upgrades
from hwnas.runs.events import FORMAT, Chosen, Event, Header, Upgrade
from hwnas.runs.identity import CONTENTS, Describer, RunIdentity
from hwnas.runs.journal import History, JournalWriter, read_history
from hwnas.runs.spreadsheet import rungs_csv, trials_csv
from hwnas.runs.summary import Summary, Tally, summarize
from hwnas.runs.tracker import Tracker
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned, write_atomically, write_versioned
from hwnas.trials.trial import Trial

JOURNAL, CONFIG, TRIALS, SUMMARY = "journal.jsonl", "config.yaml", "trials.csv", "summary.json"
RUNGS, EARLIER, ORIGIN, REPORT = "rungs.csv", "earlier", "origin.json", "report.html"
EXPORT, CARD, EVALUATIONS = "export", "card.json", "evaluations"
SUMMARY_FORMAT, CARD_FORMAT = 1, 1
REFRESH_S = 5.0
MAX_RUNS = 1000  # in one sweep or one report
Location = str | PathLike[str]


class ChangedError(HwnasError):
    """What would resume a run is not what began it."""

    def __init__(self, change: str) -> None:
        super().__init__(f"{change} Undo that to resume it, or choose another run_dir.")
        self.change = change


def load_history(folder: Location) -> History:
    """Reads a run, finished or not, and takes no lock."""
    history = read_history(Path(folder) / JOURNAL)
    if history is None:
        raise HwnasError(f"{Path(folder)} is not a run folder: it has no {JOURNAL} with events.")
    return history


def read_summary(folder: Path, history: History) -> Summary:
    """The summary of a stored run with this history."""
    summary = summarize(history)
    if (path := folder / SUMMARY).exists():  # the journal does not say why it ended
        stored = read_versioned(path, SUMMARY_FORMAT, "hwnas fit", "proposed", "tau", "stopped")
        if stored["proposed"] == summary.proposed:
            summary = replace(summary, tau=stored["tau"], stopped=stored["stopped"])
    return summary.about(history.header, folder)


def stored_header(folder: Path) -> Header | None:
    history = read_history(folder / JOURNAL, header_only=True)
    return history.header if history else None


def refuse_other_files(folder: Path, *more: str, option: str = "run_dir") -> None:
    """Refuses a folder with no journal, if a new run would overwrite files in it."""
    for name in (CONFIG, TRIALS, SUMMARY, *more):
        require(
            not (folder / name).exists(),
            f"{folder} holds a {name} but no journal, so it is not a run that can be resumed. "
            f"Choose another {option}; nothing was overwritten.",
        )


@dataclass(frozen=True)
class Storage:
    """Where a run is kept, and what identifies it besides the parts of its search.

    Attributes:
        config: The keys that it was started with, where it has a config.
        training: The parts that decide its trainings' results.
        data: A digest of the examples.
        option: What the user's command calls the folder.
    """

    folder: Path
    config: Mapping[str, Any] | None = None
    training: Mapping[str, object] = field(default_factory=dict)
    data: str = ""
    chosen: Chosen = field(default_factory=Chosen)
    option: str = "run_dir"


class RunFolder(Tracker):
    """Begins a run, or resumes it if `parts` and `storage` have the identity that it had."""

    def __init__(self, storage: Storage, header: Header, parts: Mapping[str, object]) -> None:
        self.path = storage.folder
        identity = RunIdentity.of(parts, storage.training, header.data)
        settings = storage.config or Describer()(parts)
        choices = asdict(storage.chosen)
        header = replace(header, identity=identity.fields, settings=settings, choices=choices)
        self._lock = FileLock(self.path / ".lock", timeout=0, thread_local=False)
        self._unwritten: list[Trial] = []
        self._refreshed_at: float | None = None
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise HwnasError(
                    f"Another search is writing to {self.path}. Wait for it, stop it, or choose "
                    f"another {storage.option}."
                ) from None
            try:
                history = read_history(self.path / JOURNAL)
                if history is None:
                    refuse_other_files(self.path, option=storage.option)
                else:
                    self._refuse_changes(history.header, header, identity)
                self._journal = JournalWriter(self.path / JOURNAL)
                if history is None:
                    self._journal.append(header, durable=True)
            except BaseException:
                self._lock.release()
                raise
        self.history = history or History(header)
        self._identity = identity.fields

    def _refuse_changes(self, stored: Header, new: Header, identity: RunIdentity) -> None:
        was, now = upgrades.identities(stored, new, identity)
        since = f"has changed since the run in {self.path} began."
        if key := now.change_from(was):
            old, value = was.get(key), now.fields.get(key)
            if all(str(one).startswith(CONTENTS) for one in (old, value)):
                raise ChangedError(f"{key}: that file or table {since}")
            if key.endswith(".code"):
                raise ChangedError(f"The code of {key.removesuffix('.code')} {since}")
            raise ChangedError(
                f"The run in {self.path} has {key}={json.dumps(old)}, but this one has "
                f"{key}={json.dumps(value)}."
            )
        if stored.data != new.data:
            raise ChangedError(f"The data or table {since}")
        for name in ("knobs", "delta", "tau"):
            if getattr(stored, name) != getattr(new, name):
                raise ChangedError(f"The search's {name} {since}")

    def record(self, event: Event, durable: bool = True) -> None:
        """Appends an event to the journal, and applies it to the history."""
        if self.history.format < FORMAT and not isinstance(event, Upgrade):
            self.record(Upgrade(FORMAT, self._identity), durable=False)
        with self._writing():
            self._journal.append(event, durable)
        self.history.apply(event)

    def release(self) -> None:
        self._journal.close()
        self._lock.release()

    def trial(self, trial: Trial, tally: Tally) -> None:
        self._unwritten.append(trial)
        if self._refreshed_at and time.monotonic() - self._refreshed_at > REFRESH_S:
            rows = trials_csv(self.history.header, self._unwritten, titled=False)
            # On Windows, a spreadsheet locks the file that it shows. The rows then wait.
            with self._writing(), suppress(PermissionError):
                with (self.path / TRIALS).open("ab") as file:
                    file.write(rows.encode())
                self._write_summary(tally.summary())

    def live(self, tally: Tally) -> None:
        self._rewrite(self._unwritten, tally.summary())

    def close(self, summary: Summary) -> None:
        try:
            self._rewrite([t for t in self.history.trials if t.status != "pending"], summary)
        finally:
            self.release()

    def _rewrite(self, trials: Sequence[Trial], summary: Summary) -> None:
        with self._writing():
            write_atomically(self.path / TRIALS, trials_csv(self.history.header, trials, True))
            if rulings := self.history.rulings:
                write_atomically(self.path / RUNGS, rungs_csv(rulings))
        self._write_summary(summary)

    def _write_summary(self, summary: Summary) -> None:
        with self._writing():
            summary = replace(summary, wasted=len(self.history.unused))
            write_versioned(self.path / SUMMARY, SUMMARY_FORMAT, asdict(summary))
        self._unwritten, self._refreshed_at = [], time.monotonic()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HwnasError(
                f"The run folder {self.path} cannot be written ({error.strerror}). What it holds "
                "is safe: once there is room and permission, it can be resumed."
            ) from error

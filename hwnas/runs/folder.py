"""A run's folder: one writer at a time, a config that may not change, and the derived files."""

import csv
import io
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from hwnas import __version__
from hwnas.runs.journal import FORMAT_VERSION, Header, History, JournalWriter, read_history
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically, write_versioned
from hwnas.trials.trial import Trial

JOURNAL, CONFIG, TRIALS, SUMMARY = "journal.jsonl", "config.yaml", "trials.csv", "summary.json"
RESULT_COLUMNS = ("accuracy", "reward", "bound", "audited", "cached", "seconds", "failure")
REFRESH_S = 5.0
_FREE_FORM = re.compile(r"^limits\.|\.dict_kwargs\.")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*([eE][+-]?\d+)?$)")


def load_history(folder: str | Path) -> History:
    """Reads a run, finished or not, and takes no lock."""
    path = Path(folder) / JOURNAL
    history = read_history(path) if path.is_file() else None
    if history is None:
        raise HwnasError(f"{folder} is not a run folder: it has no {JOURNAL} with events.")
    return history


def version_that_began(folder: Path) -> str:
    """This version, where the folder holds no run yet."""
    history = read_history(folder / JOURNAL) if (folder / JOURNAL).is_file() else None
    return history.header.hwnas if history else __version__


class RunFolder(Tracker):
    def __init__(self, path: str | Path, header: Header) -> None:
        self.path = Path(path).expanduser()
        self._lock = FileLock(self.path / ".lock", timeout=0, thread_local=False)
        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise HwnasError(
                    f"Another search is writing to {self.path}. Wait for it, stop it, or choose "
                    "another run_dir."
                ) from None
            try:
                self._open(header)
            except BaseException:
                self._lock.release()
                raise
        self._unwritten: list[Trial] = []
        self._refreshed_at: float | None = None

    def _open(self, header: Header) -> None:
        path = self.path / JOURNAL
        history = read_history(path) if path.exists() else None
        if history is None:
            for name in (CONFIG, TRIALS, SUMMARY):
                require(
                    not (self.path / name).exists(),
                    f"{self.path} holds a {name} but no journal, so it is not a run that can be "
                    "resumed. Choose another run_dir; nothing was overwritten.",
                )
        else:
            self._refuse_changes(history.header, header)
        self.history = history or History(header)
        self.journal = JournalWriter(path)
        if history is None:
            self.journal.header(header)

    def _refuse_changes(self, stored: Header, new: Header) -> None:
        advice = "Undo that to resume it, or choose another run_dir."
        was, now = (flat_settings(json.loads(json.dumps(h.settings))) for h in (stored, new))
        # A key that a later hwnas or Lightning added is no change, but a new limit is.
        for key in [*was, *filter(_FREE_FORM.search, now)]:
            require(
                was.get(key) == now.get(key),
                f"The run in {self.path} has {key}={json.dumps(was.get(key))}, but this one has "
                f"{key}={json.dumps(now.get(key))}. {advice}",
            )
        require(
            (stored.data, stored.knobs) == (new.data, new.knobs),
            f"The data or table has changed since the run in {self.path} began. {advice}",
        )

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HwnasError(
                f"The run folder {self.path} cannot be written ({error.strerror}). What it holds "
                "is safe: once there is room and permission, it can be resumed."
            ) from error

    def trial(self, trial: Trial, tally: Tally) -> None:
        self._unwritten.append(trial)
        if self._refreshed_at and time.monotonic() - self._refreshed_at > REFRESH_S:
            with self.writing(), (self.path / TRIALS).open("ab") as file:
                file.write(self._csv(self._unwritten, titled=False).encode())
            self._write_summary(tally.summary())

    def live(self, tally: Tally) -> None:
        self._rewrite(self._unwritten, tally.summary())

    def close(self, summary: Summary) -> None:
        try:
            self._rewrite([t for t in self.history.trials if t.status != "pending"], summary)
        finally:
            self.journal.close()
            self._lock.release()

    def _rewrite(self, trials: Sequence[Trial], summary: Summary) -> None:
        with self.writing():
            write_atomically(self.path / TRIALS, self._csv(trials, titled=True))
        self._write_summary(summary)

    def _write_summary(self, summary: Summary) -> None:
        with self.writing():
            write_versioned(self.path / SUMMARY, FORMAT_VERSION, asdict(summary))
        self._unwritten, self._refreshed_at = [], time.monotonic()

    def _csv(self, trials: Sequence[Trial], titled: bool) -> str:
        knobs, costs = self.history.header.knobs, self.history.header.costs
        rows: list[list[object]] = []
        if titled:
            taken = {"trial", "status", *RESULT_COLUMNS}
            rows.append([
                "trial",
                "status",
                *(f"knob.{name}" if name in taken or name in costs else name for name in knobs),
                *(f"cost.{name}" if name in taken else name for name in costs),
                *RESULT_COLUMNS,
            ])  # fmt: skip
        for trial in trials:
            rows.append([
                trial.number,
                trial.status,
                *(trial.knobs.get(name) for name in knobs),
                *(trial.costs[name] for name in costs),
                *(getattr(trial, name) for name in RESULT_COLUMNS),
            ])  # fmt: skip
        csv.writer(text := io.StringIO()).writerows([map(_inert, row) for row in rows])
        return text.getvalue()


def _inert(cell: object) -> object:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

"""A read-only view of a run's folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwnas.runs.folder import (
    CARD,
    CARD_FORMAT,
    EXPORT,
    JOURNAL,
    Location,
    load_history,
    read_summary,
)
from hwnas.runs.journal import History
from hwnas.runs.summary import Summary
from hwnas.runs.winner import Winner
from hwnas.support.files import read_versioned
from hwnas.trials.trial import Trial, combined_front


class Run:
    """A read-only view of a run's folder. It shows the current state at each access, even during a
    search. You can pass it wherever a run's path is expected."""

    def __init__(self, folder: Location) -> None:
        self.folder = Path(folder).expanduser()
        self._history, self._size = load_history(self.folder), -1

    @property
    def summary(self) -> Summary:
        """The search's totals and its best trial."""
        return read_summary(self.folder, self._current())

    @property
    def trials(self) -> Sequence[Trial]:
        """Every proposal, pruned ones included."""
        return tuple(map(replace, self._current().trials))

    @property
    def front(self) -> Sequence[Trial]:
        """The trials that no other beats in score, latency and memory at once. Best first."""
        return tuple(combined_front(self.trials))

    @property
    def winner(self) -> Winner | None:
        """The best fully trained model, or None before `train`."""
        return Winner.read(self.folder) if Winner.exists(self.folder) else None

    @property
    def card(self) -> dict[str, Any] | None:
        """The card of the export in the run's own folder, or None if there is none."""
        path = self.folder / EXPORT / CARD
        return read_versioned(path, CARD_FORMAT, "hwnas export") if path.exists() else None

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return "\n".join(map(str, filter(None, [f"Run {self.folder}", self.summary, self.winner])))

    def _current(self) -> History:
        if (size := (self.folder / JOURNAL).stat().st_size) != self._size:
            self._history, self._size = load_history(self.folder), size
        return self._history

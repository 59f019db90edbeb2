"""All that a page reads of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hwnas.reports.fitting import Footprint
from hwnas.runs.assessment import Assessment
from hwnas.runs.journal import History
from hwnas.runs.recalibration import Recalibration
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, summarize
from hwnas.runs.winner import Winner
from hwnas.tasks import Task
from hwnas.trials.trial import Trial, results


@dataclass(frozen=True, kw_only=True)
class Record:
    """A run, which may be still searching, searched, trained or exported.

    Attributes:
        path: Its folder, quoted for a command.
        task: None before a training, and for a user's own that this program cannot import.
        footprints: Those of the winner, or else of the best candidate, with the target's own
            runtime first. There are none where the target is no device.
        card: That of its export, if the export holds the winner.
    """

    name: str
    path: str
    history: History
    winner: Winner | None = None
    assessment: Assessment | None = None
    recalibration: Recalibration | None = None
    task: Task | None = None
    board: str | None = None
    footprints: Sequence[Footprint] = ()
    card: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.history)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return flat_settings(self.history.header.settings)

    @cached_property
    def kept(self) -> Trial | None:
        """The winner's trial, or before a training the best one. A cut journal may lack it."""
        trials = self.history.trials
        if self.winner:
            return trials[self.winner.trial] if self.winner.trial < len(trials) else None
        return next(iter(results(trials)), None)

    @property
    def metric(self) -> str:
        return self.assessment.metric if self.assessment else "accuracy"

    @property
    def promise(self) -> Mapping[str, Any]:
        """The one that `export` and `predict` use."""
        if self.recalibration:
            return self.recalibration.promise
        return self.assessment.threshold if self.assessment else {}

    @property
    def is_calibrated(self) -> bool:
        """Whether its times come from a latency model fitted to the user's timings."""
        if self.assessment and self.assessment.is_calibrated is not None:
            return self.assessment.is_calibrated
        return bool(self.settings.get("target.latency_model"))

    @property
    def time_range(self) -> Sequence[float] | None:
        return self.assessment.time_range if self.assessment else self.history.header.time_range


def has_searched(history: History) -> bool:
    """False for a build that trained its plan's choice, and tried no other candidate."""
    plans = [one.plan for one in history.rounds]
    others = (t for t in history.trials if all(t.knobs != plan.knobs for plan in plans))
    return not plans or (any(p.search_until for p in plans) and any(not t.probed for t in others))

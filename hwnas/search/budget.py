"""Why a search ends: its budget is spent, or it has stopped getting anywhere."""

import re
import time
from collections import Counter
from dataclasses import dataclass

from hwnas.events import notify
from hwnas.support.errors import HwnasError, require
from hwnas.trials.course import Course
from hwnas.trials.trial import Trial

MAX_FAILURES = 8
FEWEST_FOR_SCOUTING = 4
WARN_AFTER = 100
STOP_AFTER = 3000
SPENT = {key: f"{key} was reached" for key in ("max_proposals", "max_evaluations", "max_time")}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_DURATION = r"(\d+(?:\.\d+)?) ?(s|min|m|h) ?"


@dataclass(frozen=True)
class Budget:
    """The limits of a search, of which None is no limit. A failed evaluation counts as one, and a
    stopped one as its share. `max_idle` counts proposals in a row that are not evaluated."""

    max_proposals: int | None = None
    max_evaluations: int | None = None
    max_failures: int | None = MAX_FAILURES
    max_idle: int | None = STOP_AFTER
    max_time: float | None = None  # in seconds

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value is None or value > 0, f"{name} must be above 0, not {value}.")

    @property
    def is_finite(self) -> bool:
        return bool(self.max_proposals or self.max_evaluations or self.max_time)

    def suits_scouting(self, course: Course) -> bool:
        """Whether a trial that ends at its first rung takes less of it than a whole training."""
        if self.max_evaluations is None:
            return self.max_proposals is None
        has_room = self.max_evaluations >= FEWEST_FOR_SCOUTING and course.length is not None
        return has_room and self.max_proposals is None

    def reached(self, proposals: int, evaluations: float) -> str | None:
        if self.max_proposals is not None and proposals >= self.max_proposals:
            return SPENT["max_proposals"]
        if self.max_evaluations is not None and evaluations >= self.max_evaluations:
            return SPENT["max_evaluations"]
        return None


def seconds_in(duration: str | None, key: str = "max_time") -> float | None:
    if duration is None:
        return None
    require(
        re.fullmatch(f"({_DURATION})+", text := duration.strip().lower()),
        f"{key} must be a time with its unit, such as 90s, 20m or 1h30m, not '{duration}'.",
    )
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION, text))


class Stopwatch:
    """The time since it was made, on top of what a resumed run had used `before`."""

    def __init__(self) -> None:
        self._began, self.before = time.monotonic(), 0.0

    @property
    def seconds(self) -> float:
        return self.before + time.monotonic() - self._began

    def set_to(self, seconds: float) -> None:
        self._began, self.before = time.monotonic(), seconds


class Watchdog:
    """Ends a search whose proposals are all rejected, or whose evaluations all fail."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._rejections: Counter[str] = Counter()
        self._failures = 0

    def proposal(self, trial: Trial) -> str | None:
        """The reason to stop, after a long stretch with nothing to evaluate."""
        if trial.status == "pending":
            self._rejections.clear()
            return None
        self._rejections[trial.status] += 1
        stretch = self._rejections.total()
        if stretch not in (WARN_AFTER, self._budget.max_idle):
            return None
        if self._rejections["pruned"]:
            cause = (
                f"the filter put every bound below tau = {trial.tau:.4g}. Lower gate.tau or "
                "gate.tau_quantile, set gate.audit_rate above 0, or use --filter=Recall"
            )
        else:
            cause = (
                "each broke a limit. Use --proposer=Guided, raise the limits or shrink the space"
            )
        message = f"{stretch} proposals in a row were not evaluated: {cause}"
        if stretch == self._budget.max_idle:
            return message
        notify(f"{message}.")
        return None

    def result(self, trial: Trial) -> None:
        self._failures = self._failures + 1 if trial.status == "failed" else 0
        if self._failures == self._budget.max_failures:
            raise HwnasError(
                f"{self._failures} candidates in a row failed, so the search stopped. The last was "
                f"trial {trial.number}: {trial.failure}"
            )

"""Progress: a live line on a terminal, and plain lines in a pipe."""

import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from hwnas.runs.scores import score_text
from hwnas.runs.summary import Summary, Tally
from hwnas.runs.tracker import Tracker
from hwnas.search.budget import Budget, Stopwatch
from hwnas.support.wording import counted
from hwnas.trials.trial import Trial

PLAIN_PERIOD_S = 10.0
SHOWN_FAILURES = 10


class Terminal(Tracker):
    def __init__(self, budget: Budget, stopwatch: Stopwatch | None = None) -> None:
        self._budget, self._stopwatch = budget, stopwatch or Stopwatch()
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._display: Live | None = None
        self._started: float | None = None

    def live(self, tally: Tally) -> None:
        if tally.counts["proposed"]:
            self.notice(f"Resuming after {counted(tally.counts['proposed'], 'proposal')}.")
        self._started = self._printed = time.monotonic()
        self._initial_share = self._share(tally)
        if self._console.is_terminal:
            self._display = Live(
                console=self._console,
                refresh_per_second=4,
                transient=True,
                get_renderable=lambda: self._spinner(tally),
            )
            self._display.start()

    def trial(self, trial: Trial, tally: Tally) -> None:
        if self._started is None:
            return
        if trial.status == "failed" and tally.counts["failed"] <= SHOWN_FAILURES:
            self.notice(f"Trial {trial.number} failed: {trial.failure}")
        if not self._display and time.monotonic() - self._printed >= PLAIN_PERIOD_S:
            self._printed = time.monotonic()
            self.notice(self._progress(tally))

    def notice(self, message: str) -> None:
        self._console.print(message)

    def close(self, summary: Summary) -> None:
        if self._display:
            self._display.stop()

    def _spinner(self, tally: Tally) -> Spinner:
        spinner = Spinner("dots", Text(self._progress(tally)))
        spinner.start_time = 0
        return spinner

    def _share(self, tally: Tally) -> float:
        counts, budget = tally.counts, self._budget
        return max(
            counts["proposed"] / (budget.max_proposals or float("inf")),
            tally.spent / (budget.max_evaluations or float("inf")),
        )

    def _progress(self, tally: Tally) -> str:
        counts, budget = tally.counts, self._budget
        parts = [
            f"proposed {_out_of(counts['proposed'], budget.max_proposals)}",
            f"trained {_out_of(counts['evaluated'], budget.max_evaluations)}",
            f"pruned {counts['pruned']}",
        ]
        parts += [
            f"{status} {counts[status]}" for status in ("stopped", "scouted") if counts[status]
        ]
        if tally.coverage is not None and tally.header.coverage_target:
            parts.append(f"coverage {tally.coverage:.2f}")
        if best := tally.best:
            # With a cost penalty the best's accuracy can fall, so the reward leads.
            reward = "" if best.reward == best.accuracy else f"reward {best.reward:.3f} at "
            name = tally.header.chosen.score
            score = score_text(name, best.accuracy or 0.0, best.interval, brief=True)
            parts.append(f"best {reward}{name} {score}")
        share = self._share(tally)
        left = [budget.max_time - self._stopwatch.seconds] if budget.max_time else []
        if self._started and share > self._initial_share:
            pace = (time.monotonic() - self._started) / (share - self._initial_share)
            left.append(pace * (1 - share))
        if left:
            parts.append(f"{timedelta(seconds=round(max(0, min(left))))} left")
        return "  ".join(parts)


def _out_of(count: int, limit: int | None) -> str:
    return f"{count}/{limit}" if limit else str(count)

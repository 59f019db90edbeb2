"""Progress and the closing summary: a live line on a terminal, and plain lines in a pipe."""

import time
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from hwnas.search.budget import Budget
from hwnas.search.summary import Summary, Tally
from hwnas.search.tracker import Tracker
from hwnas.trial import Trial, cost_text

PLAIN_PERIOD_S = 10.0
SHOWN_FAILURES = 10


class Terminal(Tracker):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._display: Live | None = None
        self._started: float | None = None

    def live(self, tally: Tally) -> None:
        if tally.counts["proposed"]:
            self.notice(f"Resuming after {tally.counts['proposed']} proposals.")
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
            (counts["evaluated"] + counts["failed"]) / (budget.max_evaluations or float("inf")),
        )

    def _progress(self, tally: Tally) -> str:
        counts, budget = tally.counts, self._budget
        parts = [
            f"proposed {_out_of(counts['proposed'], budget.max_proposals)}",
            f"trained {_out_of(counts['evaluated'], budget.max_evaluations)}",
            f"pruned {counts['pruned']}",
        ]
        if tally.coverage is not None:
            parts.append(f"coverage {tally.coverage:.2f}")
        if tally.best:
            parts.append(f"best {tally.best.accuracy:.1%}")
        share = self._share(tally)
        if self._started and share > self._initial_share:
            pace = (time.monotonic() - self._started) / (share - self._initial_share)
            parts.append(f"{timedelta(seconds=round(pace * max(0, 1 - share)))} left")
        return "  ".join(parts)


def _out_of(count: int, limit: int | None) -> str:
    return f"{count}/{limit}" if limit else str(count)


def closing_lines(summary: Summary, delta: float | None) -> list[str]:
    counts = {"evaluated": summary.evaluated, "pruned": summary.pruned}
    counts |= {"over a limit": summary.infeasible, "failed": summary.failed}
    outcomes = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    rows = [("Proposals", f"{summary.proposed}: {outcomes}" if outcomes else "0")]
    if summary.pruned or summary.audited:
        audits = f", net of {summary.audited} audits" if summary.audited else ""
        saved = f"saved {summary.pruned} evaluations ({summary.prune_rate:.0%}){audits}"
        rows.append(("Pruning", f"{saved}, at tau {summary.tau:.4g}"))
    if summary.cache_hits:
        rows.append(
            ("Cache", f"saved {summary.cache_hits} trainings; {summary.trainings} were run")
        )
    if summary.pruned and (lost := summary.good_lost):
        interval = f"{lost.confidence:.0%} interval {lost.low:.0%} to {lost.high:.0%}"
        rows.append(("Good ones lost", f"about {lost.estimate:.0%} ({interval})"))
    elif summary.pruned:
        rows.append(("Good ones lost", "unknown: set gate.audit_rate above 0 to estimate it"))
    if summary.coverage is not None and delta is not None and (summary.pruned or summary.audited):
        overall = summary.coverage_all_proposals
        scope = "only" if overall is None else f"and about {overall:.3f} on all proposals"
        rows.append(("Coverage", f"{summary.coverage:.3f} on trained candidates {scope}"))
    if best := summary.best:
        rows += [
            ("Best", f"trial {best.trial}: accuracy {best.accuracy:.2%}, reward {best.reward:.4f}"),
            ("", best.description),
        ]
        rows += [("", cost_text(best.costs))] if best.costs else []
    return [f"  {title:<16}{text}" for title, text in rows]

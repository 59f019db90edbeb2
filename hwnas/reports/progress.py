"""The charts of how one search went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hwnas.conformal.base import Array
from hwnas.reports.curves import best_so_far, coverage_by_depth, running_coverage, running_loss
from hwnas.runs.journal import History
from hwnas.runs.summary import Summary, summary_rows
from hwnas.support.sections import COLOURS, GREY, Rows, Section
from hwnas.support.wording import as_title
from hwnas.trials.trial import Trial, results

MAX_CURVES = 150
OUTCOME_COLOURS = {
    "evaluated": COLOURS[0], "audited": COLOURS[3], "from the cache": COLOURS[5],
    "stopped early": COLOURS[4], "scouted": "#7a5cb0", "pruned": COLOURS[2], "probed": "#b9c2cb",
    "over a limit": GREY, "failed": COLOURS[1], "unfinished": COLOURS[6],
}  # fmt: skip
# The rows of the terminal's summary that the page has nowhere else, under its own titles.
_MEASURES = {
    "Stalled": "Stalled", "Coverage": "Coverage", "Good ones lost": "Good candidates pruned",
    "Good stopped": "Good candidates stopped", "Stopping": "Training spent",
    "Surrogate": "Error of the predicted reward", "Cache": "Cache", "Workers": "Workers",
}  # fmt: skip


def progress_section(history: History, summary: Summary) -> Section:
    section, header, trials = Section("The search"), history.header, history.trials
    stalled, measures = summary.stalled, summary_rows(summary, header)
    section.facts = [(_MEASURES[k], f"{as_title(text)}.") for k, text in measures if k in _MEASURES]
    if summary.pruned or summary.good_stopped:
        section.note = (
            "A good candidate is one whose reward would have reached the threshold τ. An audit "
            "evaluates a random candidate that would have been given up, to count such losses."
        )

    @contextmanager
    def chart(caption: str, x: str, y: str, rows: Rows, name: str) -> Iterator[Axes]:
        """A chart whose figure and numbers both say whether the run stalled."""
        numbers = [[*rows[0], "stalled"], *([*row, stalled] for row in rows[1:])]
        with section.chart(caption, x, y, numbers, name) as axes:
            yield axes
            if stalled:
                axes.set_title("The run stalled", color=COLOURS[1], loc="right", size=9)

    if len(results(trials)) > 1:
        best, titles = best_so_far(trials, header.course), ("evaluations", "reward")
        rows: Rows = [[*titles], *_counted(best)]
        with chart("The best reward so far.", *titles, rows, "best reward so far") as axes:
            axes.step(np.arange(len(best)) + 1, best, ".-", where="post", markevery=[-1])
    if any(trial.status in ("pruned", "stopped", "scouted") for trial in trials):
        rows = _outcome_counts(trials)
        caption = "What became of the candidates, as they were proposed."
        with chart(caption, "proposals", "count", rows, "outcomes") as axes:
            _stack_outcomes(axes, rows)
    if len(raced := [trial for trial in trials if trial.curve][-MAX_CURVES:]) > 1:
        score = header.chosen.score
        caption = f"Learning curves of {len(raced)} trials: the {score} at each checkpoint."
        rows = [["trial", "status", "step", score]]
        rows += [[t.number, outcome_of(t), *rung] for t in raced for rung in t.curve.items()]
        rows += [
            [t.number, outcome_of(t), "end", t.accuracy] for t in raced if t.accuracy is not None
        ]
        with chart(caption, "checkpoint (epoch or step)", score, rows, "rungs") as axes:
            _draw_curves(axes, raced)
    if (target := header.coverage_target) and len(coverage := running_coverage(trials)) > 1:
        caption = "Running coverage: the share of evaluated rewards that stayed under their bound."
        titles = "evaluations after the warm-up", "coverage"
        with chart(caption, *titles, [[*titles], *_counted(coverage)], "running coverage") as axes:
            axes.plot(np.arange(len(coverage)) + 1, coverage)
            axes.axhline(target, color=GREY, linestyle="--", label=f"1 - δ = {target:g}")
    if target and len(depths := coverage_by_depth(trials)) > 1:
        shares, counts = np.array(list(depths.values())).T
        caption = f"Coverage by depth, from {counts.min():.0f} to {counts.max():.0f} trials each."
        rows = [["depth", "coverage", "trials"], *([d, *pair] for d, pair in depths.items())]
        with chart(caption, "depth", "coverage", rows, "coverage by depth") as axes:
            axes.plot(list(depths), shares, "o-")
            axes.axhline(target, color=GREY, linestyle="--", label=f"1 - δ = {target:g}")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if (delta := header.loss_target) and (lost := running_loss(header, trials)):
        caption = "The share of good proposals pruned so far, as audits estimate it (95% interval)."
        titles = "proposals", "good ones lost"
        rows = [
            [*titles, "low", "high"],
            *([n, s.estimate, s.low, s.high] for n, s in lost.items()),
        ]
        with chart(caption, "proposals", "share pruned", rows, "good ones lost") as axes:
            proposals, estimate, low, high = np.transpose(rows[1:])
            axes.plot(proposals, estimate, ".-", markevery=[-1])
            axes.fill_between(proposals, low, high, alpha=0.15, linewidth=0)
            axes.axhline(delta, color=GREY, linestyle="--", label=f"δ = {delta:g}")
    return section


def _counted(values: Array) -> Rows:
    """Each known value, after its place from 1."""
    return [[place, v] for place, v in enumerate(values.tolist(), start=1) if np.isfinite(v)]


def _draw_curves(axes: Axes, trials: Sequence[Trial]) -> None:
    """Plots each trial's scores, with the rungs evenly spaced and the final score after them."""
    steps = sorted({step for trial in trials for step in trial.curve})
    colours = OUTCOME_COLOURS | {"trained to the end": COLOURS[0]}
    unnamed = dict(colours)
    for trial in sorted(trials, key=lambda trial: trial.status == "stopped"):
        points = {steps.index(step): score for step, score in trial.curve.items()}
        kind = outcome_of(trial)
        if trial.accuracy is not None:
            points[len(steps)] = trial.accuracy
            kind = "audited" if trial.stop_audited else "trained to the end"
        label = kind if unnamed.pop(kind, None) else None
        axes.plot([*points], [*points.values()], ".-", lw=0.7, color=colours[kind], label=label)
    ticks = range(0, len(steps), 1 + len(steps) // 8)
    axes.set_xticks([*ticks, len(steps)], [*(f"{steps[i]:g}" for i in ticks), "end"])


def outcome_of(trial: Trial) -> str:
    """How a trial ended, for people."""
    if trial.status != "evaluated":
        names = {"infeasible": "over a limit", "pending": "unfinished", "stopped": "stopped early"}
        return names.get(trial.status, trial.status)
    if trial.probed:
        return "probed"
    audited = trial.audited or trial.stop_audited
    return "audited" if audited else "from the cache" if trial.cached else "evaluated"


def _outcome_counts(trials: Sequence[Trial]) -> Rows:
    """How many of the proposals so far ended in each way, under a row of titles."""
    outcomes = np.array([outcome_of(trial) for trial in trials])
    steps = np.unique(np.linspace(0, len(trials), 400).astype(int))
    present = [name for name in OUTCOME_COLOURS if name in outcomes and name != "unfinished"]
    totals = [np.r_[0, np.cumsum(outcomes == name)][steps] for name in present]
    return [["proposals", *present], *np.column_stack([steps, *totals]).tolist()]


def _stack_outcomes(axes: Axes, counts: Rows) -> None:
    names, (steps, *totals) = counts[0][1:], np.transpose(counts[1:])
    labels = [f"{name} {total[-1]}" for name, total in zip(names, totals, strict=True)]
    colours = [OUTCOME_COLOURS[name] for name in names]
    axes.stackplot(steps, totals, labels=labels, colors=colours, alpha=0.85)

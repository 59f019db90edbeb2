"""The page that compares runs: a panel for each problem, a line for each method, and bands over
seeds."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hwnas.conformal.base import Array
from hwnas.reports.curves import best_so_far, coverage_by_depth, running_coverage
from hwnas.reports.page import render
from hwnas.runs.journal import History
from hwnas.runs.scores import score_text
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Summary, Tally
from hwnas.support.sections import COLOURS, GREY, Section

SEED_KEYS = ("seed_everything", "seed", "proxy.seed")
METHOD_PARTS = ("filter", "proposer", "gate", "stopper")
FEW_POINTS, MAX_POINTS = 25, 400
Curve = Mapping[float, float]


@dataclass(frozen=True)
class Entry:
    """One run of the comparison."""

    name: str
    history: History
    summary: Summary
    problem: str
    method: str

    @property
    def target(self) -> float | None:
        delta = self.history.header.delta
        return None if delta is None else round(1 - delta, 9)

    @property
    def aims_at_coverage(self) -> bool:
        return bool(self.history.header.coverage_target) and self.summary.coverage is not None


def _labels(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names each run by the values in which the runs differ. A class's own keys count only against
    runs of the same class, and a part's label leaves out the keys that its class implies."""

    def differs(key: str, own: Mapping[str, Any]) -> bool:
        part = key.partition(".")[0]
        peers = [s for s in settings if part == key or s.get(part) == own.get(part)]
        return len({json.dumps(peer.get(key)) for peer in peers}) > 1

    def shown(key: str, value: object) -> str:
        if key.endswith("path") and value:
            folders = [Path(other[key]).absolute().parent for other in settings if other.get(key)]
            value = os.path.relpath(str(value), os.path.commonpath(folders))
        return f"{key}={value}" if "." in key or not isinstance(value, str) else value

    return [", ".join(shown(k, v) for k, v in own.items() if differs(k, own)) for own in settings]


def grouped_runs(histories: Mapping[str, History]) -> list[Entry]:
    problems, methods = [], []
    for history in histories.values():
        settings = flat_settings(history.header.settings)
        kept = {k: v for k, v in settings.items() if k not in (*SEED_KEYS, "filter.delta")}
        methods.append({k: v for k, v in kept.items() if k.partition(".")[0] in METHOD_PARTS})
        problems.append({k: v for k, v in kept.items() if k not in methods[-1]})
    problem_labels, method_labels = _labels(problems), {}
    for label in set(problem_labels):  # each problem may have its own tau, say
        members = [index for index, other in enumerate(problem_labels) if other == label]
        for index, text in zip(members, _labels([methods[i] for i in members]), strict=True):
            method_labels[index] = text or str(methods[index].get("filter", "all runs"))
    return [
        Entry(name, h, Tally(h.header, h.trials).summary(), problem_labels[i], method_labels[i])
        for i, (name, h) in enumerate(histories.items())
    ]


def _by(key: Callable[[Entry], Any], runs: Iterable[Entry]) -> dict[Any, list[Entry]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _sampled(values: Array, step: int) -> Curve:
    kept = (index for index in range(0, len(values), step) if np.isfinite(values[index]))
    return {index + 1: values[index] for index in kept}


class _Plotter:
    """Draws bands over seeds, with each method in the same colour in every chart."""

    def __init__(self, runs: Sequence[Entry]) -> None:
        styles = list(product(("-", "--", ":", "-."), COLOURS))
        methods = dict.fromkeys(run.method for run in runs)
        self._styles = {method: styles[i % len(styles)] for i, method in enumerate(methods)}

    def bands(self, axes: Axes, runs: Iterable[Entry], curve: Callable[[Entry], Curve]) -> None:
        """The mean over seeds, in a band from their lowest to their highest."""
        for method, seeds in _by(lambda run: run.method, runs).items():
            points = defaultdict(list)
            for x, y in (point for run in seeds for point in curve(run).items()):
                points[x].append(y)
            # Runs end at different counts, and the mean would jump as each dropped out.
            needed = len(seeds) if len(points) >= FEW_POINTS else 1
            if not (xs := sorted(x for x, ys in points.items() if len(ys) >= needed)):
                continue
            line, colour = self._styles[method]
            low, mean, high = ([f(points[x]) for x in xs] for f in (np.min, np.mean, np.max))
            marker = "o" if len(xs) < FEW_POINTS else None
            axes.plot(xs, mean, line, color=colour, marker=marker, markersize=4, label=method)
            if len(xs) > 1:
                axes.fill_between(xs, low, high, color=colour, alpha=0.15, linewidth=0)
            else:
                axes.vlines(xs, low, high, color=colour, alpha=0.5)


def comparison_page(histories: Mapping[str, History]) -> str:
    runs = grouped_runs(histories)
    plot, problems = _Plotter(runs), _by(lambda run: run.problem, runs)
    steering = Section("Realized against requested coverage", "The grey line is exact calibration.")
    running = Section("Running coverage", "On trained candidates. The grey line is the target.")
    by_depth = Section("Coverage by depth", "On trained candidates. The grey line is the target.")
    savings, quality = Section("Savings"), Section("Best reward so far")
    step = 1 + max(run.summary.evaluated for run in runs) // MAX_POINTS

    def at_target(measure: str) -> Callable[[Entry], Curve]:
        return lambda run: {run.target or 0: getattr(run.summary, measure)}

    for problem, members in problems.items():
        if bounded := [run for run in members if run.aims_at_coverage]:
            with steering.chart(problem, "requested coverage, 1 - δ", "coverage") as axes:
                ends = [f(run.target or 0 for run in bounded) for f in (min, max)]
                axes.plot(diagonal := [ends[0] - 0.02, ends[1] + 0.02], diagonal, color=GREY)
                plot.bands(axes, bounded, at_target("coverage"))
        if any(run.summary.pruned for run in members):
            with savings.chart(problem, "1 - δ", "share pruned") as axes:
                plot.bands(axes, (run for run in members if run.target), at_target("prune_rate"))
        unfiltered = [run for run in members if run.target is None]
        targets = _by(lambda run: run.target, (run for run in members if run.target))
        for target, same in sorted(targets.items(), reverse=True) or [(0, [])]:
            caption = ", ".join(filter(None, [problem, f"δ = {1 - target:g}" if target else ""]))
            with quality.chart(caption, "evaluations", "reward") as axes:
                plot.bands(
                    axes,
                    same + unfiltered,
                    lambda r: _sampled(
                        best_so_far(r.history.trials, r.history.header.course), step
                    ),
                )
                _zoom_past_the_start(axes)
            if not (same := [run for run in same if run.aims_at_coverage]):
                continue
            with running.chart(caption, "evaluations after the warm-up", "coverage") as axes:
                axes.axhline(target, color=GREY)
                plot.bands(axes, same, lambda r: _sampled(running_coverage(r.history.trials), step))
            if any(len(_depth_curve(run)) > 1 for run in same):
                with by_depth.chart(caption, "depth", "coverage") as axes:
                    axes.axhline(target, color=GREY)
                    plot.bands(axes, same, _depth_curve)
                    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    facts = [("Lines", "means over seeds"), ("Bands", "from the lowest seed to the highest")]
    sections = [steering, running, by_depth, savings, quality, _table(runs)]
    return render(f"{len(runs)} runs", facts, sections)


def _zoom_past_the_start(axes: Axes) -> None:
    """Fits the y axis to the later rewards, whose differences the first few would flatten."""
    if means := [np.asarray(line.get_ydata()) for line in axes.lines]:
        low, high = min(mean[len(mean) // 25] for mean in means), max(map(max, means))
        if high > low:
            axes.set_ylim(low - 0.3 * (high - low), high + 0.3 * (high - low))


def _depth_curve(run: Entry) -> Curve:
    return {depth: share for depth, (share, _) in coverage_by_depth(run.history.trials).items()}


def _best_score(run: Entry) -> str | None:
    """The best score with its name, since runs may score by accuracy or by likelihood."""
    name, best = run.history.header.chosen.score, run.summary.best
    return f"{name} {score_text(name, best.accuracy, best.interval)}" if best else None


def _table(runs: Sequence[Entry]) -> Section:
    parent = os.path.commonpath([Path(run.name).absolute() for run in runs])
    measures = ("proposed", "evaluated", "prune_rate", "coverage")
    header = ["run", "method", "δ", "seed", *measures, "best score", "best reward", "problem"]
    rows = [
        [
            os.path.relpath(run.name, parent),
            run.method,
            run.history.header.delta,
            run.history.header.seed,
            *(getattr(run.summary, measure) for measure in measures),
            _best_score(run),
            run.summary.best and run.summary.best.reward,
            run.problem,
        ]
        for run in runs
    ]
    return Section("Runs", header=header, rows=rows)

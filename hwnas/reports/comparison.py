"""The page that compares runs: a panel for each problem, a line for each method, and bands over
seeds. A stalled run is drawn apart, and counts in no mean."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from hwnas.conformal.base import Array
from hwnas.reports.curves import best_so_far, coverage_by_depth, running_coverage
from hwnas.reports.entries import NO_SEARCH, Entry, run_rows
from hwnas.reports.page import Page, Step, Verdict
from hwnas.runs.scores import score_text
from hwnas.support.sections import COLOURS, GREY, Folded, Highlight, Rows, Section
from hwnas.support.wording import counted

MOST_GAPS = 5  # other methods that the verdict names
FEW_POINTS, MAX_POINTS, MAX_CELLS = 25, 400, 8
LONG_LABEL = 70  # characters
STYLES = [*product(("-", "--", "-."), COLOURS)]
BANDS = "In every chart, a line is the mean over seeds, and its band spans them all."
STALLED = (
    "{} of {} runs, whose filters came to prune nearly every proposal. Their coverage is no "
    "evidence. Each is drawn apart as a cross, and is in no mean."
)
Curve = Mapping[float, float]
Label = Callable[[Entry], str]
_METHOD: Label = attrgetter("method")


def _by(key: Callable[[Entry], Any], runs: Iterable[Entry]) -> dict[Any, list[Entry]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _sampled(values: Array, step: int) -> Curve:
    kept = sorted({*range(0, len(values), step), len(values) - 1} - {-1})
    return {index + 1: values[index] for index in kept if np.isfinite(values[index])}


def _point(x: float | None, y: float | None) -> Curve:
    return {} if x is None or y is None else {x: y}


class _Plotter:
    """Draws bands over seeds, with each line in the same style in every chart."""

    def __init__(self, runs: Sequence[Entry]) -> None:
        self._styles: dict[Label, dict[str, tuple[str, str]]] = defaultdict(dict)
        for run in runs:
            self._style(_METHOD, run.method)

    @contextmanager
    def chart(
        self,
        section: Section,
        caption: str,
        titles: tuple[str, str],
        runs: Sequence[Entry],
        curve: Callable[[Entry], Curve],
        label: Label = _METHOD,
    ) -> Iterator[Axes]:
        """A chart with a line for each `label`. The caller adds to its axes."""
        numbers: Rows = [["line", *titles, "lowest", "highest", "runs", "stalled"]]
        name = f"{section.title} {caption}"
        with section.chart(caption, *titles, numbers, name) as axes:
            for line, seeds in _by(label, runs).items():
                style, colour = self._style(label, line)
                healthy = [curve(run) for run in seeds if not run.summary.stalled]
                rows = _band(axes, healthy, style, colour, line)
                numbers += [[line, *row, False] for row in rows]
                for points in (curve(run) for run in seeds if run.summary.stalled):
                    xs, ys = [*points], [*points.values()]
                    axes.plot(xs, ys, ":", color=colour, linewidth=1)
                    axes.plot(xs[-1:], ys[-1:], "x", color=colour, markersize=7, zorder=3)
                    numbers += [[line, x, y, y, y, 1, True] for x, y in points.items()]
            if any(run.summary.stalled for run in runs):
                axes.plot([], [], "x", color="black", label="stalled")
            yield axes

    def _style(self, label: Label, line: str) -> tuple[str, str]:
        known = self._styles[label]
        return known.setdefault(line, STYLES[len(known) % len(STYLES)])


def _band(axes: Axes, curves: Sequence[Curve], style: str, colour: str, label: str) -> Rows:
    """Draws the mean of the curves, in a band from their lowest to their highest. Returns each x
    with those three, and the number of curves behind it."""
    points = defaultdict(list)
    for x, y in (point for curve in curves for point in curve.items()):
        points[x].append(y)
    # Runs end at different counts, and the mean would jump as each dropped out.
    is_long = any(len(curve) >= FEW_POINTS for curve in curves)
    xs = sorted(x for x, ys in points.items() if not is_long or len(ys) == len(curves))
    mean, low, high = ([float(f(points[x])) for x in xs] for f in (np.mean, np.min, np.max))
    marker = None if is_long else "o"
    axes.plot(xs, mean, style, color=colour, marker=marker, markersize=4, label=label)
    if len(xs) > 1:
        axes.fill_between(xs, low, high, color=colour, alpha=0.15, linewidth=0)
    elif xs:
        axes.vlines(xs, low, high, color=colour, alpha=0.5)
    return [[x, *values, len(points[x])] for x, *values in zip(xs, mean, low, high, strict=True)]


def comparison_page(runs: Sequence[Entry]) -> Page:
    titled, searched = _problem_titles(runs), [run for run in runs if run.method != NO_SEARCH]
    plot, problems = _Plotter(searched), _by(lambda run: titled[run.problem], searched)
    steering = Section(
        "Realized against requested coverage",
        "Coverage is the share of evaluated candidates whose reward stayed under the filter's "
        "upper bound. A filter aims at 1 - δ, which is the grey line.",
    )
    running = Section("Running coverage", "After each evaluation. The grey line is the target.")
    by_depth = Section("Coverage by depth", "By the network's depth. The grey line is the target.")
    savings = Section("Savings", "The share of the proposals that were pruned with no evaluation.")
    quality = Section("Best reward so far", "Against the number of whole evaluations spent.")
    rewards = Section(
        "Best reward", "A filter prunes a candidate whose bound at risk δ is below the threshold τ."
    )
    step = 1 + max(run.summary.evaluated for run in runs) // MAX_POINTS

    def progress(run: Entry) -> Curve:
        return _sampled(best_so_far(run.history.trials, run.history.header.course), step)

    def coverage_so_far(run: Entry) -> Curve:
        return _sampled(running_coverage(run.history.trials), step)

    for problem, members in problems.items():
        filtered = [run for run in members if run.target]
        unfiltered = [run for run in members if run.target is None]
        if bounded := [run for run in members if run.aims_at_coverage]:
            titles = "requested coverage, 1 - δ", "coverage"
            with plot.chart(
                steering, problem, titles, bounded, lambda r: _point(r.target, r.summary.coverage)
            ) as axes:
                ends = [f(run.target or 0 for run in bounded) for f in (min, max)]
                diagonal = [ends[0] - 0.02, ends[1] + 0.02]
                axes.plot(diagonal, diagonal, color=GREY, zorder=1)
        if any(run.summary.pruned for run in members):
            titles = "1 - δ", "share pruned"
            with plot.chart(
                savings, problem, titles, filtered, lambda r: _point(r.target, r.summary.prune_rate)
            ) as axes:
                axes.set_ylim(0, 1.1 * max(run.summary.prune_rate for run in members))
        _add_best_rewards(rewards, plot, problem, filtered, unfiltered)
        for target, same in sorted(_by(attrgetter("target"), filtered).items())[::-1] or [(0, [])]:
            caption = _joined(problem, f"δ = {1 - target:g}" if target else "")
            titles = "evaluations", "reward"
            with plot.chart(quality, caption, titles, same + unfiltered, progress) as axes:
                _zoom_past_the_start(axes)
            if not (same := [run for run in same if run.aims_at_coverage]):
                continue
            titles = "evaluations after the warm-up", "coverage"
            with plot.chart(running, caption, titles, same, coverage_so_far) as axes:
                axes.axhline(target, color=GREY, zorder=1)
            if any(len(_depth_curve(run)) > 1 for run in same):
                with plot.chart(
                    by_depth, caption, ("depth", "coverage"), same, _depth_curve
                ) as axes:
                    axes.axhline(target, color=GREY, zorder=1)
                    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    sections = [steering, rewards, savings, running, by_depth, quality]
    for section in [section for section in sections if section.charts][:1]:
        section.note += f" {BANDS}"
    facts = []
    if stalled := sum(run.summary.stalled for run in runs):
        facts.append(("Stalled", STALLED.format(stalled, len(runs))))
    sections.append(_table(runs, titled))
    return Page(f"{len(runs)} runs", _verdict(runs), facts, sections, ["A comparison"])


def _problem_titles(runs: Sequence[Entry]) -> dict[str, str]:
    """Problems that differ in many settings are numbered. The table of runs spells them out."""
    labels = [*dict.fromkeys(run.problem for run in runs)]
    is_long = max(map(len, labels)) > LONG_LABEL
    return {label: f"problem {n}" if is_long else label for n, label in enumerate(labels, 1)}


def _verdict(runs: Sequence[Entry]) -> Verdict:
    """Rewards compare only within one problem, and stalled runs are no evidence."""
    healthy, highlights = [run for run in runs if not run.summary.stalled], []
    problems, stalled = len({run.problem for run in runs}), len(runs) - len(healthy)
    methods = counted(len({run.method for run in runs}), "method")
    sentences = [
        f"These are {len(runs):,} searches, by {methods} on {counted(problems, 'problem')}."
    ]
    steps = [Step("See one of them in full:", "hwnas report RUN")]
    if problems == 1 and (scored := [run for run in healthy if run.best_reward is not None]):
        best = max(scored, key=lambda run: run.best_reward or 0)
        ties = sum(run.best_reward == best.best_reward for run in scored) - 1
        text = f"Found by {best.name}." + f" It ties with {counted(ties, 'other')}." * bool(ties)
        highlights.append(Highlight("best reward", f"{best.best_reward:.4g}", text))
        sentences.append(f"The best reward is {best.best_reward:.4g}.")
    if any(run.history.trials and run.history.trials[0].architecture for run in runs):
        steps.append(Step("Train a run's best candidates in full:", "hwnas train RUN"))
    if bounded := [run for run in healthy if run.aims_at_coverage]:
        highlights.append(_coverage_gaps(bounded))
    if any(rates := [run.summary.prune_rate for run in healthy if run.target]):
        ends = dict.fromkeys(f"{rate:.0%}" for rate in (min(rates), max(rates)))
        text = f"Of the proposals, in {counted(len(rates), 'run')} with a filter."
        highlights.append(Highlight("pruned", " to ".join(ends), text))
    if stalled:
        text = "Their filters came to prune nearly every proposal. These figures leave them out."
        highlights.append(Highlight("stalled", counted(stalled, "run"), text, "doubtful"))
        sentences.append(f"The search stalled in {counted(stalled, 'run')}.")
    return Verdict(" ".join(sentences), highlights, steps)


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _add_best_rewards(
    section: Section,
    plot: _Plotter,
    problem: str,
    filtered: Sequence[Entry],
    unfiltered: Sequence[Entry],
) -> None:
    """The best reward against delta and against tau, where each varies, and over both."""
    fixed = [run for run in filtered if run.fixed_tau is not None]
    families = _by(attrgetter("family"), fixed)
    by_risk = _family_and_risk if len(families) > 1 else _risk
    views = ("δ", filtered, "delta", _METHOD), ("τ", fixed, "fixed_tau", by_risk)
    for symbol, runs, field, label in views:
        if len(_by(x := attrgetter(field), runs)) < 2:
            continue

        def curve(run: Entry, x: Callable[[Entry], float] = x) -> Curve:
            return _point(x(run), run.best_reward)

        caption, titles = _joined(f"Against {symbol}", problem), (symbol, "best reward")
        with plot.chart(section, caption, titles, runs, curve, label) as axes:
            for method, seeds in _by(_METHOD, (r for r in unfiltered if r.summary.best)).items():
                level = float(np.mean([run.best_reward or 0.0 for run in seeds]))
                axes.axhline(level, color=GREY, linestyle="--", zorder=1, label=method)
    for family, runs in families.items():
        _add_grid(section, _joined("Over δ and τ", family * (len(families) > 1), problem), runs)


def _risk(run: Entry) -> str:
    return f"δ = {run.delta:g}"


def _family_and_risk(run: Entry) -> str:
    return _joined(run.family, _risk(run))


def _add_grid(section: Section, caption: str, runs: Sequence[Entry]) -> None:
    """Each cell's best reward as a number, since the lines of equal rewards hide each other."""
    cells = _by(lambda run: (run.delta, run.fixed_tau), (r for r in runs if r.summary.best))
    deltas, taus = (sorted({cell[side] for cell in cells}) for side in (0, 1))
    if not all(1 < len(values) <= MAX_CELLS for values in (deltas, taus)):
        return
    numbers: Rows = [["δ", "τ", "best reward", "runs", "stalled"]]
    colours = np.full((len(deltas), len(taus)), np.nan)
    with section.chart(caption, "τ", "δ", numbers, f"{section.title} {caption}") as axes:
        for (delta, tau), seeds in sorted(cells.items()):
            row, column, lines = deltas.index(delta), taus.index(tau), []
            for stalled, alike in sorted(_by(lambda run: run.summary.stalled, seeds).items()):
                mean = float(np.mean([run.best_reward or 0.0 for run in alike]))
                numbers.append([delta, tau, mean, len(alike), stalled])
                lines.append(f"{mean:.3f}" + "\nstalled" * stalled)
                colours[row, column] = colours[row, column] if stalled else mean
            size = 8 if len(taus) < 6 and len(lines) == 1 else 6
            axes.text(column, row, "\n".join(lines), ha="center", va="center", size=size)
        known = colours[np.isfinite(colours)]
        low, high = (known.min(), known.max()) if known.size else (0, 0)
        # The scale ends at a blue that black text can be read on.
        scale = Normalize(low - 0.15 * (span := high - low or 1), high + 0.7 * span)
        axes.pcolormesh(range(len(taus)), range(len(deltas)), colours, cmap="Blues", norm=scale)
        axes.set_xticks(range(len(taus)), [f"{tau:g}" for tau in taus])
        axes.set_yticks(range(len(deltas)), [f"{delta:g}" for delta in deltas])
        axes.grid(False)


def _zoom_past_the_start(axes: Axes) -> None:
    """Fits the y axis to the later rewards, whose differences the first few would flatten."""
    if means := [ys for line in axes.lines if len(ys := np.asarray(line.get_ydata()))]:
        low, high = min(mean[len(mean) // 25] for mean in means), max(map(max, means))
        if high > low:
            axes.set_ylim(low - 0.3 * (high - low), high + 0.3 * (high - low))


def _depth_curve(run: Entry) -> Curve:
    return {depth: share for depth, (share, _) in coverage_by_depth(run.history.trials).items()}


def _table(runs: Sequence[Entry], problems: Mapping[str, str]) -> Section:
    rows = run_rows(runs)
    for row in rows:
        name, interval = row.pop("score"), [row.pop("low"), row.pop("high")]
        if (best := row["best_score"]) is not None:  # runs may score by accuracy or by likelihood
            text = score_text(name, best, None if None in interval else interval)
            row["best_score"] = f"{name} {text}"
        row["stalled"] = "stalled" if row["stalled"] else None
        if (title := problems[row["problem"]]) != row["problem"]:
            row["problem"] = Folded(title, row["problem"])
        if row["method"] == NO_SEARCH:
            row |= dict.fromkeys(("proposed", "evaluated", "prune_rate", "best_reward"))
    kept = [name for name in rows[0] if any(row[name] not in (None, "") for row in rows)]
    titles = {"delta": "δ", "tau": "τ", "coverage_count": "evaluations behind it"}
    titles |= {"prune_rate": "share pruned", "best_score": "best score in the search"}
    header = [titles.get(name, name.replace("_", " ")) for name in kept]
    return Section("The runs", header=header, rows=[[row[name] for name in kept] for row in rows])


def _coverage_gaps(runs: Sequence[Entry]) -> Highlight:
    """Each method's mean distance from its coverage target, with the least first."""
    gaps: dict[str, list[float]] = {}
    for run in runs:
        gaps.setdefault(run.family, []).append(abs((run.summary.coverage or 0) - (run.target or 0)))
    (least, best), *others = sorted((float(np.mean(own)), name) for name, own in gaps.items())
    text = f"The mean distance from 1 - δ of {best}, over {counted(len(gaps[best]), 'run')}."
    text += "".join(f" {name} has {gap:.3f}." for gap, name in others[:MOST_GAPS])
    return Highlight("coverage gap", f"{least:.3f}", text)

"""The sections that set a run's candidates side by side: against each cost, and in a table."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from hwnas.reports.progress import outcome_of
from hwnas.reports.record import Record
from hwnas.reports.words import cost_name, cost_title
from hwnas.runs.front import basis_text, front_of, front_table, outline
from hwnas.runs.journal import History
from hwnas.support.sections import COLOURS, GREY, Folded, Rows, Section
from hwnas.support.wording import as_title
from hwnas.trials.trial import Trial, pareto_front, results

MAX_ROWS, MAX_VECTOR_POINTS, MAX_COST_CHARTS, MAX_NAMED = 5000, 1500, 12, 12
LONG_DESCRIPTION = 60  # characters, past which a network's is folded away


def described(trial: Trial) -> str | Folded:
    is_long = trial.architecture is not None and len(trial.description) > LONG_DESCRIPTION
    return Folded(outline(trial), trial.description) if is_long else trial.description


def trade_offs(run: Record) -> Section:
    header, found = run.history.header, results(run.history.trials)
    score, kept = header.chosen.score, [t for t in [run.kept] if t and t.accuracy is not None]
    section = Section(f"{as_title(score)} against cost")
    varied = [cost for cost in header.costs if len({t.costs.get(cost) for t in found}) > 1]
    # A run that an earlier release began may have a cost that its later trials lack.
    varied = [cost for cost in varied if all(cost in trial.costs for trial in [*found, *kept])]
    for cost in varied[:MAX_COST_CHARTS]:
        front, values = pareto_front(found, cost), [trial.costs[cost] for trial in found]
        named = ", ".join(str(trial.number) for trial in front[:MAX_NAMED])
        caption = (
            f"{as_title(score)} against {cost_name(cost)}. The Pareto front, cheapest first, has "
            f"trials {named}{' and more' * (len(front) > MAX_NAMED)}."
        )
        numbers: Rows = [["trial", cost, score, "on the front"]]
        on_front = {trial.number for trial in front}
        numbers += [[t.number, t.costs[cost], t.accuracy, t.number in on_front] for t in found]
        name = f"{score} against {cost}"
        with section.chart(caption, cost_title(cost), score, numbers, name) as axes:
            dense = len(found) > MAX_VECTOR_POINTS
            axes.plot(*_points(found, cost), ".", color=GREY, alpha=0.5, rasterized=dense)
            axes.step(*_points(front, cost), ".-", where="post", label="Pareto front")
            axes.plot(*_points(kept, cost), "*", ms=13, color=COLOURS[1], label="kept")
            limit = header.limits.get(cost, np.inf)
            if limit <= 2 * max(values):
                axes.axvline(limit, color=COLOURS[1], linestyle=":", label="limit")
            if 0 < 30 * min(values) < max(values):
                axes.set_xscale("log")
            plain = FuncFormatter(lambda value, _: f"{value:g}")
            axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(values) > 1e4 else plain)
            axes.xaxis.set_minor_formatter(NullFormatter())
    if varied and (points := front_of(header, found, run.winner)):
        titles, section.rows = front_table(points)
        own = {"int8": "validation score in int8", f"proxy {score}": f"{score} (95% interval)"}
        section.header = [own.get(title, cost_title(title)) for title in titles]
        section.note = (
            "The table is the Pareto front: no other trial is as good in its score and in these "
            f"costs at once. The score is {basis_text(points)}"
        )
        if points[0].architecture:
            section.note += f" To train one in full, run: hwnas train {run.path} --trial=NUMBER"
    return section


def _points(trials: Sequence[Trial], cost: str) -> tuple[list[float], list[float]]:
    return [trial.costs[cost] for trial in trials], [trial.accuracy or 0.0 for trial in trials]


def trials_table(history: History) -> Section:
    """Every trial, in those columns that any of them fills."""
    trials, costs, section = history.trials, history.header.costs, Section("All trials")
    if len(trials) > MAX_ROWS:
        section.note = f"The {MAX_ROWS:,} with the highest reward. trials.csv has them all."
        trials = sorted(trials, key=lambda t: (t.reward is None, -(t.reward or 0)))[:MAX_ROWS]
    elif 2 * sum(trial.reward is None for trial in trials) > len(trials):
        section.note = "Those with a score come first, and then those that were stopped early."
        trials = sorted(trials, key=lambda t: (t.reward is None, -(t.reward or 0), not t.curve))
    score, has_penalty = history.header.chosen.score, any(t.reward != t.accuracy for t in trials)
    titles = [
        *("trial", "status", score, "95% interval", f"{score} when stopped", "reward"),
        "upper bound on the reward",
        *map(cost_title, costs),
        "architecture" if any(trial.architecture for trial in trials) else "candidate",
    ]
    rows: Rows = [
        [
            trial.number,
            outcome_of(trial) if trial.status != "failed" else f"failed: {trial.failure}",
            trial.accuracy,
            trial.interval and "{:.3f} to {:.3f}".format(*trial.interval),
            trial.curve[max(trial.curve)] if trial.curve and trial.accuracy is None else None,
            trial.reward if has_penalty else None,
            trial.bound,
            *map(trial.costs.get, costs),
            described(trial),
        ]
        for trial in trials
    ]
    filled = [i for i in range(len(titles)) if any(row[i] is not None for row in rows)]
    section.header = [titles[i] for i in filled]
    section.rows = [[row[i] for i in filled] for row in rows]
    return section

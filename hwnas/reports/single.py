"""The page about one run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullFormatter

from hwnas.architecture import Architecture
from hwnas.architecture.blocks import pair_text
from hwnas.architecture.graph import head_start, lower
from hwnas.reports.curves import best_so_far, coverage_by_depth, running_coverage, running_loss
from hwnas.reports.page import render
from hwnas.runs.assessment import Assessment
from hwnas.runs.journal import History, Round
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import Tally, summary_rows
from hwnas.runs.threshold import Events
from hwnas.runs.winner import Winner
from hwnas.support.sections import COLOURS, GREY, Section, shown
from hwnas.support.wording import counted, duration
from hwnas.tasks import Task
from hwnas.trials.trial import Trial, cost_text, pareto_front, results

MAX_ROWS = 5000
MAX_VECTOR_POINTS = 1500
MAX_COST_CHARTS = 12
MAX_CURVES = 150
_USES = {"ram_kb": ("RAM", "KiB"), "flash_kb": ("Flash", "KiB"), "latency_ms": ("Time", "ms")}
_UNKNOWN_PACE = "hwnas export gives the share of the core that the stream takes."


def single_run_page(
    name: str,
    history: History,
    winner: Winner | None,
    assessment: Assessment | None,
    task: Task | None,
) -> str:
    """A run's report as HTML. With no `task`, it shows only a trained model's score and costs."""
    header, trials = history.header, history.trials
    settings = flat_settings(header.settings)
    parts = ("space", "proposer", "filter", "filter.delta", "objective")
    facts = [("Search", ", ".join(f"{key} {settings[key]}" for key in parts if key in settings))]
    if settings.get("stopper", "NoStopper") != "NoStopper":
        facts.append(("Stopper", settings["stopper"]))
    facts += [("Limits", cost_text(header.limits))] if header.limits else []
    facts += [(f"Round {i}", _round_text(one)) for i, one in enumerate(history.rounds, 1)]
    facts += summary_rows(Tally(header, trials).summary(), header)
    if running := sum(trial.status == "pending" for trial in trials):
        facts.append(("Unfinished", f"{counted(running, 'trial')} running or interrupted"))
    best = _best(trials)
    # A journal can be cut, and so lack a finalist's trial.
    if winner and all(one.trial < len(trials) or one.set_aside for one in winner.finalists):
        facts = [("Best by proxy" if title == "Best" else title, text) for title, text in facts]
        scores = "" if assessment else f". {' '.join(winner.test_lines())}"
        facts.append(("Fully trained", f"trial {winner.trial}{scores}"))
        best = _winner(winner, trials, header.chosen.score)
    sections = [best, _trade_offs(history), _progress(history), _table(history)]
    if winner and assessment:
        of_model = task.sections(assessment) if task else ()
        sections[:1] = [*of_model, best, Section("How it was found", facts=facts)]
        facts = [(assessment.metric.capitalize(), " ".join(winner.test_lines()))]
        facts += [*(task.facts(assessment) if task else ()), *_board_facts(winner, assessment)]
    return render(name, facts, sections)


def _board_facts(winner: Winner, found: Assessment) -> list[tuple[str, str]]:
    """What the model uses of its board."""
    if not found.board:
        return []
    facts, costs = [("Board", found.board)], winner.finalists[0].costs
    stream = Events.of(found.threshold)
    for name in filter(costs.__contains__, _USES):
        title, unit = _USES[name]
        text = f"{'roughly ' * (name == 'latency_ms')}{shown(round(costs[name], 1))} {unit}"
        if stream and name == "latency_ms":  # a stream has far less time than the limit
            text += f" for one window. {stream.pace or _UNKNOWN_PACE}"
        elif limit := found.limits.get(name):
            text += f", {costs[name] / limit:.0%} of the {limit:,g} {unit} that the model may use"
        facts.append((title, text))
    return facts


def _round_text(one: Round) -> str:
    plan = one.plan
    searched = (
        f"A search of {duration(plan.search_until - plan.seconds)}" if plan.search_until else ""
    )
    parts = [f"{searched or 'No search'}: {plan.reason}."]
    for last in one.segments[-1:]:
        inherited = ", from earlier weights" * bool(plan.start)
        parts.append(f"{last.epochs * last.epoch_steps:,} training steps{inherited}.")
    ending = f"Done at {duration(one.built.seconds)}." if one.built else "Unfinished."
    return " ".join([*parts, ending])


def _winner(winner: Winner, trials: Sequence[Trial], score: str) -> Section:
    section = _best([trials[winner.trial]])
    section.title = "The winner of the full training"
    section.note += " The table has each trained model's scores on validation, with 95% intervals."
    scores = f"proxy {score}", "float", "int8"
    section.header = ["trial", *scores, "fine-tuned", "epochs", "architecture"]
    section.rows = [
        [
            one.trial,
            *one.score_texts(score, trials[one.trial].interval),
            *(one.fine_tuned, one.epochs, trials[one.trial].description),
        ]
        for one in winner.finalists
        if not one.set_aside
    ]
    return section


def _best(trials: Sequence[Trial]) -> Section:
    section = Section("The best architecture")
    for best in results(trials)[:1]:
        if architecture := best.architecture:
            section.note = "Each block's output, work and weights. Bars show its share of the work."
            section.blocks = _blocks(architecture)
        else:
            section.blocks = [_box(knob, [value]) for knob, value in best.knobs.items()]
    return section


def _box(title: str, lines: Sequence[object], share: float = 0.0) -> dict[str, Any]:
    return {"title": title, "lines": lines, "share": share}


def _blocks(architecture: Architecture) -> list[dict[str, Any]]:
    graph = lower(architecture)
    boxes = [_box("input", [architecture.task.input_shape])]
    for index, block in [*enumerate(architecture.blocks), (None, None)]:
        ops = [op for op in graph if op.block == index] if block else graph[head_start(graph) :]
        macs = sum(op.macs for op in ops)
        title, details = "head", [", ".join(op.kind.replace("_", " ") for op in ops)]
        if block:
            title = f"{block.kind} {block.window[0]}x{block.window[1]}"
            details = [f"{block.bits}-bit"]
            details += [f"stride {pair_text(block.steps)}"] * (max(block.steps) > 1)
            details += [f"expands {block.expansion}x"] * (block.expansion > 1)
            details += ["skip"] * block.skip + [f"{block.pool} pool"] * bool(block.pool)
        weight_bytes = sum(op.weights * op.bits for op in ops) / 8
        lines = [", ".join(details), ops[-1].shape, f"{macs:,} MACs"]
        lines.append(f"{weight_bytes / 1024:.1f} KiB of weights")
        boxes.append(_box(title, lines, macs / sum(op.macs for op in graph)))
    return boxes


def _trade_offs(history: History) -> Section:
    score = history.header.chosen.score
    section, found = Section(f"{score.capitalize()} against cost"), results(history.trials)
    varied = [cost for cost in history.header.costs if len({t.costs.get(cost) for t in found}) > 1]
    # A run that an earlier release began may have a cost that its later trials lack.
    varied = [cost for cost in varied if all(cost in trial.costs for trial in found)]
    for cost in varied[:MAX_COST_CHARTS]:
        front, values = pareto_front(found, cost), [trial.costs[cost] for trial in found]
        caption = f"On the front, cheapest first: trials {', '.join(str(t.number) for t in front)}."
        with section.chart(caption, cost, score) as axes:
            dense = len(found) > MAX_VECTOR_POINTS
            axes.plot(*_points(found, cost), ".", color=GREY, alpha=0.5, rasterized=dense)
            axes.step(*_points(front, cost), ".-", where="post", label="Pareto front")
            axes.plot(*_points(found[:1], cost), "*", ms=13, color=COLOURS[1], label="best reward")
            limit = history.header.limits.get(cost, np.inf)
            if limit <= 2 * max(values):
                axes.axvline(limit, color=COLOURS[1], linestyle=":", label="limit")
            if 0 < 30 * min(values) < max(values):
                axes.set_xscale("log")
            plain = FuncFormatter(lambda value, _: f"{value:g}")
            axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(values) > 1e4 else plain)
            axes.xaxis.set_minor_formatter(NullFormatter())
    return section


def _points(trials: Sequence[Trial], cost: str) -> tuple[list[float], list[float]]:
    return [trial.costs[cost] for trial in trials], [trial.accuracy or 0.0 for trial in trials]


def _progress(history: History) -> Section:
    section, trials = Section("The search"), history.trials
    if len(results(trials)) > 1:
        best = best_so_far(trials, history.header.course)
        with section.chart("The best reward so far.", "evaluations", "reward") as axes:
            axes.step(np.arange(len(best)) + 1, best, ".-", where="post", markevery=[-1])
    if any(trial.status in ("pruned", "stopped", "scouted") for trial in trials):
        with section.chart("Where the evaluations went.", "proposals", "count") as axes:
            _stack_outcomes(axes, trials)
    if len(raced := [trial for trial in trials if trial.curve][-MAX_CURVES:]) > 1:
        caption = f"The scores of the last {len(raced)} trials at each rung."
        with section.chart(caption, "step", history.header.chosen.score) as axes:
            _draw_curves(axes, raced)
    if target := history.header.coverage_target:
        _add_coverage(section, trials, target)
    if (delta := history.header.loss_target) and (lost := running_loss(history.header, trials)):
        caption = "The share of good proposals pruned so far, by the audits, with its 95% interval."
        with section.chart(caption, "proposals", "good ones lost") as axes:
            estimate, low, high = np.array([(s.estimate, s.low, s.high) for s in lost.values()]).T
            axes.plot([*lost], estimate, ".-", markevery=[-1])
            axes.fill_between([*lost], low, high, alpha=0.15, linewidth=0)
            axes.axhline(delta, color=GREY, linestyle="--", label=f"δ = {delta:g}")
    return section


def _add_coverage(section: Section, trials: Sequence[Trial], target: float) -> None:
    def mark_target(axes: Axes) -> None:
        axes.axhline(target, color=GREY, linestyle="--", label=f"1 - δ = {target:g}")

    if len(coverage := running_coverage(trials)) > 1:
        caption = "Running coverage: the share of trained candidates that stayed under their bound."
        with section.chart(caption, "evaluations after the warm-up", "coverage") as axes:
            axes.plot(np.arange(len(coverage)) + 1, coverage)
            mark_target(axes)
    if len(depths := coverage_by_depth(trials)) > 1:
        shares, counts = np.array(list(depths.values())).T
        caption = f"Coverage by depth, from {counts.min():.0f} to {counts.max():.0f} trials each."
        with section.chart(caption, "depth", "coverage") as axes:
            axes.plot(list(depths), shares, "o-")
            mark_target(axes)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_curves(axes: Axes, trials: Sequence[Trial]) -> None:
    """Plots each trial's scores, with the rungs evenly spaced and the final score after them."""
    steps = sorted({step for trial in trials for step in trial.curve})
    unnamed = {"stopped early": COLOURS[6], "audited": COLOURS[3], "trained to the end": COLOURS[0]}
    unnamed |= {"failed": COLOURS[1], "unfinished": COLOURS[4], "scouted": GREY}
    colours = dict(unnamed)
    for trial in sorted(trials, key=lambda trial: trial.status == "stopped"):
        points = {steps.index(step): score for step, score in trial.curve.items()}
        kind = _outcome(trial)
        if trial.accuracy is not None:
            points[len(steps)] = trial.accuracy
            kind = "audited" if trial.stop_audited else "trained to the end"
        label = kind if unnamed.pop(kind, None) else None
        axes.plot([*points], [*points.values()], ".-", lw=0.7, color=colours[kind], label=label)
    ticks = range(0, len(steps), 1 + len(steps) // 8)
    axes.set_xticks([*ticks, len(steps)], [*(f"{steps[i]:g}" for i in ticks), "end"])


def _outcome(trial: Trial) -> str:
    if trial.status != "evaluated":
        names = {"infeasible": "over a limit", "pending": "unfinished", "stopped": "stopped early"}
        return names.get(trial.status, trial.status)
    audited = trial.audited or trial.stop_audited
    return "audited" if audited else "from the cache" if trial.cached else "evaluated"


def _stack_outcomes(axes: Axes, trials: Sequence[Trial]) -> None:
    names = (
        "evaluated", "failed", "pruned", "audited", "from the cache", "over a limit",
        "stopped early", "scouted",
    )  # fmt: skip
    outcomes = np.array([_outcome(trial) for trial in trials])
    steps = np.unique(np.linspace(0, len(trials), 400).astype(int))
    present = {n: c for n, c in zip(names, COLOURS, strict=False) if n in outcomes}
    totals = [np.r_[0, np.cumsum(outcomes == name)][steps] for name in present]
    labels = [f"{name} {total[-1]}" for name, total in zip(present, totals, strict=True)]
    axes.stackplot(steps, totals, labels=labels, colors=list(present.values()), alpha=0.85)


def _table(history: History) -> Section:
    trials, costs, section = history.trials, history.header.costs, Section("Trials")
    if len(trials) > MAX_ROWS:
        section.note = f"The {MAX_ROWS:,} with the highest reward. trials.csv has them all."
        trials = sorted(trials, key=lambda t: (t.reward is None, -(t.reward or 0)))[:MAX_ROWS]
    has_intervals = any(trial.interval for trial in trials)
    section.header = [
        "trial",
        "status",
        history.header.chosen.score,
        *["95% interval"] * has_intervals,
        "reward",
        "bound",
        *costs,
        "architecture",
    ]
    section.rows = [
        [
            trial.number,
            _outcome(trial) if trial.status != "failed" else f"failed: {trial.failure}",
            trial.accuracy,
            *[trial.interval and "{:.3f} to {:.3f}".format(*trial.interval)] * has_intervals,
            trial.reward,
            trial.bound,
            *map(trial.costs.get, costs),
            trial.description,
        ]
        for trial in trials
    ]
    return section

"""The page about one run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from hwnas.architecture import Architecture
from hwnas.architecture.blocks import pair_text
from hwnas.architecture.graph import head_start, lower
from hwnas.reports.page import Page
from hwnas.reports.progress import outcome_of, progress_section
from hwnas.runs.assessment import Assessment
from hwnas.runs.front import basis_text, front_of, front_table, outline
from hwnas.runs.journal import History, Round
from hwnas.runs.recalibration import Recalibration
from hwnas.runs.settings import flat_settings
from hwnas.runs.summary import summarize, summary_rows
from hwnas.runs.threshold import Events
from hwnas.runs.winner import Finalist, Winner
from hwnas.support.sections import COLOURS, GREY, Rows, Section, shown
from hwnas.support.wording import as_title, counted, duration, range_note, time_text
from hwnas.tasks import Task
from hwnas.trials.trial import Trial, cost_text, pareto_front, results

MAX_ROWS = 5000
MAX_VECTOR_POINTS = 1500
MAX_COST_CHARTS = 12
LONG_DESCRIPTION = 120  # characters, past which its end is out of sight
_USES = {"ram_kb": ("RAM", "KiB"), "flash_kb": ("Flash", "KiB"), "latency_ms": ("Time", "ms")}
_EARLIER = "The test score above and the sections below were measured before the recalibration."
_UNKNOWN_PACE = "hwnas export gives the share of the core that the stream takes."


def single_run_page(
    name: str,
    history: History,
    winner: Winner | None,
    assessment: Assessment | None,
    task: Task | None,
    recalibration: Recalibration | None = None,
) -> Page:
    """A run's report. With no `task`, it shows only a trained model's score and costs."""
    header, trials = history.header, history.trials
    settings = flat_settings(header.settings)
    parts = ("space", "proposer", "filter", "filter.delta", "objective")
    facts = [("Search", ", ".join(f"{key} {settings[key]}" for key in parts if key in settings))]
    if settings.get("stopper", "NoStopper") != "NoStopper":
        facts.append(("Stopper", settings["stopper"]))
    facts += [("Limits", cost_text(header.limits))] if header.limits else []
    facts += [(f"Round {i}", _round_text(one)) for i, one in enumerate(history.rounds, 1)]
    facts += summary_rows(summary := summarize(history), header)
    if running := sum(trial.status == "pending" for trial in trials):
        facts.append(("Unfinished", f"{counted(running, 'trial')} running or interrupted"))
    best = _network("The best architecture", results(trials)[:1])
    # A journal can be cut, and so lack a finalist's trial.
    if winner and all(one.trial < len(trials) or one.set_aside for one in winner.finalists):
        facts = [("Best by proxy" if title == "Best" else title, text) for title, text in facts]
        scores = "" if assessment else f". {' '.join(winner.test_lines())}"
        facts.append(("Fully trained", f"trial {winner.trial}{scores}"))
        best = _winner(winner, trials, header.chosen.score)
    search = progress_section(history, summary.stalled)
    sections = [best, _trade_offs(history, winner), search, _table(history)]
    if winner and assessment:
        of_model = task.sections(assessment) if task else ()
        sections[:1] = [*of_model, best, Section("How it was found", facts=facts)]
        facts = [(as_title(assessment.metric), " ".join(winner.test_lines()))]
        own = task.facts(assessment) if task else []
        if recalibration:
            sections.insert(0, Section("With the training's promise", _EARLIER, facts=own))
            own = task.promise_facts(recalibration.promise) if task else []
            own.append(("Recalibrated", str(recalibration)))
        facts += [*own, *_board_facts(winner, assessment)]
    return Page(name, facts + (_credits(winner.finalists[0]) if winner else []), sections)


def _credits(model: Finalist) -> list[tuple[str, str]]:
    """The other people's networks that a model comes from, with their licences."""
    facts = []
    for title, credit in (
        ("Pretrained from", getattr(model, "pretrained", None)),
        ("Teacher", model.teacher),
    ):
        if credit:
            revision = f", revision {credit['revision']}" if credit.get("revision") else ""
            licence = credit.get("licence") or "not stated"
            facts.append((title, f"{credit.get('name')}{revision}. Licence: {licence}."))
    return facts


def _board_facts(winner: Winner, found: Assessment) -> list[tuple[str, str]]:
    """What the model uses of its board."""
    if not found.board:
        return []
    facts, costs = [("Board", found.board)], winner.finalists[0].costs
    stream = Events.of(found.threshold)
    for name in filter(costs.__contains__, _USES):
        title, unit = _USES[name]
        text = f"{shown(round(costs[name], 1))} {unit}"
        text = time_text(costs[name], found.time_range) if name == "latency_ms" else text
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
    section = _network("The winner of the full training", [trials[winner.trial]])
    section.note += " The table has each trained model's scores on validation, with 95% intervals."
    scores = f"proxy {score}", "float", "int8"
    section.header = ["trial", *scores, "fine-tuned", "epochs", "architecture"]
    section.rows = [
        [
            one.trial,
            *one.score_texts(score, trials[one.trial].interval),
            *(one.fine_tuned, one.epochs, _brief(trials[one.trial])),
        ]
        for one in winner.finalists
        if not one.set_aside
    ]
    return section


def _is_long(trial: Trial) -> bool:
    return trial.architecture is not None and len(trial.description) > LONG_DESCRIPTION


def _brief(trial: Trial) -> str:
    return outline(trial) if _is_long(trial) else trial.description


def _network(title: str, chosen: Sequence[Trial]) -> Section:
    """The blocks of the `chosen` trial, if there is one."""
    section = Section(title)
    for best in chosen:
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
            details += [f"{block.inner} inside"] * (block.inner is not None)
            details += ["skip"] * block.skip + [f"{block.pool} pool"] * bool(block.pool)
        weight_bytes = sum(op.weights * op.bits for op in ops) / 8
        lines = [", ".join(details), ops[-1].shape, f"{macs:,} MACs"]
        lines.append(f"{weight_bytes / 1024:.1f} KiB of weights")
        boxes.append(_box(title, lines, macs / sum(op.macs for op in graph)))
    return boxes


def _trade_offs(history: History, winner: Winner | None) -> Section:
    score = history.header.chosen.score
    section, found = Section(f"{score.capitalize()} against cost"), results(history.trials)
    varied = [cost for cost in history.header.costs if len({t.costs.get(cost) for t in found}) > 1]
    # A run that an earlier release began may have a cost that its later trials lack.
    varied = [cost for cost in varied if all(cost in trial.costs for trial in found)]
    for cost in varied[:MAX_COST_CHARTS]:
        front, values = pareto_front(found, cost), [trial.costs[cost] for trial in found]
        caption = f"On the front, cheapest first: trials {', '.join(str(t.number) for t in front)}."
        numbers: Rows = [["trial", cost, score, "on the front"]]
        kept = {trial.number for trial in front}
        numbers += [[t.number, t.costs[cost], t.accuracy, t.number in kept] for t in found]
        with section.chart(caption, cost, score, numbers) as axes:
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
    if varied and (points := front_of(history.header, found, winner)):
        section.header, section.rows = front_table(points)
        section.note = (
            "The table is the front: no other trial is as good in its score and these costs at "
            f"once. The score is {basis_text(points)} {range_note(history.header.time_range)}"
        ).rstrip()
        section.note += " hwnas train --trial trains any of them." * bool(points[0].architecture)
    return section


def _points(trials: Sequence[Trial], cost: str) -> tuple[list[float], list[float]]:
    return [trial.costs[cost] for trial in trials], [trial.accuracy or 0.0 for trial in trials]


def _table(history: History) -> Section:
    trials, costs, section = history.trials, history.header.costs, Section("Trials")
    if len(trials) > MAX_ROWS:
        section.note = f"The {MAX_ROWS:,} with the highest reward. trials.csv has them all."
        trials = sorted(trials, key=lambda t: (t.reward is None, -(t.reward or 0)))[:MAX_ROWS]
    elif 2 * sum(trial.reward is None for trial in trials) > len(trials):
        section.note = "Those with a score come first, and then those that reached a rung."
        trials = sorted(trials, key=lambda t: (t.reward is None, -(t.reward or 0), not t.curve))
    has_intervals = any(trial.interval for trial in trials)
    is_long = any(map(_is_long, trials))
    has_rungs = any(trial.status in ("stopped", "scouted") for trial in trials)
    section.header = [
        "trial",
        "status",
        history.header.chosen.score,
        *["95% interval"] * has_intervals,
        *["at its last rung"] * has_rungs,
        "reward",
        "bound",
        *costs,
        *["network"] * is_long,
        "architecture",
    ]
    section.rows = [
        [
            trial.number,
            outcome_of(trial) if trial.status != "failed" else f"failed: {trial.failure}",
            trial.accuracy,
            *[trial.interval and "{:.3f} to {:.3f}".format(*trial.interval)] * has_intervals,
            *[trial.curve[max(trial.curve)] if trial.curve else None] * has_rungs,
            trial.reward,
            trial.bound,
            *map(trial.costs.get, costs),
            *[outline(trial)] * is_long,
            trial.description,
        ]
        for trial in trials
    ]
    return section

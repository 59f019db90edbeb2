"""The section that draws a run's network, and lists its fully trained models."""

from collections.abc import Sequence
from typing import Any

from hwnas.architecture import Architecture
from hwnas.architecture.blocks import pair_text
from hwnas.architecture.graph import head_start, lower
from hwnas.reports.candidates import described
from hwnas.reports.record import Record, has_searched
from hwnas.support.sections import Section

_KINDS = {"plain": "conv", "inverted": "inverted residual", "separable": "separable conv"}


def network_section(run: Record) -> Section:
    if not run.kept or not (architecture := run.kept.architecture):
        knobs = run.kept.knobs if run.kept else {}
        return Section(
            "The best candidate", blocks=[_box(k, [value]) for k, value in knobs.items()]
        )
    section = Section(
        "The network",
        "Its blocks in order, each with its output's shape, multiply-accumulates (MACs) and "
        "weights. A bar shows the block's share of all MACs.",
        blocks=_blocks(architecture),
    )
    trials, score = run.history.trials, run.history.header.chosen.score
    finalists = run.winner.finalists if run.winner else ()
    # A journal can be cut, and so lack a finalist's trial.
    if models := [one for one in finalists if not one.set_aside and one.trial < len(trials)]:
        section.note += " The table has each fully trained model, the winner first."
        is_ranked = has_searched(run.history) or bool(run.history.header.chosen.probes)
        section.header = [
            "trial",
            *[f"{score} before the full training"] * is_ranked,
            *(f"validation score in {form} (95% interval)" for form in ("float", "int8")),
            *("quantization-aware fine-tuning", "epochs", "architecture"),
        ]
        section.rows = [
            [
                one.trial,
                *one.score_texts(score, trials[one.trial].interval)[not is_ranked :],
                *(one.fine_tuned, one.epochs, described(trials[one.trial])),
            ]
            for one in models
        ]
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
            kind = _KINDS.get(block.kind, block.kind)
            title = f"{len(boxes)}. {kind} {block.window[0]}x{block.window[1]}"
            details = [f"{block.bits}-bit"]
            details += [f"stride {pair_text(block.steps)}"] * (max(block.steps) > 1)
            details += [f"expands {block.expansion}x"] * (block.expansion > 1)
            details += [f"expands to {block.inner}"] * bool(block.inner)
            details += ["skip"] * block.skip + [f"{block.pool} pool"] * bool(block.pool)
        weight_bytes = sum(op.weights * op.bits for op in ops) / 8
        lines = [", ".join(details), ops[-1].shape, f"{macs:,} MACs"]
        lines.append(f"{weight_bytes / 1024:.1f} KiB of weights")
        boxes.append(_box(title, lines, macs / sum(op.macs for op in graph)))
    return boxes

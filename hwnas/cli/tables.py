"""Prints the results that come as tables."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from hwnas.runs.folder import load_history
from hwnas.runs.spreadsheet import as_table
from hwnas.runs.winner import Finalist, Winner
from hwnas.support.files import quoted
from hwnas.support.wording import counted, range_note
from hwnas.trials.trial import main_costs

if TYPE_CHECKING:
    from hwnas.pipeline.sweep import Sweep

_MEASURES = {
    "filter": {
        "prune_rate": "pruned",
        "false_discard_rate": "false discard",
        "good_lost": "good lost",
        "coverage": "coverage",
        "coverage_all_proposals": "coverage (all)",
    },
    "stopper": {"stop_rate": "stopped", "cost": "cost", "good_stopped": "good lost"},
}
_LEGENDS = {
    "filter": "pruned: of all proposals. false discard: of those pruned, the share that would have "
    "reached tau.\ngood lost: of those that would have reached tau, the share pruned. coverage: on "
    "those accepted, and on all.",
    "stopper": "stopped: of all candidates. cost: as a share of training each to its end.\ngood "
    "lost: of those that would have reached tau, the share stopped.",
}
_SWEEP_LEGEND = (
    "pruned: of all proposals. on: the evaluations behind the coverage. trained: those that the "
    "cache lacked."
)
_STALLED = (
    "stalled: the filter came to prune nearly every proposal, so its coverage is no evidence."
)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], digits: int = 2) -> None:
    """None prints as a dash. Rows are never wrapped, so that they can be piped."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(
            title, justify="right" if index and title not in ("network", "") else "left"
        )
    for row in rows:
        table.add_row(*(_cell_text(cell, digits) for cell in row))
    console = Console(markup=False, highlight=False, emoji=False, width=10_000)
    with console.capture() as captured:
        console.print(table)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")


def _cell_text(cell: object, digits: int) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.{digits}f}"
    return "-" if cell is None else str(cell)


def print_answers(answers: Sequence[Any], csv: Path | None) -> None:
    titles, *rows = as_table(answers)
    if not csv:
        if answers:  # predict has said that it found nothing
            print_table(titles, rows, getattr(answers[0], "digits", 2))
        return
    sure = f" {sum(one.sure for one in answers):,} of them are sure." if "sure" in titles else ""
    print(f"Wrote {counted(len(answers), 'answer')} to {csv}.{sure}")


def print_replays(combinations: Sequence[Any], part: str, as_json: bool) -> None:
    keys = "tau", *_MEASURES[part], "best_kept", *["stalled"] * (part == "filter")
    rows = [
        {part: name, "delta": delta} | {key: getattr(result, key) for key in keys}
        for name, delta, result in combinations
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    cells = [[name, delta and str(delta), *rest] for name, delta, *rest in map(dict.values, rows)]
    titles = [_MEASURES[part].get(key, key.replace("_", " ")) for key in keys]
    print_table([part, "delta", *titles], cells, digits=3)
    print(f"\n{_LEGENDS[part]}")
    if any(row.get("stalled") for row in rows):
        print(_STALLED)


def print_winner(winner: Winner, folder: Path, picked: Sequence[int] | None) -> None:
    costs, history = main_costs(winner.finalists[0].costs), load_history(folder.expanduser())
    score, intervals = history.header.chosen.score, {t.number: t.interval for t in history.trials}
    rows = [
        [
            one.trial,
            one.epochs,
            *one.score_texts(score, intervals.get(one.trial)),
            bool(one.fine_tuned),
            *(f"{one.costs[name]:.4g}" if name in one.costs else None for name in costs),
            one.set_aside or "",
        ]
        for one in winner.finalists
    ]
    examples = f"{winner.validation_images:,} validation examples"
    print(f"\nThis run's models, on {examples}, with 95% intervals:")
    scores = f"proxy {score}", "float", "int8"
    print_table(["trial", "epochs", *scores, "fine-tuned", *costs, ""], rows)
    if note := range_note(history.header.time_range):
        print(note)
    _print_agreement([one for one in winner.finalists if not one.set_aside])
    run = quoted(folder)
    print(f"\n{winner}")
    print(f"\nNext:  hwnas export {run}")
    for number in [number for number in picked or () if number != winner.trial][:1]:
        print(f"Or for the one that you picked:  hwnas export {run} --trial {number}")
        print(f"                                 hwnas predict {run} FILE... --trial {number}")


def _print_agreement(finalists: Sequence[Finalist]) -> None:
    from scipy.stats import spearmanr

    alike = {one.trial: one for one in reversed(finalists) if one.epochs == finalists[0].epochs}
    pairs = [(f.proxy_accuracy, f.validation_int8) for f in alike.values()]
    proxy, full = ([pair[side] or 0.0 for pair in pairs if pair[0] is not None] for side in (0, 1))
    if len(proxy) > 1 and (first := finalists[0].proxy_accuracy) is not None:
        place = 1 + sum(score > first for score in proxy)
        varied = len(proxy) > 2 and len({*proxy}) > 1 and len({*full}) > 1
        agreement = f"; rank correlation {spearmanr(proxy, full).statistic:.2f}" if varied else ""
        print(f"The proxy ranked the winner {place} of {len(proxy)}{agreement}.")


def print_sweep(sweep: "Sweep") -> None:
    members, keys = sweep.members, [*sweep.members[0].values]
    titles = "evaluated", "pruned", "coverage", "on", "best reward", "trained", ""
    rows = [
        [
            *(v if isinstance(v, str) else json.dumps(v) for v in member.values.values()),
            *(summary.evaluated, summary.prune_rate, summary.coverage, summary.coverage_count),
            summary.best and summary.best.reward,
            summary.trainings,
            "failed" if member.failure else "stalled" * summary.stalled,
        ]
        for member, summary in ((member, member.summary) for member in members)
    ]
    print()
    print_table([*keys, *titles], rows, digits=3)
    print(f"\n{_SWEEP_LEGEND}")
    if any(member.summary.stalled for member in members):
        print(_STALLED)
    print(f"\nWrote {sweep.report}, with its figures beside it.")

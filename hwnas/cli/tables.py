"""Prints the results that come as tables."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from hwnas.runs.folder import load_history
from hwnas.runs.scores import score_text
from hwnas.runs.spreadsheet import as_table
from hwnas.runs.winner import Finalist, Winner
from hwnas.support.files import quoted
from hwnas.trials.trial import Trial, main_costs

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


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], digits: int = 2) -> None:
    """None prints as a dash. Rows are never wrapped, so that they can be piped."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left")
    for row in rows:
        table.add_row(*(_cell_text(cell, digits) for cell in row))
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)


def _cell_text(cell: object, digits: int) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.{digits}f}"
    return "-" if cell is None else str(cell)


def print_answers(answers: Sequence[Any], csv: Path | None) -> None:
    titles, *rows = as_table(answers)
    if not csv:
        print_table(titles, rows)
        return
    sure = f" {sum(one.sure for one in answers):,} of them are sure." if "sure" in titles else ""
    print(f"Wrote {len(answers):,} answers to {csv}.{sure}")


def print_replays(combinations: Sequence[Any], part: str, as_json: bool) -> None:
    keys = "tau", *_MEASURES[part], "best_kept"
    rows = [
        {part: name, "delta": delta} | {key: getattr(result, key) for key in keys}
        for name, delta, result in combinations
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    cells = [[name, delta and str(delta), *rest] for name, delta, *rest in map(dict.values, rows)]
    print_table([part, "delta", "tau", *_MEASURES[part].values(), "best kept"], cells, digits=3)
    print(f"\n{_LEGENDS[part]}")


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
    _print_agreement([one for one in winner.finalists if not one.set_aside])
    run = quoted(folder)
    print(f"\n{winner}")
    print(f"\nNext:  hwnas export {run}")
    if picked and winner.trial not in picked:
        print(f"Or for the one that you picked:  hwnas export {run} --trial {picked[0]}")


def _print_agreement(finalists: Sequence[Finalist]) -> None:
    from scipy.stats import spearmanr

    alike = {one.trial: one for one in reversed(finalists) if one.epochs == finalists[0].epochs}
    proxy, full = zip(*((f.proxy_accuracy, f.validation_int8) for f in alike.values()), strict=True)
    if len(proxy) > 1:
        place = 1 + sum(score > finalists[0].proxy_accuracy for score in proxy)
        varied = len(proxy) > 2 and len({*proxy}) > 1 and len({*full}) > 1
        agreement = f"; rank correlation {spearmanr(proxy, full).statistic:.2f}" if varied else ""
        print(f"The proxy ranked the winner {place} of {len(proxy)}{agreement}.")


def print_front(front: Sequence[Trial], run: Path) -> None:
    score = load_history(run.expanduser()).header.chosen.score
    costs = main_costs(front[0].costs) if front else []
    rows = [
        [
            trial.number,
            score_text(score, trial.accuracy or 0.0, trial.interval),
            *(f"{trial.costs[name]:.4g}" for name in costs),
        ]
        for trial in front
    ]
    print_table(["trial", f"proxy {score}", *costs], rows)

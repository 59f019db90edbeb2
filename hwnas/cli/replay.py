"""`hwnas replay`: what other filters, deltas and taus would have done on a run's proposals."""

import json
from collections.abc import Sequence
from itertools import product
from math import inf
from typing import Any

import jsonargparse

from hwnas import conformal
from hwnas.cli.arguments import Parser, print_table
from hwnas.config.parse_errors import explain
from hwnas.runs.folder import load_history
from hwnas.search.gate import Gate
from hwnas.search.replay import replay
from hwnas.support.errors import HwnasError

DELTAS = (0.05, 0.1, 0.2, 0.3)
MEASURES = {
    "prune_rate": "pruned",
    "false_discard_rate": "false discard",
    "good_lost": "good lost",
    "coverage": "coverage",
    "coverage_all_proposals": "coverage (all)",
}
_LEGEND = (
    "\npruned: of all proposals. false discard: of those pruned, the share that would have reached "
    "tau.\ngood lost: of those that would have reached tau, the share pruned. coverage: on those "
    "accepted, and on all."
)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("replay", "Every combination of the listed values is replayed.")
    parser.add_argument("run", help="A run made with --filter=NoFilter or --gate.audit_rate=1.")
    parser.add_argument(
        "--filter",
        nargs="+",
        default=["ACI", "Recall"],
        help="Names, or YAML such as '{class_path: ACI, init_args: {gamma: 0.01}}'. "
        "Default: ACI Recall.",
    )
    parser.add_argument(
        "--delta", "--filter.delta", nargs="+", type=float, help="Default: 0.05 0.1 0.2 0.3."
    )
    parser.add_argument(
        "--tau", "--gate.tau", nargs="+", type=tau, help="Rewards, auto or top. Default: the run's."
    )
    parser.add_argument(
        "--warmup", "--gate.warmup", type=int, help="Default: the run's, or else each filter's own."
    )
    parser.add_argument("--audit_rate", "--gate.audit_rate", type=float)
    parser.add_argument("--json", action="store_true", help="Print JSON in place of a table.")
    options = parser.parse_args(arguments)

    history = load_history(options.run)
    stored = history.header.settings.get("gate", {})
    gate = {**stored.get("init_args", stored), "audit_rate": options.audit_rate}
    if options.warmup is not None:
        gate["warmup"] = options.warmup
    rows: list[dict[str, Any]] = []
    taus = options.tau or [gate.get("tau", "auto")]
    for name, threshold, delta in product(options.filter, taus, options.delta or DELTAS):
        filter = _filter(name, delta)
        if (
            not options.delta
            and delta < DELTAS[-1]
            and filter.min_warmup > (gate.get("warmup") or inf)
        ):
            continue  # the run's warm-up is too short for this default
        result = replay(history, filter, Gate(**{**gate, "tau": threshold}))
        measures = {key: getattr(result, key) for key in (*MEASURES, "best_kept")}
        rows.append({"filter": name, "delta": delta, "tau": result.tau, **measures})
    if options.json:
        print(json.dumps(rows, indent=2))
        return
    print_table(
        ["filter", "delta", "tau", *MEASURES.values(), "best kept"],
        [
            [
                row["filter"],
                row["delta"],
                *(None if row[key] is None else f"{row[key]:.3f}" for key in ("tau", *MEASURES)),
                "yes" if row["best_kept"] else "no",
            ]
            for row in rows
        ],
    )
    print(_LEGEND)


def tau(text: str) -> float | str:
    return text if text in ("auto", "top") else float(text)


def _filter(name: str, delta: float) -> conformal.Filter:
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--filter", type=conformal.Filter)
    try:
        parsed = parser.parse_args([f"--filter={name}", f"--filter.delta={delta}"])
        built: conformal.Filter = parser.instantiate(parsed).filter
    except (jsonargparse.ArgumentError, ValueError) as error:
        raise HwnasError(explain(str(error), [], {"filter": conformal.Filter})) from error
    return built

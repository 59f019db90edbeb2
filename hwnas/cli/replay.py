"""`hwnas replay`."""

import json
from collections.abc import Sequence

from hwnas.api.replaying import replay, replay_stoppers
from hwnas.cli.arguments import Parser, print_table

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
STOPPER_MEASURES = {"stop_rate": "stopped", "cost": "cost", "good_stopped": "good lost"}
_STOPPER_LEGEND = (
    "\nstopped: of all candidates. cost: as a share of training each to its end.\ngood lost: of "
    "those that would have reached tau, the share stopped."
)


def parser() -> Parser:
    own = Parser("replay", "Every combination of the listed values is replayed.")
    own.add_argument("run", help="A run made with --filter=NoFilter or --gate.audit_rate=1.")
    parts = own.add_mutually_exclusive_group()
    parts.add_argument(
        "--stopper",
        nargs="+",
        help="Replay these in place of filters, on a run made with --stopper.audit_rate=1.",
    )
    parts.add_argument(
        "--filter",
        nargs="+",
        default=["ACI", "Recall"],
        help="Names, or YAML such as '{class_path: ACI, init_args: {gamma: 0.01}}'. "
        "Default: ACI Recall.",
    )
    own.add_argument(
        "--delta",
        "--filter.delta",
        nargs="+",
        type=float,
        help="The risks to try. Default: 0.05 0.1 0.2 0.3.",
    )
    own.add_argument(
        "--tau", "--gate.tau", nargs="+", type=tau, help="Rewards, auto or top. Default: the run's."
    )
    own.add_argument(
        "--warmup",
        "--gate.warmup",
        type=int,
        help="Evaluations before any is given up. Default: the run's, or else each one's own.",
    )
    own.add_argument(
        "--audit_rate",
        "--gate.audit_rate",
        type=float,
        help="The chance of an audit. Default: each one's own.",
    )
    own.add_argument("--json", action="store_true", help="Print JSON in place of a table.")
    return own


def main(arguments: Sequence[str]) -> None:
    options = vars(parser().parse_args(arguments))
    as_json = options.pop("json")
    stoppers, filters = options.pop("stopper"), options.pop("filter")
    if stoppers:
        part, measures, legend = "stopper", STOPPER_MEASURES, _STOPPER_LEGEND
        combinations = replay_stoppers(stopper=stoppers, **options)
    else:
        part, measures, legend = "filter", MEASURES, _LEGEND
        combinations = replay(filter=filters, **options)
    rows = [
        {part: name, "delta": delta}
        | {key: getattr(result, key) for key in ("tau", *measures, "best_kept")}
        for name, delta, result in combinations
    ]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    print_table(
        [part, "delta", "tau", *measures.values(), "best kept"],
        [
            [
                row[part],
                row["delta"],
                *(None if row[key] is None else f"{row[key]:.3f}" for key in ("tau", *measures)),
                "yes" if row["best_kept"] else "no",
            ]
            for row in rows
        ],
    )
    print(legend)


def tau(text: str) -> float | str:
    return text if text in ("auto", "top") else float(text)

"""What filters really lose and cover over 1,000 proposals, on tables that know every reward.

A cell is a table, a proposer and a threshold tau at a percentile of the table's rewards. "Lost" is
the true share of good proposals after the warm-up that were pruned. "Skipped" is the share of all
proposals below tau that were pruned, so the warm-up and the audits count against it. True coverage
is that of all bounded proposals, including the pruned ones.

`Recall` was developed on the first two tables, and the third was kept for the final runs. Results
are kept under --out, so an interrupted run goes on where it stopped.
"""

from itertools import product
from pathlib import Path

import numpy as np

from hwnas import Gate, Search, conformal, proposers

from .common import TABLES, parser_for, print_table, resumable_map, shared_table

DELTAS, PERCENTILES = (0.05, 0.1, 0.2), (50, 80, 95)
PROPOSERS = ("Random", "PPO", "Evolution")
FILTERS = ("Recall", "ACI", "AuditedACI")


def measure(filter_name, name, proposer_name, percentile, delta, seed) -> dict[str, float]:
    table = shared_table(name)
    truth = table.known_scores()
    tau = float(np.percentile(list(truth.values()), percentile))
    if proposer_name == "PPO":
        from hwnas.proposers.ppo import PPO

        proposer = PPO()
    else:
        proposer = getattr(proposers, proposer_name)()
    filter = getattr(conformal, filter_name)(delta)
    search = Search(
        table, proposer=proposer, filter=filter, gate=Gate(tau), seed=seed, max_proposals=1000
    )
    summary = search.run()
    gated = [trial for trial in search.trials if trial.bound is not None]
    rewards = np.array([truth[tuple(trial.knobs.values())] for trial in gated])
    good, pruned = rewards >= tau, np.array([trial.status == "pruned" for trial in gated])
    lost = (good & pruned).sum() / max(good.sum(), 1)
    bad = sum(truth[tuple(trial.knobs.values())] < tau for trial in search.trials)
    result = {
        "lost": lost,
        "skipped": (~good & pruned).sum() / max(bad, 1),  # audits and the warm-up count against it
        "coverage": np.mean(rewards <= [trial.bound for trial in gated]),
    }
    if interval := summary.good_lost:
        result |= {"held": interval.low <= lost <= interval.high}
        result |= {"width": interval.high - interval.low}
    return {key: float(value) for key, value in result.items()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--filters", nargs="+", default=FILTERS, choices=FILTERS)
    parser.add_argument("--deltas", nargs="+", default=DELTAS, type=float, help="of Recall")
    parser.add_argument("--aci_deltas", nargs="+", default=[0.1], type=float, help="of both ACIs")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_filters.jsonl"))
    args = parser.parse_args()

    cells = list(product(args.tables, PROPOSERS, PERCENTILES))
    deltas = {f: args.deltas if f == "Recall" else args.aci_deltas for f in args.filters}
    jobs = [
        (name, *cell, delta, seed)
        for name in args.filters
        for cell, delta, seed in product(cells, deltas[name], range(args.seeds))
    ]
    results = resumable_map(measure, jobs, args.out, args.workers)

    def runs(key, *cell):
        """Values of the runs that match a cell, in which None matches anything."""
        return np.array([
            result[key] for job, result in results.items()
            if all(part in (None, have) for part, have in zip(cell, job, strict=False))
        ])  # fmt: skip

    def by_delta(key, name, *cell):
        return " / ".join(f"{100 * runs(key, name, *cell, d).mean():.1f}" for d in deltas[name])

    shown = [name for name in args.filters if name != "AuditedACI"]
    print(f"Mean percent of good proposals lost and of others skipped, at delta {deltas}")
    print_table(
        ["Table", "Proposer", "τ", *(f"{f} {key}" for f in shown for key in ("lost", "skipped"))],
        [
            [*cell, *(by_delta(key, f, *cell) for f in shown for key in ("lost", "skipped"))]
            for cell in cells
        ],
    )
    if "Recall" in args.filters:
        worst = max(runs("lost", "Recall", *c, d).mean() / d for c in cells for d in args.deltas)
        print(f"Recall's worst cell loses {worst:.2f} of delta")
    rows = []
    for name, delta in [(f, d) for f in args.filters for d in deltas[f]]:
        cell = name, None, None, None, delta
        error = np.abs(runs("coverage", *cell) - (1 - delta)).mean()
        row = [name, delta, "" if name == "Recall" else f"{error:.3f}", "", ""]
        if name != "ACI":
            widths = (runs("width", name, None, None, p, delta).mean() for p in PERCENTILES)
            row[3:] = f"{runs('held', *cell).mean():.3f}", " / ".join(f"{w:.2f}" for w in widths)
        rows.append(row)
    header = ["Filter", "δ", "Mean absolute error of true coverage", "95% interval holds"]
    print_table([*header, f"Its width at τ percentiles {PERCENTILES}"], rows)


if __name__ == "__main__":
    main()

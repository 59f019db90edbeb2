"""How many evaluations `Guided` needs to reach what its best peer has after 100.

Each table is searched with one cost limited to its 30th or 60th percentile. No peer pays for a
repeat or for a row over the limit, and none is told such a row's accuracy. Optuna's samplers run in
two ways: told the limit as a constraint, or repaired, with each such proposal moved to the nearest
untried row that fits.

`Guided` was developed on the first two tables, and the third was kept for the final runs. Results
are kept under --out, so an interrupted run goes on where it stopped.
"""

import math
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from hwnas import Search
from hwnas.conformal import NoFilter

from .common import TABLES, half_width, parser_for, print_table, resumable_map, shared_table
from .testbeds import peers

BUDGET = 100
COSTS = dict(zip(TABLES, ("macs_count", "latency_raspi4_ms", "latency_pi5_litert_ms"), strict=True))
PERCENTILES = (30, 60)


def best_so_far(searcher: str, name: str, percentile: int, seed: int) -> list[float]:
    table, cost = shared_table(name), COSTS[name]
    limit = float(np.percentile([table.costs(leaf)[cost] for leaf in table.leaves()], percentile))
    if searcher == "Guided":
        search = Search(
            table, filter=NoFilter(), limits={cost: limit}, seed=seed, max_evaluations=BUDGET
        )
        search.run()
        found = [trial.accuracy for trial in search.trials]
    else:
        found = peers.accuracies(searcher, peers.Oracle(table, cost, limit, BUDGET), seed)
    return np.maximum.accumulate(found).tolist()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--searchers", nargs="+", default=[*peers.PEERS, "Guided"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--gp-seeds", type=int, default=8)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_search.jsonl"))
    args = parser.parse_args()

    tasks = [(name, percentile) for name in args.tables for percentile in PERCENTILES]
    seeds = {s: range(args.gp_seeds if s.startswith("GP") else args.seeds) for s in args.searchers}
    jobs = [(s, *task, seed) for s in args.searchers for task in tasks for seed in seeds[s]]
    results = resumable_map(best_so_far, jobs, args.out, args.workers)
    columns, needed = [], []
    for task in tasks:
        curves = {s: 100 * np.array([results[s, *task, n] for n in seeds[s]]) for s in seeds}
        column = [f"{c[:, -1].mean():.2f} ± {half_width(c[:, -1]):.2f}" for c in curves.values()]
        if "Guided" in curves and len(curves) > 1:
            goal = max(c[:, -1].mean() for s, c in curves.items() if s != "Guided")
            reached = np.flatnonzero(curves["Guided"].mean(axis=0) >= goal - 1e-9)
            needed.append(reached[0] + 1 if len(reached) else math.inf)
            column.append(needed[-1] if len(reached) else f"over {BUDGET}")
        columns.append(column)
    titles = [*args.searchers, "Guided's evaluations to the best peer"]
    rows = [[title, *row] for title, row in zip(titles, zip(*columns, strict=True), strict=False)]
    print_table([f"Accuracy after {BUDGET}", *(f"{n}, p{p}" for n, p in tasks)], rows)
    if needed:
        bound = "at least " if math.inf in needed else ""
        print(f"evaluations {bound}{geometric_mean(min(n, BUDGET) for n in needed):.0f}")


if __name__ == "__main__":
    main()

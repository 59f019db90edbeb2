"""`Guided` against random search with real training, at equal numbers of distinct architectures.

    tools/bench guided resnet --data cifar10_subset.npz --limit 16

The spaces are the paper's families at the `small` scale of tools/reproduce.py. Repeats are free.
"""

from pathlib import Path

import numpy as np

from hwnas.reports.curves import best_so_far

from .common import data_file, half_width, parser_for, print_table
from .testbeds.paper import Lab

BUDGETS = (10, 20, 30)


def distinct(trials):
    """Random search is not charged for repeats."""
    firsts = {trial.description: trial for trial in reversed(trials)}
    return sorted(firsts.values(), key=lambda trial: trial.number)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("family", nargs="?", default="lenet", choices=["lenet", "resnet"])
    parser.add_argument("--data", help="default: the shared MNIST file")
    parser.add_argument("--limit", type=float, default=32, help="memory_kb")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cache_dir", type=Path)
    args = parser.parse_args()
    data = {args.family: args.data or str(data_file("images/mnist.npz"))}
    lab = Lab(Path("runs/bench_guided"), "small", data, args.workers, args.cache_dir)
    config, keys = lab.macro(args.family)
    keys |= {"objective": "Accuracy", "filter": "NoFilter", "limits": {"memory_kb": args.limit}}
    arms = {
        "Guided": {"proposer": "Guided", "max_evaluations": BUDGETS[-1]},
        "Random": {"proposer": "Random", "max_evaluations": 2 * BUDGETS[-1]},
    }
    rows = []
    for arm, runs in lab.run(args.family, (config, keys), arms, args.seeds).items():
        curves = 100 * np.array([best_so_far(distinct(r.trials))[: BUDGETS[-1]] for r in runs])
        columns = (curves[:, budget - 1] for budget in BUDGETS)
        rows.append([arm, *(f"{c.mean():.2f} ± {half_width(c):.2f}" for c in columns)])
    print_table(["Best accuracy after", *BUDGETS], rows)


if __name__ == "__main__":
    main()

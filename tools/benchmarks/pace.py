"""How fast PPO learns, by the size of its actors, on the stored tables of the paper's families.

In section 4.5 the paper's mean reward climbs from 0.25 to 0.40, and its best is 0.725: 0.32 of the
gap. `PaperPPO` has the size that comes nearest to that on ResNet. No filter runs here, and the
seeds are not those of tools/reproduce.py.
"""

from pathlib import Path

import numpy as np

from hwnas import Search
from hwnas.conformal import NoFilter
from hwnas.objectives import HardwareReward
from hwnas.proposers import PPO

from .common import half_width, parser_for, print_table, resumable_map
from .testbeds.stored_families import STORED

SIZES = ("none", "4", "8", "16", "32", "64", "64x64")
FIRST_SEED, PROPOSALS, WINDOW = 100, 1000, 100


def mean_rewards(family: str, size: str, seed: int) -> list[float]:
    """Those of each hundred proposals."""
    proposer = PPO()
    proposer.hidden = () if size == "none" else tuple(map(int, size.split("x")))
    parts = {"proposer": proposer, "filter": NoFilter(), "objective": HardwareReward()}
    search = Search(STORED[family](), seed=seed, max_proposals=PROPOSALS, **parts)
    search.run()
    return np.reshape([trial.reward for trial in search.trials], (-1, WINDOW)).mean(1).tolist()


def uniform_mean_and_best(family: str) -> tuple[float, float]:
    """The exact mean reward of a policy that has learned nothing, and the best of all leaves."""
    space, objective = STORED[family](), HardwareReward()
    leaves, scores = list(space.leaves()), space.known_scores()
    rewards = [objective.reward(scores[*leaf.values()], space.costs(leaf)) for leaf in leaves]
    return np.average(rewards, weights=[0.5 ** leaf["depth"] for leaf in leaves]), max(rewards)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("family", nargs="?", default="resnet", choices=STORED)
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="widths of the hidden layers")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first_seed", type=int, default=FIRST_SEED)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_pace.jsonl"))
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    jobs = [(args.family, size, seed) for size in args.sizes for seed in seeds]
    curves = resumable_map(mean_rewards, jobs, args.out, args.workers)
    (start, best), rows = uniform_mean_and_best(args.family), []
    for size in args.sizes:
        means = np.array([curves[args.family, size, seed] for seed in seeds])
        closed = (means[:, -1] - start) / (best - start)
        curve = " / ".join(f"{mean:.3f}" for mean in means.mean(0)[[0, 4, -1]])
        rows.append([size, curve, f"{closed.mean():.2f} ± {half_width(closed):.2f}"])
    print(f"A uniform policy's mean reward is {start:.3f}, and the best reward is {best:.3f}.")
    print_table(["Hidden layers", "Mean reward, first / fifth / last 100", "Gap closed"], rows)


if __name__ == "__main__":
    main()

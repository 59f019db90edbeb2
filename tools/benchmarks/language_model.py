"""Whether a language model can tell, in the Game of 24, a solvable state from its siblings.

    tools/bench language_model smollm2-1.7b http://127.0.0.1:11434/v1 --frontiers=5

A frontier is one solvable state and three unsolvable siblings, with two or three numbers each. AUC
is the share of those siblings that the solvable state outscores, so 0.5 is chance. Agreement is
between a forward and a reverse reading, from -1 for opposite rankings to 1 for the same. Check that
a model has a signal here before you calibrate a margin with it.
"""

import argparse
import os
from functools import cache

import numpy as np

from hwnas.frontier import Endpoint, TreeProblem

from .common import half_width, parser_for, print_table
from .testbeds import game24

RIVALS, ROUNDS = 3, 4


@cache
def endpoint(model: str, base_url: str) -> Endpoint:
    key = os.environ.get("HWNAS_LLM_API_KEY")
    return Endpoint(model, base_url, api_key=key, timeout=900, concurrency=1)


def draw_frontier(size: int, rng: np.random.Generator) -> list[game24.Numbers]:
    """Siblings with `size` numbers each. Only the first is solvable."""
    hands = game24.puzzles()
    while True:
        state = hands[rng.integers(len(hands))]
        while len(state) > size:
            good = [move for move in game24.moves(state) if game24.solvable(move)]
            bad = [move for move in game24.moves(state) if not game24.solvable(move)]
            state = good[rng.integers(len(good))]
        if len(bad) >= RIVALS:
            return [state, *(bad[i] for i in rng.choice(len(bad), RIVALS, replace=False))]


def signal(problem: TreeProblem, size: int, index: int) -> list[float]:
    """The share of rivals that the solvable state outscores, a tie counting half. Then the share of
    pairs of candidates that two paired rounds rank alike, less the share that they reverse."""
    rng = np.random.default_rng([24, size, index])
    states = draw_frontier(size, rng)
    rounds = np.array(
        problem.score_frontier(states, [rng.spawn(len(states)) for _ in range(ROUNDS)])
    )
    means = rounds.mean(axis=0).round(9)  # so that equal sums tie in any order
    first, second = np.triu_indices(len(states), 1)
    ranks = np.sign(rounds[:, first] - rounds[:, second])
    return [np.mean(np.sign(means[0] - means[1:]) + 1) / 2, np.mean(ranks[::2] * ranks[1::2])]


def main(args: argparse.Namespace) -> None:
    model, rows = endpoint(args.model, args.base_url), []
    problems = {
        args.model: game24.LanguageModelGame24((), model),
        "biased_scorer": game24.Game24((), game24.biased_scorer),
    }
    for name, problem in problems.items():
        results = np.array([[signal(problem, n, i) for n in (2, 3)] for i in range(args.frontiers)])
        columns = results[:, 0, 0], results[:, 1, 0], *results.reshape(-1, 2).T
        rows.append([name, *(f"{np.mean(c):.2f} ± {half_width(c):.2f}" for c in columns)])
    print_table(["Scorer", "AUC, two numbers", "Three", "Both", "Paired rounds' agreement"], rows)
    print(model.usage)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("model")
    parser.add_argument("base_url", help="its key, if it needs one, goes in HWNAS_LLM_API_KEY")
    parser.add_argument("--frontiers", type=int, default=15, help="of each size")
    main(parser.parse_args())

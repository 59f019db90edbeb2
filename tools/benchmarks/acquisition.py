"""Whether the paper's surrogate predicts, and whether its bound directs a search, on the tables.

    tools/bench acquisition surrogate
    tools/bench acquisition search [--readings default raw reset cross]

`surrogate` fits the MLP to 50 random rows of a table, and scores it on 2,000 others against a
constant. The paper does not say how its targets are scaled. Raw rewards spread less than the MLP's
starting noise, so hwnas standardizes them, and this part shows both.

`search` runs `Acquisition` with each kind of optimism against `Random`, with no limit on costs. The
readings are other ways to fill the paper's gaps: `raw` fits raw rewards, `reset` resets the
multiplier at each refit, and `cross` fits the widths to held-out errors. Such widths follow the
error, but the errors are largest among poor candidates, so that optimism then leads to those.

Results of `search` are kept under --out, so an interrupted run goes on where it stopped.
"""

import argparse
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from hwnas import Search
from hwnas.conformal import MLP, NoFilter, Normalized, Query, Split
from hwnas.conformal.adaptive import MIN_SCALE
from hwnas.proposers import Acquisition, Random

from .common import TABLES, half_width, parser_for, print_table, resumable_map, shared_table

ROWS, HELD_OUT = 50, 2000
OPTIMISMS = ("calibrated", "fixed", "mean")


class CrossFitted(Normalized):
    """The other reading of Eq. 10: the width learns errors that the surrogate has not fitted."""

    def _width_targets(self, features, rewards):
        errors, odd = np.empty(len(rewards)), np.arange(len(rewards)) % 2 == 1
        for number, fold in enumerate((odd, ~odd)):
            model = self._fitted_surrogate(
                features[~fold], rewards[~fold], self.calibration_seed + 2 + number
            )
            errors[fold] = np.abs(rewards[fold] - model.predict(features[fold]))
        return errors


class RememberedMLP(MLP):
    """The arms of a seed share their fits for as long as they choose the same candidates."""

    def fit(self, features, rewards):
        data = features.tobytes(), features.dtype, rewards.tobytes()
        self.layers_ = _layers(*data, self.random_state)
        return self


@lru_cache(2048)
def _layers(features: bytes, dtype, rewards: bytes, seed: int):
    targets = np.frombuffer(rewards)
    rows = np.frombuffer(features, dtype).reshape(len(targets), -1)
    return MLP(random_state=seed).fit(rows, targets).layers_


READINGS = {
    "default": (Normalized, {}),
    "raw": (Normalized, {"standardize": False, "keep_steps": False}),
    "reset": (Normalized, {"keep_steps": False}),
    "cross": (CrossFitted, {}),
    "cross-reset": (CrossFitted, {"keep_steps": False}),
}


def with_interval(values, digits: int) -> str:
    return f"{np.mean(values):.{digits}f} ± {half_width(values):.{digits}f}"


def held_out(name: str, seed: int) -> dict[str, float]:
    table, rng = shared_table(name), np.random.default_rng(seed)
    leaves, scores = list(table.leaves()), table.known_scores()
    drawn = [leaves[i] for i in rng.permutation(len(leaves))[: 2 * ROWS + HELD_OUT]]
    queries = [Query(table.features(leaf)) for leaf in drawn]
    rewards = np.array([scores[tuple(leaf.values())] for leaf in drawn])
    seen, truth = rewards[:ROWS], rewards[2 * ROWS :]

    def forecast(filter):
        filter.calibrate(queries[: 2 * ROWS], rewards[: 2 * ROWS], seed)  # fitted to one half
        bounds = filter.bounds(queries[2 * ROWS :])
        return np.transpose([(bound.prediction, bound.scale) for bound in bounds])

    raw, _ = forecast(Split(standardize=False))
    default, scales = forecast(Normalized(surrogate=RememberedMLP()))
    _, crossed = forecast(CrossFitted(surrogate=RememberedMLP()))
    guesses = {"default": default, "raw": raw, "mean": seen.mean(), "median": np.median(seen)}
    return {
        **{f"MAE, {key}": np.abs(truth - guess).mean() for key, guess in guesses.items()},
        **{f"RMSE, {key}": np.mean((truth - guess) ** 2) ** 0.5 for key, guess in guesses.items()},
        "Rank correlation, default": spearmanr(default, truth)[0],
        "Rank correlation, raw": spearmanr(raw, truth)[0],
        "Widths at the floor, default": np.mean(scales == MIN_SCALE),
        "Widths at the floor, cross": np.mean(crossed == MIN_SCALE),
        "Rank correlation of width and error, cross": spearmanr(crossed, abs(truth - default))[0],
        "Rank correlation of width and reward, cross": spearmanr(crossed, truth)[0],
    }


def surrogate(args: argparse.Namespace) -> None:
    runs = [[held_out(name, seed) for seed in range(args.seeds)] for name in args.tables]
    rows = [
        [key, *(with_interval([run[key] for run in table], 3) for table in runs)]
        for key in runs[0][0]
    ]
    print_table([f"From {ROWS} rows", *args.tables], rows)


def race(name: str, reading: str, period: int, budget: int, seed: int, optimism: str) -> dict:
    proposer, filter = Random(), NoFilter()
    if reading != "Random":
        kind, options = READINGS[reading]
        filter = kind(refit_period=period, surrogate=RememberedMLP(), **options)
        proposer = Acquisition(optimism=optimism)
    search = Search(
        shared_table(name), proposer=proposer, filter=filter, seed=seed, max_evaluations=budget
    )
    coverage = search.run().coverage
    curve = np.maximum.accumulate([trial.reward for trial in search.trials])
    return {"curve": curve.tolist(), "coverage": coverage}


def search(args: argparse.Namespace) -> None:
    arms = [("Random", ""), *product(args.readings, args.optimisms)]
    setting, seeds = (args.refit_period, max(args.budgets)), range(args.seeds)
    jobs = [
        (name, reading, *setting, seed, optimism)
        for seed, name, (reading, optimism) in product(seeds, args.tables, arms)
    ]
    results, rows = resumable_map(race, jobs, args.out, args.workers), []
    for name, (reading, optimism) in product(args.tables, arms):
        runs = [results[name, reading, *setting, seed, optimism] for seed in seeds]
        best = ([100 * run["curve"][budget - 1] for run in runs] for budget in args.budgets)
        coverage = f"{np.mean([run['coverage'] for run in runs]):.3f}" if optimism else ""
        rows.append([name, reading, optimism, *(with_interval(b, 2) for b in best), coverage])
    print(f"The best accuracy, in percent, with a refit every {args.refit_period} evaluations")
    print_table(["Table", "Reading", "Optimism", *args.budgets, "Coverage"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["surrogate", "search"])
    parser.add_argument("--tables", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--readings", nargs="+", default=["default"], choices=READINGS)
    parser.add_argument("--optimisms", nargs="+", default=OPTIMISMS, choices=OPTIMISMS)
    parser.add_argument("--budgets", nargs="+", default=[100, 300], type=int)
    parser.add_argument("--refit_period", type=int, default=5, help="the paper's is 1")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_acquisition.jsonl"))
    args = parser.parse_args()
    {"surrogate": surrogate, "search": search}[args.part](args)


if __name__ == "__main__":
    main()

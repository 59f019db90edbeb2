"""How often top-K and the margin remove the optimal tour's next city (Tables 1, 6 and 7).

A task is four frontiers along an optimal tour of 50 cities. Each holds the right city and the seven
nearest other unvisited ones. In the control stratum the nearest city is the right one, and in the
conflict stratum it is not. The margin is calibrated on these paths, so its guarantee covers them
within one stratum. The last row calibrates on the other stratum, where tasks are not exchangeable.

The paper's language model ranks near chance in both strata. The forest here nearly always prefers
the nearest city, so its control stratum is easy. `tools/bench domains --help` has the set-up.
"""

from pathlib import Path

import numpy as np

from hwnas.frontier import Margin, TopK, calibrate_margin

from .common import print_table, resumable_map
from .testbeds.replicates import CALIBRATION, COVERAGES, HELD_OUT, estimate, parser, task

STRATA = ("Control", "Conflict")  # the nearest city is right, or it misleads
REPEATS, TOP = (1, 2, 4, 8, 16), (1, 2, 4, 6, 8)
INSPECTED = 4  # frontiers in a task


def observe(out: str, stream: int, count: int, replicate: int) -> list:
    """Mean scores by stratum, R, task, frontier and candidate. The right city is the first."""
    strata, index = ([], []), 0
    while min(map(len, strata)) < count:
        problem, seed = task("tsp50", out, stream, replicate, index)
        rng, frontiers, index = (
            np.random.default_rng(seed),
            [*problem.reference_frontiers()],
            index + 1,
        )
        for tasks, wanted in zip(strata, (True, False), strict=True):
            matching = [routes for routes, nearest in frontiers if nearest == wanted]
            if len(tasks) < count and len(matching) >= INSPECTED:
                chosen = [matching[i] for i in rng.choice(len(matching), INSPECTED, replace=False)]
                rounds = [[[rng] * len(routes)] * REPEATS[-1] for routes in chosen]
                tasks.append(list(map(problem.score_frontier, chosen, rounds)))
    scores = np.array(strata)
    return np.stack([scores[..., :r, :].mean(axis=-2) for r in REPEATS], axis=1).tolist()


def deficits(scores: np.ndarray) -> np.ndarray:
    return (scores.max(axis=-1) - scores[..., 0]).max(axis=-1)


def kept_by_margins(calibration: np.ndarray, tests: np.ndarray, q: float):
    """The median margin, and what each replicate's own keeps."""
    margins = [
        Margin(calibrate_margin(row, q), q, len(row), "", "") for row in deficits(calibration)
    ]
    kept = [np.apply_along_axis(m.keep, -1, t) for m, t in zip(margins, tests, strict=True)]
    return np.median([margin.value for margin in margins]), np.array(kept)


def report(calibration: np.ndarray, tests: np.ndarray) -> None:
    """Both have the axes stratum, R, replicate, task, frontier and candidate."""
    removed, survival = [], []
    for s, stratum in enumerate(STRATA):
        for r, repeats in enumerate(REPEATS):
            scores = tests[s, r]
            kept = {f"top {k}": np.apply_along_axis(TopK(k).keep, -1, scores) for k in TOP}
            for source, q in [*((s, q) for q in COVERAGES), (1 - s, COVERAGES[0])]:
                margin, keeps = kept_by_margins(calibration[source, r], scores, q)
                kept[f"Q = {q} on {STRATA[source].lower()}: {margin:.2f}"] = keeps
            rank = 1 + (scores > scores[..., :1]).sum(axis=-1).mean()
            removed.append(
                [stratum, repeats, f"{100 * deficits(scores).mean():.1f}", f"{rank:.2f}"]
            )
            removed[-1] += [estimate(np.mean, ~keeps[..., 0]) for keeps in [*kept.values()][:-1]]
        for name, keeps in kept.items():  # at the largest R
            alive = estimate(np.mean, keeps[..., 0].all(axis=-1))
            survival.append([stratum, name, alive, f"{keeps.sum(axis=-1).mean():.1f}"])
    pruners = [*(f"Top {k}" for k in TOP), *(f"Q = {q}" for q in COVERAGES)]
    print("The share of frontiers that lose the right city")
    print_table(["Stratum", "R", "Mean deficit", "Mean rank", *pruners], removed)
    print(f"The share of tasks that never lose it, at R = {REPEATS[-1]}")
    print_table(["Stratum", "Pruning", "Survival", "Candidates kept"], survival)


if __name__ == "__main__":
    args, arrays = parser(__doc__).parse_args(), []
    for stream, count in ((CALIBRATION, args.calibration), (HELD_OUT, args.tests)):
        jobs = [(args.out, stream, count, replicate) for replicate in range(args.replicates)]
        done = resumable_map(observe, jobs, Path(args.out) / "tsp50_strata.jsonl", args.workers)
        arrays.append(np.stack(list(done.values()), axis=2))
    report(*arrays)

"""The paper's five controllers on Blocksworld or TSP50, native against pruned (Tables 14 to 20).

    tools/bench domains blocksworld|tsp50

The paper is that of PAC-CF (Qian et al., 2026), and `BestFirst` stands for its ToolChain*. Its
scorers are language models and ours are not, so only the directions of the effects compare.

Each of 10 replicates calibrates its own margins on 60 tasks, at a budget of 500 calls, and tests
them on 30 new tasks. The intervals are 95% jackknife intervals over the replicates, so they include
the luck of calibration. Survival on the native path is what the guarantee covers: the share of
tasks in which the margin would keep a protected candidate at every frontier. Survival on the pruned
path is what a user gets: the share of all tasks in which no frontier lost every candidate that the
exact oracle accepts. A pair is uncensored if both searches ended within the budget.

These choices are ours:

    scorer        a random forest of 16 trees, trained on 40 separate tasks to tell whether a
                  solution lies below a candidate. An observation is one tree's vote, and R is 4
    budget        one call scores a frontier once, as a request to a language model does. A search
                  stops at its first solution
    Blocksworld   five or six blocks, with a uniform start and goal. A plan repeats no arrangement,
                  and is at most two actions longer than the shortest. The scorer sees the block
                  that moved, the number of misplaced blocks and the actions left
    TSP50         uniform points in a square, solved exactly. The search is given the first 42
                  cities of the optimal tour. The scorer sees a step's length, its turn and the
                  cities around it, and not what the step costs later
    difficulty    set on 30 other tasks, so that native searches neither always nor never succeed
"""

from pathlib import Path

import numpy as np

from hwnas.frontier import LATS, UCT, BestFirst, Levin, ToolTree, TopK, deficit, search
from hwnas.frontier.calibration import frozen_margin
from hwnas.frontier.search import scorer_name

from .common import print_table, resumable_map
from .frontier import BUDGETS, outcomes, survived
from .testbeds.replicates import CALIBRATION, COVERAGES, HELD_OUT, estimate, parser, task

CONTROLLERS = (UCT(), BestFirst(), LATS(), ToolTree(), Levin())
PRUNERS = ("native", *(f"Q = {q}" for q in COVERAGES), "top 2")
SOLVED, CALLS, NODES, ENDED = range(4)


def calibrated(domain: str, out: str, replicate: int, size: int):
    """Each controller's margins, from the first `size` tasks that expose it, and their cost."""
    deficits, calls = {c: [] for c in CONTROLLERS}, dict.fromkeys(CONTROLLERS, 0)
    for index in range(20 * size):
        problem, seed = task(domain, out, CALIBRATION, replicate, index)
        for controller in [c for c in CONTROLLERS if len(deficits[c]) < size]:
            trace = search(problem, controller, BUDGETS[-1], seed=seed)
            calls[controller] += trace.calls
            if (value := deficit(trace, problem.verify)) is not None:
                deficits[controller].append(value)
        if all(len(values) == size for values in deficits.values()):
            scorer = scorer_name(problem, problem.default_repeats)
            margins = [[frozen_margin(deficits[c], q, c, scorer) for q in COVERAGES] for c in calls]
            return margins, list(calls.values())
    raise RuntimeError(f"A controller solves too few tasks of {domain} to be calibrated.")


def held_out(problem, seed, controller, margins):
    """For each pruner: survival on the native path, survival on its own, and a row a budget."""
    pruners, covered, alive, results = [None, *margins, TopK(2)], [], [], []
    runs = [outcomes(problem, controller, p, problem.default_repeats, seed) for p in pruners]
    native = runs[0][0]
    leaves = [n for nodes, _ in native.frontiers for n in nodes if problem.verify(n.state)]
    protected = {ancestor for leaf in leaves for ancestor in leaf.lineage()}
    for pruner, (trace, rows) in zip(pruners, runs, strict=True):
        keeps = [
            any(keep and node in protected for node, keep in zip(nodes, kept, strict=True))
            for nodes, everything in native.frontiers
            if not protected.isdisjoint(nodes)
            for kept in [pruner.keep([node.score for node in nodes]) if pruner else everything]
        ]
        covered.append(all(keeps) if keeps else None)
        alive.append(survived(trace, problem.solvable))
        over = trace.solution is not None or trace.frontiers[0][0][0].parent.closed
        results.append(
            [[*row, over and trace.calls <= b] for row, b in zip(rows, BUDGETS, strict=True)]
        )
    return {"covered": covered, "alive": alive, "results": results}


def run(domain: str, out: str, size: int, tests: int, replicate: int) -> dict:
    margins, calls = calibrated(domain, out, replicate, size)
    runs = [
        [held_out(problem, seed, *pair) for pair in zip(CONTROLLERS, margins, strict=True)]
        for problem, seed in (task(domain, out, HELD_OUT, replicate, i) for i in range(tests))
    ]
    by_key = {key: [[one[key] for one in row] for row in runs] for key in runs[0][0]}
    return {"margins": [[m.value for m in row] for row in margins], "calls": calls, **by_key}


def saved(column: int, uncensored: bool = False):
    """The mean of the controllers' savings. An uncensored pair is one that ended in budget."""

    def statistic(native: np.ndarray, pruned: np.ndarray) -> float:
        counted = native[..., ENDED] * pruned[..., ENDED] if uncensored else 1
        before, after = (
            (runs[..., column] * counted).sum(axis=(0, 1)) for runs in (native, pruned)
        )
        return np.mean(1 - after[before > 0] / before[before > 0])

    return statistic


def effects(native: np.ndarray, pruned: np.ndarray) -> list[str]:
    """Each has the axes replicate, task, controller and column."""
    return [
        estimate(np.mean, (pruned - native)[..., SOLVED], form="+.1f"),
        *(estimate(s, native, pruned) for s in (saved(CALLS), saved(CALLS, True), saved(NODES))),
    ]


def report(margins, calls, covered, alive, results) -> None:
    groups = [(type(c).__name__, [i]) for i, c in enumerate(CONTROLLERS)]
    everyone = ("All five", list(range(len(CONTROLLERS))))
    rows = []
    for name, chosen in (*groups, everyone):
        rows.append([name, f"{calls[:, chosen].mean():,.0f}"])
        rows[-1].append(" / ".join(f"{m:.2f}" for m in np.median(margins[:, chosen], axis=(0, 1))))
        for kind in (covered, alive):
            rows[-1] += [
                estimate(np.nanmean, kind[:, :, chosen, p]) for p in range(1, len(PRUNERS))
            ]
    titles = [f"{path} path, {p}" for path in ("Native", "Pruned") for p in PRUNERS[1:]]
    print_table(["Controller", "Calls to calibrate", "Median margins", *titles], rows)

    rows = []
    cells = [(*everyone, b) for b in range(len(BUDGETS))] + [(*group, -1) for group in groups]
    for name, chosen, budget in cells:
        native, *others = np.moveaxis(results[..., budget, :][:, :, chosen], 3, 0)
        solved, spent, nodes, _ = native.mean(axis=(0, 1, 2))
        rows.append(
            [name, BUDGETS[budget], "native", f"{solved:.1%}", f"{spent:.0f}", "", f"{nodes:.0f}"]
        )
        rows += [["", "", p, *effects(native, o)] for p, o in zip(PRUNERS[1:], others, strict=True)]
    titles = ["Solved", "Calls saved", "Calls saved, uncensored", "Nodes saved"]
    print_table(["Controller", "Budget", "Pruning", *titles], rows)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("domain", choices=["blocksworld", "tsp50"])
    args = options.parse_args()
    jobs = [
        (args.domain, args.out, args.calibration, args.tests, r) for r in range(args.replicates)
    ]
    done = resumable_map(run, jobs, Path(args.out) / f"{args.domain}.jsonl", args.workers).values()
    report(**{key: np.array([one[key] for one in done], dtype=float) for key in next(iter(done))})

"""PAC-CF against the native search and top-K pruning, on a NAS table and on the Game of 24.

    tools/bench frontier nb201_cifar10|nb201_cifar100|game24|arms
    tools/bench frontier game24-llm --llm MODEL BASE_URL --repeats=4

A table's task has its own seed, and a latency limit between the 30th and 90th percentiles. A
solution is within one point of the best feasible row, and a score is `accuracy_12epochs` of a
random completion. The Game of 24 has a biased, noisy scorer. A search stops at its first solution.

Coverage is on native paths, over 2,000 splits into calibration and test tasks. Survival is on the
pruned paths: the share of test tasks in which no frontier lost all its candidates with a solution
below them. Changes from the native search have paired bootstrap intervals.

`arms` reproduces the paper's Table 11, elimination on a fixed frontier, under the worst bias.
`game24-llm` needs thousands of requests, and has not been run with a real model. It takes an API
key from HWNAS_LLM_API_KEY.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import stats

from hwnas import Accuracy, frontier
from hwnas.frontier import Margin, TopK, calibrate_margin, deficit, eliminate, search
from hwnas.frontier.search import scorer_name
from hwnas.proposers.architecture_tree import ArchitectureTree
from hwnas.proposers.problem import Problem

from .common import half_width, parser_for, print_table, resumable_map, shared_table
from .language_model import endpoint
from .testbeds import game24

CONTROLLERS = ("UCT", "PUCT", "BestFirst", "Levin", "LATS", "ToolTree")
BUDGETS = (100, 200, 300, 500)
COVERAGES = (0.9, 0.95)
COSTS = {"nb201_cifar10": "latency_raspi4_ms", "nb201_cifar100": "latency_pi5_litert_ms"}
TOP_K = 3


@cache
def table_problem(name: str):
    problem = Problem(shared_table(name), Accuracy())
    costs = np.array([problem.candidate(leaf).costs[COSTS[name]] for leaf in problem.listing])
    return problem, costs


def task(domain: str, tolerance: float, index: int):
    """The problem, and an oracle that says whether a solution lies below a state."""
    rng = np.random.default_rng([24, index])
    if domain in COSTS:
        problem, costs = table_problem(domain)
        limit = np.quantile(costs, rng.uniform(0.3, 0.9))
        tree = ArchitectureTree(problem, "accuracy_12epochs")
        fitting = [problem.listing[i] for i in np.flatnonzero(costs <= limit)]
        tree._members[()] = fitting  # the task's limit, without costing every row again
        tree.goal = tree.best_reward() - tolerance
        rows = [tuple(leaf.values()) for leaf in fitting if tree.verify(leaf)]
        prefixes = {row[:length] for row in rows for length in range(len(row) + 1)}
        return tree, lambda state: tuple(state.values()) in prefixes
    hand = game24.puzzles()[rng.integers(len(game24.puzzles()))]
    if domain == "game24":
        return game24.Game24(hand, game24.biased_scorer), game24.solvable
    _, model, base_url = domain.split()
    return game24.LanguageModelGame24(hand, endpoint(model, base_url)), game24.solvable


def outcomes(problem, controller, pruner, repeats, index):
    """The trace at the largest budget, and (solved, calls, nodes) at each budget."""
    trace = search(problem, controller, BUDGETS[-1], pruner, repeats, index)
    sizes = [len(nodes) for nodes, _ in trace.frontiers]
    calls = np.cumsum([0] + [repeats * problem.calls_per_round(n) * (n > 1) for n in sizes])
    nodes = np.cumsum([0] + [sum(kept) for _, kept in trace.frontiers])
    rows = []
    for budget in BUDGETS:  # a smaller budget's search is the start of the largest one's
        last = np.searchsorted(calls, budget, side="right") - 1
        solved = trace.solution is not None and trace.calls <= budget
        rows.append([int(solved), int(calls[last]), int(nodes[last])])
    return trace, rows


def survived(trace, solvable) -> bool:
    """Whether no frontier lost all its candidates that have a solution below them."""
    fates = [
        [keep for node, keep in zip(*pair, strict=True) if solvable(node.state)]
        for pair in trace.frontiers
    ]
    return all(any(fate) for fate in fates if fate)


def native(domain, tolerance, repeats, index):
    problem, results = task(domain, tolerance, index)[0], {}
    for name in CONTROLLERS:
        trace, rows = outcomes(problem, getattr(frontier, name)(), None, repeats, index)
        results[name] = {"deficit": deficit(trace, problem.verify), "rows": rows}
    return results


def pruned(domain, tolerance, repeats, index, *margins):
    (problem, solvable), results = task(domain, tolerance, index), {}
    for name, values in zip(CONTROLLERS, np.reshape(margins, (len(CONTROLLERS), -1)), strict=True):
        controller, scorer = getattr(frontier, name)(), scorer_name(problem, repeats)
        pruners = {"top-K": TopK(TOP_K)} | {
            str(q): Margin(value, q, 0, repr(controller), scorer)
            for q, value in zip(COVERAGES, values, strict=True)
        }
        for title, pruner in pruners.items():
            trace, rows = outcomes(problem, controller, pruner, repeats, index)
            results[f"{name} {title}"] = {"survived": survived(trace, solvable), "rows": rows}
    return results


def split_coverage(deficits, q: float, size: int) -> str:
    """Over random splits into calibration and test tasks."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(2000):
        order = rng.permutation(deficits)
        shares.append(np.mean(order[size:] <= calibrate_margin(order[:size], q)))
    return f"{np.mean(shares):.3f} ± {half_width(shares):.3f}"


def paired(statistic, *samples) -> str:
    options = {"paired": True, "n_resamples": 2000, "method": "percentile", "rng": 0}
    low, high = stats.bootstrap(samples, statistic, **options).confidence_interval
    return f"{100 * statistic(*samples, axis=0):+.1f} [{100 * low:+.1f}, {100 * high:+.1f}]"


def versus(base: np.ndarray, other: np.ndarray) -> list[str]:
    """Points of tasks solved, and percent of calls and of nodes, against the native search."""
    gain = paired(lambda a, b, axis: (b - a).mean(axis), base[:, 0], other[:, 0])
    change = partial(paired, lambda a, b, axis: b.sum(axis) / a.sum(axis) - 1)
    return [gain, *(change(base[:, column], other[:, column]) for column in (1, 2))]


def compare(args) -> None:
    log = args.out / f"{args.domain}.jsonl"
    domain = " ".join([args.domain, *args.llm])
    jobs = [(domain, args.tolerance, args.repeats, i) for i in range(args.pool + args.tests)]
    natives = list(resumable_map(native, jobs, log, args.workers).values())
    margins, costs = {}, {}
    for name in CONTROLLERS:
        exposed = [i for i in range(args.pool) if natives[i][name]["deficit"] is not None]
        used = exposed[: args.calibration]
        deficits = [natives[index][name]["deficit"] for index in used]
        margins[name] = [calibrate_margin(deficits, q) for q in COVERAGES]
        spent = natives[: used[-1] + 1] if len(used) == args.calibration else natives[: args.pool]
        costs[name] = f"{sum(run[name]['rows'][-1][1] for run in spent):,} in {len(spent)} tasks"
    flat = [value for values in margins.values() for value in values]
    tests = [(*job, *flat) for job in jobs[args.pool :]]
    others = list(resumable_map(pruned, tests, log, args.workers).values())
    rows = []
    for name in CONTROLLERS:
        deficits = [run[name]["deficit"] for run in natives if run[name]["deficit"] is not None]
        rows.append([name, costs[name]])
        for q, margin in zip(COVERAGES, margins[name], strict=True):
            enough = len(deficits) > args.calibration
            covered = split_coverage(deficits, q, args.calibration) if enough else "too few tasks"
            survival = np.mean([run[f"{name} {q}"]["survived"] for run in others])
            rows[-1] += [f"{margin:.3f}", covered, f"{survival:.3f}"]
        rows[-1].append(f"{np.mean([run[f'{name} top-K']['survived'] for run in others]):.3f}")
    titles = [t for q in COVERAGES for t in (f"Margin, Q = {q}", "Coverage", "Survival")]
    print_table(["Controller", "Calls to calibrate", *titles, f"Top-{TOP_K} survival"], rows)

    base = {n: np.array([run[n]["rows"] for run in natives[args.pool :]]) for n in CONTROLLERS}
    cells = [("all six", CONTROLLERS, b) for b in range(len(BUDGETS))]
    cells += [(name, (name,), len(BUDGETS) - 1) for name in CONTROLLERS]
    rows = []
    for title, names, column in cells:
        ours = np.mean([base[name][:, column] for name in names], axis=0)
        solved, calls, nodes = ours.mean(axis=0)
        rows.append(
            [title, BUDGETS[column], "native", f"{solved:.1%}", f"{calls:.0f}", f"{nodes:.0f}"]
        )
        for pruner in ("top-K", "0.95", "0.9") if len(names) > 1 else ("0.95",):
            theirs = [[run[f"{name} {pruner}"]["rows"][column] for run in others] for name in names]
            label = f"top-{TOP_K}" if pruner == "top-K" else f"PAC-CF {pruner}"
            rows.append(["", "", label, *versus(ours, np.mean(theirs, axis=0))])
    print_table(["Controller", "Budget", "Pruning", "Solved", "Calls", "Nodes"], rows)


def arms(runs: int = 100, count: int = 10, gap: float = 1.0, sigma: float = 1.0) -> None:
    """The worst bias lowers the best arm by L, and raises every other by L."""
    rows = []
    for ratio in (0.05, 0.15, 0.25, 0.4):
        means, survivors = [gap - ratio * gap] + [ratio * gap] * (count - 1), []
        for seed in range(runs):
            noise = iter(np.random.default_rng(seed).normal(0, sigma, 5000 * count).tolist())

            def score(arm, means=means, noise=noise):
                return means[arm] + next(noise)

            survivors.append(eliminate(score, count, 5000, bias=ratio * gap, sigma=sigma))
        eliminated = np.mean([1 - len({*kept} - {0}) / (count - 1) for kept in survivors])
        rows.append(
            [ratio, f"{eliminated:.1%}", f"{np.mean([0 in kept for kept in survivors]):.2f}"]
        )
    print(f"{count} arms, gap {gap}, noise {sigma}, delta 0.05, epsilon 0, {runs} runs")
    print_table(["L / gap", "Suboptimal arms eliminated", "Best arm survives"], rows)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("domain", choices=[*COSTS, "game24", "game24-llm", "arms"])
    parser.add_argument("--llm", nargs=2, default=[], metavar=("MODEL", "BASE_URL"))
    parser.add_argument("--tolerance", type=float, default=0.01, help="of a table's solutions")
    parser.add_argument("--repeats", type=int, default=2, help="R: scores averaged a candidate")
    parser.add_argument("--calibration", type=int, default=60, help="tasks with a solution")
    parser.add_argument("--pool", type=int, default=100, help="tasks to take those from")
    parser.add_argument("--tests", type=int, default=150)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/bench_frontier"))
    arguments = parser.parse_args()
    if bool(arguments.llm) != (arguments.domain == "game24-llm"):
        parser.error("game24-llm needs --llm, and no other domain takes it")
    arms() if arguments.domain == "arms" else compare(arguments)

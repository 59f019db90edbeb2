"""`hwnas margin`: calibrates the margin of the `Frontier` proposer on searches without it."""

import math
import shlex
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hwnas.cli.arguments import Parser
from hwnas.conformal import NoFilter
from hwnas.frontier.calibration import deficit, frozen_margin, tasks_needed
from hwnas.proposers import Frontier
from hwnas.proposers.problem import Problem
from hwnas.search.budget import Budget
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.spaces import Table
from hwnas.support.errors import HwnasError, require
from hwnas.support.seeding import derive_seed, generator
from hwnas.trials.trial import results

COST_SAMPLE = 500
_OTHER_KEYS = (
    "All other keys are those of hwnas fit, starting with --config. Trainings are cached, so the "
    "same command soon catches up after an interruption."
)


def main(arguments: Sequence[str]) -> None:
    parser = Parser("margin", _OTHER_KEYS)
    parser.add_argument("--tasks", type=int, default=60, help="Default: 60.")
    parser.add_argument("--coverage", type=float, default=0.95, help="Q. Default: 0.95.")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=0.01,
        help="A solution's reward is within this of the best: a table's best that fits, or else "
        "the best that the task found. Default: 0.01.",
    )
    parser.add_argument("--cost", help="The cost whose limit varies. Default: the first.")
    parser.add_argument(
        "--quantiles",
        type=float,
        nargs=2,
        default=[0.3, 0.9],
        help="The limit is drawn between these quantiles of that cost. Default: 0.3 0.9.",
    )
    parser.add_argument("--out", type=Path, default=Path("margin.json"))
    options, keys = parser.parse_known_args(arguments)
    needed, (low, high) = tasks_needed(options.coverage), options.quantiles
    require(
        options.tasks >= needed,
        f"A coverage of {options.coverage} needs {needed} tasks or more: with {options.tasks} the "
        "margin would be infinite.",
    )
    require(0 <= low <= high <= 1, "--quantiles must be two rising numbers from 0 to 1.")
    require(options.tolerance >= 0, "--tolerance must be 0 or more.")
    writable = options.out.parent.is_dir() and not options.out.is_dir()
    require(writable, f"--out must name a file in a folder that exists, not {options.out}.")
    require(keys, "Name a config, as in: hwnas margin --config frontier")
    from hwnas.cli.fit import build_problem
    from hwnas.config.parser import FitConfig  # loads Lightning, which --help should not wait for

    cli = FitConfig(keys)
    if "Frontier" not in cli.config.proposer.class_path:
        raise HwnasError("A margin belongs to the Frontier proposer: add --proposer=Frontier.")
    cli.config.proposer.init_args.margin = cli.config.proposer.init_args.top_k = None
    proposer, executor, seed = (
        cli.build("proposer"),
        cli.build("executor"),
        cli.config.seed_everything,
    )
    base, evaluator, _ = build_problem(cli, print)
    cost = options.cost or next(iter(base.cost_names), None)
    require(
        cost is None or cost in base.cost_names,
        f"--cost: there is no cost '{cost}'. The costs are: {', '.join(base.cost_names)}.",
    )
    rng, deficits, scores = generator(seed, "tasks"), [], 0
    costs = [base.candidate(base.feasible_sample(rng)).costs for _ in range(COST_SAMPLE)]
    with closing(executor):
        executor.start(evaluator)
        for task in range(options.tasks):
            limits = dict(base.limits)
            if cost:
                limits[cost] = float(np.quantile([c[cost] for c in costs], rng.uniform(low, high)))
            problem = Problem(base.space, base.objective, limits, base.target, base.task)
            loop = Loop(problem, proposer, NoFilter(), Gate(), derive_seed(seed, "task", task))
            loop.run(executor, Budget())
            deficits.append(value := _deficit(loop, proposer, options.tolerance))
            scores += proposer.trace.calls
            found = "no solution" if value is None else f"deficit {value:.4f}"
            print(f"task {task + 1}/{options.tasks}: {found}", flush=True)
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        margin = frozen_margin(deficits, options.coverage, proposer.controller, proposer.scorer)
    margin.save(options.out)
    for complaint in complaints:
        print(complaint.message, "Raise --tasks, --tolerance or --proposer.budget.")
    print(
        f"\nMargin {margin.value:.4g} at coverage {margin.coverage}, from the {margin.tasks} tasks "
        f"that reached a solution. Calibration took {scores:,} scores.\nIt holds for tasks drawn "
        "like these, on the path that the unpruned search takes.\n\n"
        f"Next:  hwnas fit {shlex.join([*keys, f'--proposer.margin={options.out}'])}"
    )


def _deficit(loop: Loop, proposer: Frontier, tolerance: float) -> float | None:
    if isinstance(loop.problem.space, Table):
        proposer.tree.goal = proposer.tree.best_reward() - tolerance
        return deficit(proposer.trace, proposer.tree.verify)
    found = results(loop.trials)
    goal = max((trial.reward or 0.0 for trial in found), default=math.inf) - tolerance
    solutions = [trial.knobs for trial in found if (trial.reward or 0.0) >= goal]
    return deficit(proposer.trace, solutions.__contains__)

"""`margin`: calibrates the margin of the `Frontier` proposer on searches without it."""

import math
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from hwnas.config import Overrides
from hwnas.config.effects import refuse, refuse_idle_training_keys, refuse_outside
from hwnas.config.resolved import Config
from hwnas.conformal import NoFilter
from hwnas.events import notify
from hwnas.frontier import Margin
from hwnas.frontier.calibration import deficit, frozen_margin, tasks_needed
from hwnas.pipeline.setup import build_problem, trains_networks
from hwnas.proposers import Frontier
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import Location
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.spaces import Space
from hwnas.support.errors import require
from hwnas.support.process import library_call
from hwnas.support.seeding import derive_seed, generator
from hwnas.trials.limits import require_costs
from hwnas.trials.trial import results

COST_SAMPLE = 500
SEARCH_KEYS: tuple[str, ...] = (
    "space", "objective", "limits", "proposer", "executor", "seed_everything",
)  # fmt: skip
TRAINING_KEYS = (
    "data", "target", "model", "loss", "trainer", "augmentation", "teacher", "proxy", "cache_dir",
    "cache_max_mb",
)  # fmt: skip


@library_call()
def margin(
    config: Location | None,
    overrides: Overrides = None,
    *,
    tasks: int = 60,
    coverage: float = 0.95,
    tolerance: float = 0.01,
    cost: str | None = None,
    quantiles: Sequence[float] = (0.3, 0.9),
    out: Path = Path("margin.json"),
) -> tuple[Margin, int]:
    """Calibrates a margin, saves it to `out`, and returns it with the scores that it took."""
    needed, (low, high) = tasks_needed(coverage), quantiles
    require(
        tasks >= needed,
        f"A coverage of {coverage} needs {needed} tasks or more: with {tasks} the margin would be "
        "infinite.",
    )
    require(0 <= low <= high <= 1, "--quantiles must be two rising numbers from 0 to 1.")
    require(tolerance >= 0, "--tolerance must be 0 or more.")
    writable = out.parent.is_dir() and not out.is_dir()
    require(writable, f"--out must name a file in a folder that exists, not {out}.")
    resolved = Config(config, overrides)
    keys = resolved.values.get("proposer.init_args") or {}
    require("margin" in keys, "A margin belongs to the Frontier proposer: add --proposer=Frontier.")
    _refuse_idle_keys(resolved, space := resolved.build("space"))
    keys["margin"] = keys["top_k"] = None
    proposer, executor = resolved.build("proposer"), resolved.build("executor")
    base, evaluator, *_ = build_problem(resolved, notify, space=space)
    cost, seed = cost or next(iter(base.cost_names), None), resolved.values.seed_everything
    require_costs("--cost", [cost] if cost else [], base.cost_names)
    rng, deficits, scores = generator(seed, "tasks"), [], 0
    costs = [base.candidate(base.feasible_sample(rng)).costs for _ in range(COST_SAMPLE)]
    with closing(executor):
        executor.start(evaluator)
        for task in range(tasks):
            limits = dict(base.limits)
            if cost:
                limits[cost] = float(np.quantile([c[cost] for c in costs], rng.uniform(low, high)))
            problem = Problem(
                base.space, base.objective, limits, base.target, base.task, base.front_end
            )
            loop = Loop(problem, proposer, NoFilter(), Gate(), derive_seed(seed, "task", task))
            loop.run(executor)
            deficits.append(value := _deficit(loop, proposer, tolerance))
            scores += proposer.trace.calls
            result = "no solution" if value is None else f"deficit {value:.4f}"
            notify(f"task {task + 1}/{tasks}: {result}")
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        found = frozen_margin(deficits, coverage, proposer.controller, proposer.scorer)
    found.save(out)
    for complaint in complaints:
        notify(f"{complaint.message} Raise --tasks, --tolerance or --proposer.budget.")
    return found, scores


def _refuse_idle_keys(config: Config, space: Space) -> None:
    used = SEARCH_KEYS
    why = "a margin's tasks keep no run, prune nothing and end by proposer.budget"
    refuse({"proposer.margin", "proposer.top_k"} & config.changes({}) & config.typed, why)
    if trains_networks(space):
        used += TRAINING_KEYS
    else:
        why += ", and this space trains no network"
    refuse_outside(config, used, {}, why)
    refuse_idle_training_keys(config, {})


def _deficit(loop: Loop, proposer: Frontier, tolerance: float) -> float | None:
    if loop.problem.space.known_scores():
        proposer.tree.goal = proposer.tree.best_reward() - tolerance
        return deficit(proposer.trace, proposer.tree.verify)
    found = results(loop.trials)
    goal = max((trial.reward or 0.0 for trial in found), default=math.inf) - tolerance
    solutions = [trial.knobs for trial in found if (trial.reward or 0.0) >= goal]
    return deficit(proposer.trace, solutions.__contains__)

"""Calibrates the margin on searches that pruned nothing (Qian et al., 2026, the algorithm)."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from hwnas.frontier.controllers import Controller
from hwnas.frontier.pruning import Margin
from hwnas.frontier.search import Trace, TreeProblem, scorer_name, search
from hwnas.frontier.tree import State
from hwnas.support.errors import require


def deficit(trace: Trace[State], verify: Callable[[State], bool]) -> float | None:
    """The furthest that a frontier's best protected candidate trailed its leader. A candidate is
    protected if its recorded subtree holds a solution. None if no candidate is."""
    solutions = (node for nodes, _ in trace.frontiers for node in nodes if verify(node.state))
    protected = {ancestor for node in solutions for ancestor in node.lineage()}
    gaps = [
        max(node.score for node in nodes) - max(node.score for node in nodes if node in protected)
        for nodes, _ in trace.frontiers
        if not protected.isdisjoint(nodes)
    ]
    return max(gaps, default=None)


def tasks_needed(coverage: float) -> int:
    """The fewest tasks whose largest deficit has the rank that `coverage` asks for."""
    require(0 < coverage < 1, f"The coverage must lie strictly between 0 and 1, not {coverage}.")
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def _exact(coverage: float) -> Fraction:
    """The coverage as a fraction. In floats, 100 * 0.07 is above 7, and gives the wrong rank."""
    return Fraction(float(coverage)).limit_denominator(10**9)


def calibrate_margin(deficits: Iterable[float | None], coverage: float) -> float:
    """The ceil((n + 1) * coverage)-th smallest of n tasks' deficits. A task with no protected
    frontier is given as None, and left out. With too few tasks it warns, and returns infinity."""
    needed = tasks_needed(coverage)
    ranked = sorted(float(value) for value in deficits if value is not None)
    require(all(value >= 0 for value in ranked), "A deficit is a number that is 0 or more.")
    if len(ranked) < needed:
        warnings.warn(
            f"A coverage of {coverage} needs at least {needed} tasks with a protected frontier, "
            f"and there are {len(ranked)}. The margin is infinite, so nothing will be pruned.",
            stacklevel=2,
        )
        return math.inf
    return ranked[math.ceil((len(ranked) + 1) * _exact(coverage)) - 1]


def frozen_margin(
    deficits: Sequence[float | None], coverage: float, controller: Controller, scorer: str
) -> Margin:
    tasks = sum(value is not None for value in deficits)
    return Margin(calibrate_margin(deficits, coverage), coverage, tasks, repr(controller), scorer)


def calibrate(
    problems: Sequence[TreeProblem[State]],
    controller: Controller,
    budget: int,
    coverage: float = 0.95,
    repeats: int | None = None,
    seed: int = 0,
) -> Margin:
    """Returns the margin for a `coverage`, from unpruned searches of the `problems`. They must be
    exchangeable with the problems to come."""
    tasks_needed(coverage)
    require(len({p.scorer for p in problems}) == 1, "Calibration needs problems with one scorer.")
    repeats = problems[0].default_repeats if repeats is None else repeats
    deficits = [
        deficit(search(problem, controller, budget, None, repeats, seed + index), problem.verify)
        for index, problem in enumerate(problems)
    ]
    return frozen_margin(deficits, coverage, controller, scorer_name(problems[0], repeats))

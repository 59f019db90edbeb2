"""The records that pass between the parts of a search."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from hwnas.architecture import Architecture

Value = str | int | float | bool
Choices = Mapping[str, Value]
"""A value for each knob decided so far, in the order of the decisions."""
Costs = Mapping[str, float]
Status = Literal["pending", "evaluated", "pruned", "infeasible", "failed"]


@dataclass(frozen=True)
class Candidate:
    """All that is known of a proposal before it is trained."""

    knobs: Choices
    costs: Costs
    architecture: Architecture | None = None  # None in tables and in users' own spaces


@dataclass(frozen=True)
class Outcome:
    """What an evaluator returns: an accuracy, or the reason why there is none."""

    accuracy: float | None = None
    failure: str | None = None
    seconds: float = 0.0
    trained: bool = False  # a float training really ran
    cached: bool = False  # the float training came from the cache


@dataclass
class Trial:
    """One proposal, the gate's decision on it, and its result once there is one."""

    number: int
    knobs: Choices
    costs: Costs
    status: Status
    description: str = ""
    depth: int = 0
    complete: bool = True  # False for a partial network
    bound: float | None = None
    prediction: float | None = None
    scale: float | None = None
    tau: float | None = None
    probability: float = 1.0  # the chance that it had of being evaluated
    audited: bool = False
    accuracy: float | None = None
    reward: float | None = None
    failure: str | None = None
    seconds: float = 0.0
    trained: bool = False
    cached: bool = False

    @property
    def covered(self) -> bool | None:
        """Whether the reward stayed under the bound, where both are known."""
        return None if self.reward is None or self.bound is None else self.reward <= self.bound

    @property
    def good(self) -> bool:
        return self.reward is not None and self.tau is not None and self.reward >= self.tau


def key_of(knobs: Choices) -> tuple[Value, ...]:
    """Identifies a prefix within its space."""
    return tuple(knobs.values())


def knob_text(knobs: Choices) -> str:
    return ", ".join(f"{name}={value}" for name, value in knobs.items())


def cost_text(costs: Costs) -> str:
    return ", ".join(
        f"{name} {value:,.0f}" if abs(value) >= 1000 else f"{name} {value:.4g}"
        for name, value in costs.items()
    )


def results(trials: Iterable[Trial]) -> list[Trial]:
    """The evaluated complete architectures, each once, highest reward first."""
    scored = [trial for trial in trials if trial.complete and trial.reward is not None]
    distinct: dict[str, Trial] = {}
    for trial in sorted(scored, key=lambda trial: -(trial.reward or 0.0)):
        distinct.setdefault(trial.description, trial)
    return list(distinct.values())


def pareto_front(trials: Iterable[Trial], cost: str) -> list[Trial]:
    """The results that nothing as cheap beats in accuracy, cheapest first."""
    front: list[Trial] = []
    for trial in sorted(results(trials), key=lambda t: (t.costs[cost], -(t.accuracy or 0.0))):
        if not front or (trial.accuracy or 0.0) > (front[-1].accuracy or 0.0):
            front.append(trial)
    return front

"""The records that pass between the parts of a search."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hwnas.architecture import Architecture
from hwnas.architecture.graph import macs

Value = str | int | float | bool
Choices = Mapping[str, Value]
"""A value for each knob decided so far, in the order of the decisions."""
Costs = Mapping[str, float]
Status = Literal["pending", "evaluated", "pruned", "infeasible", "failed", "stopped", "scouted"]


@dataclass(frozen=True)
class Candidate:
    """All that is known of a proposal before it is trained."""

    knobs: Choices
    costs: Costs
    architecture: Architecture | None = None  # None in tables and in users' own spaces
    step: int | None = None  # the epochs after which to pause and score it. None is the end

    @property
    def key(self) -> Hashable:
        """Equal for candidates that train alike, as when knobs differ in a stage left out."""
        return self.architecture or frozenset(self.knobs.items())


@dataclass(frozen=True)
class Outcome:
    """What an evaluator returns: an accuracy, or the reason why there is none."""

    accuracy: float | None = None
    failure: str | None = None
    seconds: float = 0.0
    trained: bool = False  # a float training really ran
    cached: bool = False  # it came from the cache, or from an earlier trial
    interval: Sequence[float] | None = None  # of the accuracy at 95%, where its examples are known


@dataclass
class Trial:
    """One proposal, the gate's decision on it, and its result once there is one.

    Attributes:
        number: Its place among the proposals, counted from 0.
        knobs, costs: The candidate's choices and its named costs.
        description, architecture: The candidate as text, and its `Architecture` if it is a network.
        status: `pending`, `evaluated`, `pruned`, `infeasible`, `failed`, `stopped` or `scouted`.
        bound, prediction: The filter's upper bound on its reward, and the predicted reward. None
            during the warm-up.
        accuracy, reward: Its score and reward. None unless it was evaluated.
        failure: Why it failed, or None.
        curve: Its score at each rung, by step.
        estimate: For a stopped trial, the final score that its curve predicts.
    """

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
    architecture: Architecture | None = None
    curve: Mapping[float, float] = field(default_factory=dict)  # its accuracy at each rung's step
    stop_tau: float | None = None  # the reward against which the stopper judged it
    stop_audited: bool = False
    estimate: float | None = None  # of the accuracy that a stopped one would have reached
    estimated_reward: float | None = None
    interval: Sequence[float] | None = None  # of its score, at 95%
    probed: bool = False  # its score is a probe's, and it had no training

    def __repr__(self) -> str:
        scores = f", accuracy {self.accuracy:.4g}" if self.accuracy is not None else ""
        costs = f"; {cost_text(self.costs)}" if self.costs else ""
        return f"<Trial {self.number}, {self.status}{scores}: {self.description}{costs}>"

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.knobs, self.costs, self.architecture)

    @property
    def covered(self) -> bool | None:
        """Whether the reward stayed under the bound, where both are known."""
        return None if self.reward is None or self.bound is None else self.reward <= self.bound

    @property
    def feedback(self) -> float | None:
        """The reward for a proposer to learn from."""
        return self.estimated_reward if self.reward is None else self.reward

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


def rank(trial: Trial) -> tuple[float, int, int]:
    """A sort key, best first. Equal rewards, common on few examples, go by least work."""
    work = macs(trial.architecture) if trial.architecture else 0
    return -(trial.reward or 0.0), work, trial.number


def results(trials: Iterable[Trial]) -> list[Trial]:
    """The evaluated complete architectures, each once, best first. A probe's score is on another
    scale, and counts only while there are no others."""
    scored = [trial for trial in trials if trial.complete and trial.reward is not None]
    scored = [trial for trial in scored if not trial.probed] or scored
    distinct: dict[str, Trial] = {}
    for trial in sorted(scored, key=rank):
        distinct.setdefault(trial.description, trial)
    return list(distinct.values())


def pareto_front(trials: Iterable[Trial], cost: str) -> list[Trial]:
    """The results that nothing as cheap beats in accuracy, cheapest first."""
    front: list[Trial] = []
    for trial in sorted(results(trials), key=lambda t: (t.costs[cost], -(t.accuracy or 0.0))):
        if not front or (trial.accuracy or 0.0) > (front[-1].accuracy or 0.0):
            front.append(trial)
    return front


def main_costs(names: Collection[str]) -> list[str]:
    """The names of the costs that an engineer trades against accuracy."""
    memory = ("flash_kb", "ram_kb") if "ram_kb" in names else ("memory_kb",)
    return [name for name in ("latency_ms", *memory) if name in names] or list(names)


def combined_front(trials: Sequence[Trial]) -> list[Trial]:
    """The results that no other matches or beats in accuracy and in every main cost at once, most
    accurate first."""
    found = results(trials)
    names = main_costs(found[0].costs) if found else []
    front: list[Trial] = []
    for trial in sorted(found, key=lambda t: (-(t.accuracy or 0.0), *map(t.costs.get, names))):
        if not any(all(kept.costs[n] <= trial.costs[n] for n in names) for kept in front):
            front.append(trial)
    return front

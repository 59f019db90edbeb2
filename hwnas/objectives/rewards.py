"""The contract of an objective, and the built-in ones."""

from abc import ABC, abstractmethod

from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.trials.trial import Costs


class Objective(Part, ABC):
    """Defines the reward as the accuracy less a penalty that is known before training."""

    @property
    def cost_names(self) -> tuple[str, ...]:
        """The costs that `penalty` reads."""
        return ()

    @abstractmethod
    def penalty(self, costs: Costs) -> float:
        """The amount to subtract from the accuracy."""

    def reward(self, accuracy: float, costs: Costs) -> float:
        """The reward, which must rise with the accuracy. Override it if accuracy and costs combine
        in another way, and then let `penalty` return 0."""
        return accuracy - self.penalty(costs)

    @property
    def is_additive(self) -> bool:
        """Whether `penalty` tells all that `reward` does."""
        return getattr(self.reward, "__func__", None) is Objective.reward


class Accuracy(Objective):
    """The reward is the accuracy. Costs matter only through hard limits."""

    def penalty(self, costs: Costs) -> float:
        return 0.0


class HardwareReward(Objective):
    """Eq. 1: accuracy less a linear latency penalty and a soft barrier on memory.

    Args:
        latency_budget_ms: The latency at which the latency penalty equals its weight.
        memory_budget_kb: The memory above which the barrier starts.
        latency_weight: The paper's lambda.
        memory_weight: The paper's nu.
        latency_cost: The cost that stands for latency, or null to drop the term.
        memory_cost: The cost that stands for memory, or null to drop the term.
    """

    def __init__(
        self,
        latency_budget_ms: float = 0.3,
        memory_budget_kb: float = 512.0,
        latency_weight: float = 0.2,
        memory_weight: float = 1.0,
        latency_cost: str | None = "latency_ms",
        memory_cost: str | None = "memory_kb",
    ) -> None:
        require(latency_budget_ms > 0, "objective.latency_budget_ms must be above 0.")
        require(memory_budget_kb > 0, "objective.memory_budget_kb must be above 0.")
        require(
            latency_weight >= 0 and memory_weight >= 0,
            "objective.latency_weight and objective.memory_weight must be 0 or more.",
        )
        self.latency_budget_ms = latency_budget_ms
        self.memory_budget_kb = memory_budget_kb
        self.latency_weight = latency_weight
        self.memory_weight = memory_weight
        self.latency_cost = latency_cost
        self.memory_cost = memory_cost

    @property
    def cost_names(self) -> tuple[str, ...]:
        return tuple(name for name in (self.latency_cost, self.memory_cost) if name)

    def penalty(self, costs: Costs) -> float:
        latency = costs[self.latency_cost] if self.latency_cost else 0.0
        memory = costs[self.memory_cost] if self.memory_cost else 0.0
        excess = max(0.0, memory / self.memory_budget_kb - 1)
        return self.latency_weight * latency / self.latency_budget_ms + self.memory_weight * excess

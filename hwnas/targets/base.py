"""A target says what an architecture costs on some hardware."""

from abc import ABC, abstractmethod

from hwnas.architecture import Architecture
from hwnas.trials.trial import Costs

KB = 1024


class Target(ABC):
    @abstractmethod
    def costs(self, architecture: Architecture) -> Costs:
        """Named costs, each with its unit at the end of its name."""

    def estimate(self, architecture: Architecture) -> Costs:
        """The same costs, quickly: a proposer screens hundreds of candidates for each that it
        proposes. Only `costs` is recorded and decides what is trained."""
        return self.costs(architecture)

    @property
    def limits(self) -> Costs:
        """Hard limits that the hardware itself sets."""
        return {}

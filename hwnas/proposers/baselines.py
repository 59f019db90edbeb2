"""The paper's search baselines (section 3.2.3)."""

from collections import deque

import numpy as np

from hwnas.proposers.base import Proposer, View
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial


class Random(Proposer):
    """Independent uniform draws, repeats included."""

    def ask(self, rng: np.random.Generator) -> Choices:
        return self.space.sample(rng)


class Evolution(Proposer):
    """Regularized evolution (Real et al., 2019): mutates a tournament's winner; the oldest dies.

    Args:
        population: Evaluated candidates that are kept. Until it is full, proposals are random.
        tournament: Members that compete to be the parent.
    """

    def __init__(self, population: int = 20, tournament: int = 5) -> None:
        require(
            0 < tournament <= population,
            f"proposer.tournament must lie in 1 to the population of {population}: {tournament}.",
        )
        self.population, self.tournament = population, tournament

    def start(self, view: View) -> None:
        super().start(view)
        self._members: deque[tuple[float, Choices]] = deque(maxlen=self.population)

    def ask(self, rng: np.random.Generator) -> Choices:
        if len(self._members) < self.population:
            return self.space.sample(rng)
        rivals = (self._members[i] for i in rng.permutation(self.population)[: self.tournament])
        return self.space.mutate(max(rivals, key=lambda member: member[0])[1], rng)

    def tell(self, trial: Trial) -> None:
        if trial.feedback is not None:
            self._members.append((trial.feedback, trial.knobs))

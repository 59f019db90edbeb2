"""The contract of a proposer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hwnas.conformal import Bound, Filter
from hwnas.proposers.problem import Problem
from hwnas.support.parts import Part
from hwnas.trials.trial import Choices, Trial


@dataclass(frozen=True)
class View:
    """What a proposer may read.

    Attributes:
        rung_cost: What a first rung costs, in whole evaluations, or 0 where there is none.
        suits_scouting: Whether the budget allows many first rungs, and curves need not all be
            recorded.
        problem: The search problem, with `is_feasible(knobs)`, `feasible_sample(rng)` and
            `candidate(knobs).costs`.
        bounds: A function from a list of knobs to the filter's bounds. It returns None during the
            warm-up and with no filter.
        seed: The search's seed.
    """

    problem: Problem
    bounds: Callable[[Sequence[Choices]], Sequence[Bound] | None]
    seed: int
    rung_cost: float = 0.0
    suits_scouting: bool = False


class Proposer(Part, ABC):
    """Chooses candidates. Its state must follow from `start`, `note` and `tell` alone, which a
    resumed run replays, and its randomness from the generator that `ask` is given."""

    directed = False
    """True if it already chooses by a bound, so that the gate prunes none of its proposals."""

    default_warmup: int | None = None
    """Shortens the filter's own warm-up, where the gate sets none."""

    must_wait = False
    """True if it cannot be asked while it is not `ready`, even by a caller who asks ahead."""

    out_of_order = False
    """True to be asked while earlier trainings still run, so that no worker's work is wasted. Its
    trials then depend on the number of workers. Otherwise it hears every result before its next
    proposal, and workers train ahead on what a deep copy of it proposes."""

    def advice(self, filter: Filter) -> str | None:
        """What a user should know about running it with this filter."""
        return None

    def start(self, view: View) -> None:
        """Forgets any earlier search, and sets `view`, `problem` and `space`. An override calls it
        first."""
        self.view, self.problem, self.space = view, view.problem, view.problem.space

    @property
    def ready(self) -> bool:
        """False asks the loop to deliver outstanding results before the next `ask`."""
        return True

    @property
    def ends_by_itself(self) -> bool:
        """True if `ask` runs out, so that the search needs no budget."""
        return False

    @property
    def ending(self) -> str:
        """Why `ask` had nothing left."""
        return "every feasible architecture has been tried"

    @abstractmethod
    def ask(self, rng: np.random.Generator) -> Choices | None:
        """The knobs of the next proposal, in the space's order, or None when nothing is left. It
        must change no state, because a resumed run does not ask again."""

    def scouts(self, knobs: Choices) -> bool:
        """True to train the proposal just made only to its first rung. It ends as `scouted`, and
        may be proposed again."""
        return False

    def favourites(self, trials: Sequence[Trial]) -> list[Trial]:
        """The evaluated trials, best first, if it judges them by more than their rewards."""
        return []

    def note(self, knobs: Choices) -> None:
        """Receives each proposal as it is made."""

    def tell(self, trial: Trial) -> None:
        """Receives each trial as it ends. Only an evaluated trial has a `reward`. Its `feedback` is
        that reward, or the estimated reward of a stopped trial."""

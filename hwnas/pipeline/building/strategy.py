"""The contract of a plan's strategy: which network a round would train with no search, and how
long a search is worth. Networks from scratch have one, and pretrained networks another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from hwnas.architecture import Architecture
from hwnas.data.dataset import Dataset
from hwnas.pipeline.building.estimates import training_work
from hwnas.pipeline.building.machine import Timer
from hwnas.pipeline.finished_run import architecture_of
from hwnas.proposers.problem import Problem
from hwnas.runs.events import Plan
from hwnas.search.budget import Stopwatch
from hwnas.search.loop import Loop
from hwnas.trials.trial import Choices, Trial

Standard = Callable[[], Choices | None]
"""The network that a build with no pretrained ones would train in the time that is left."""


@dataclass(frozen=True)
class StartingModel:
    """A trained model that a round may start from. `path` is relative to the run's folder."""

    knobs: Choices
    architecture: Architecture
    path: str
    epochs: int


@dataclass(frozen=True, kw_only=True)
class Lengths:
    """The sizes of a round's trainings.

    Attributes:
        examples: The size of the training split.
        full: The steps of a full training with no limit on time.
        is_fixed: Whether the user set those.
        usual: The steps beyond which a training gains little.
        proxy: The steps of a short training.
        choosers: The independent examples that score a short training.
    """

    examples: int
    batch_size: int
    full: int
    is_fixed: bool
    usual: float
    proxy: float
    choosers: int

    @property
    def wanted(self) -> float:
        return self.full if self.is_fixed else self.usual


class Choice(NamedTuple):
    """`knobs` is None where no known network fits. The training may inherit from `earlier`, and
    `pace` predicts the time of other candidates' steps."""

    knobs: Choices | None
    earlier: StartingModel | None
    pace: Sequence[float] = ()


def distinct(trials: Iterable[Trial]) -> list[Trial]:
    """The first of the trials with each topology."""
    firsts: dict[Architecture, Trial] = {}
    for trial in trials:
        firsts.setdefault(architecture_of(trial).topology, trial)
    return [*firsts.values()]


class Strategy(ABC):
    """Chooses within the `allowed` seconds of the stopwatch.

    Attributes:
        preparing_share: The share of the time that the teacher and the trials may take.
    """

    preparing_share: ClassVar[float]

    def __init__(self, problem: Problem, stopwatch: Stopwatch, allowed: float) -> None:
        self._problem, self._stopwatch, self._allowed = problem, stopwatch, allowed
        self._starts = [*problem.space.ranked_starts()]
        by_work = sorted(self._starts, key=self._work)
        self.smallest = next(filter(self._fits, by_work), problem.feasible_example)

    @abstractmethod
    def choose(self, timed: Timer, lengths: Lengths, earlier: StartingModel | None) -> Choice:
        """The network to train in the time that is left."""

    @abstractmethod
    def search_seconds(
        self, choice: Choice, lengths: Lengths, available: float, step: float, candidate: float
    ) -> tuple[float, str]:
        """How many of the `available` seconds to search, and why. A `step` of the choice and the
        short training of a `candidate` take so many seconds."""

    @abstractmethod
    def finalists(
        self, loop: Loop, ranked: Sequence[Trial], own: Trial, count: int, standard: Standard
    ) -> list[Trial]:
        """What to train, of which `count` of the `ranked` trials were to be trained. `own` is the
        plan's choice. Short trainings favour networks that learn quickly, so among those from
        scratch they cannot overrule the standard design."""

    def ending(self, trials: Sequence[Trial]) -> str | None:
        """The reason to end the strategy's own search after these trials, if there is one."""
        return None

    def before_search(self, plan: Plan, examples: int) -> None:  # noqa: B027
        """Tells the problem what the plan means for its candidates. `examples` are trained on."""

    def after_search(self, loop: Loop, plan: Plan) -> None:  # noqa: B027
        """Tells the user what became of the candidates."""

    def finalist_count(self, plan: Plan, dataset: Dataset) -> int | None:
        """How many of a search's favourites to train in full. None leaves it to `train.top`."""
        return None

    @property
    def _left(self) -> float:
        return self._allowed - self._stopwatch.seconds

    def _work(self, knobs: Choices) -> float:
        return training_work(self._problem.architecture(knobs))

    def _fits(self, knobs: Choices) -> bool:
        problem = self._problem
        return problem.is_feasible(knobs) and problem.limits.admit(problem.exact_costs(knobs))

"""Times networks where they will train."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import NamedTuple

from hwnas.architecture import Architecture
from hwnas.config.settings import Settings
from hwnas.data.dataset import Dataset
from hwnas.executors import Executor
from hwnas.pipeline.building.estimates import Sizes, finishing_seconds
from hwnas.support.errors import HwnasError
from hwnas.training.recipe import Recipe
from hwnas.training.timing import Inference, StepTime, StepTimer
from hwnas.trials.trial import Candidate


class Timing(NamedTuple):
    """The seconds of one training step, and of all that follows the training."""

    step: float
    finishing: float

    def for_steps(self, steps: float) -> float:
        return self.finishing + steps * self.step


Timer = Callable[[Architecture], Timing]


def full_executor(settings: Settings, trainings: int, dataset: Dataset) -> Executor:
    """The executor for full trainings: a copy, since a user's own object also runs the search."""
    executor = copy.copy(settings.new_executor())
    return executor.for_full_training(trainings, dataset.train.source.nbytes)


def timed_finishing(architecture: Architecture, sizes: Sizes) -> float:
    return finishing_seconds(architecture, Inference.of(architecture), sizes)


@contextmanager
def timer(
    settings: Settings, dataset: Dataset, recipe: Recipe, batch_size: int, sizes: Sizes
) -> Iterator[Timer]:
    @cache
    def timed(architecture: Architecture) -> Timing:
        executor.submit(0, Candidate({}, {}, architecture))
        outcome = executor.collect()[1]
        if not isinstance(outcome, StepTime):
            raise HwnasError(f"{architecture} cannot be trained: {outcome.failure}")
        return Timing(outcome.step_seconds, timed_finishing(architecture, sizes))

    with closing(executor := full_executor(settings, 1, dataset)):
        executor.start(StepTimer(dataset, recipe, batch_size))
        yield timed

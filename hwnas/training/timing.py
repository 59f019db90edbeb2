"""How long this machine takes to train a network, and to turn it into a verified export."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from hwnas.architecture import Architecture
from hwnas.backends.integer_model import untrained
from hwnas.backends.program import program_of
from hwnas.backends.reference import run_program
from hwnas.data.dataset import Dataset
from hwnas.networks.network import Network
from hwnas.networks.quantized_model import BATCH_ELEMENTS, integer_threads
from hwnas.support.cores import in_threads
from hwnas.training.data import Proxy
from hwnas.training.recipe import Recipe, RecipeEvaluator, new_network
from hwnas.training.rounding import RANGE_BATCH_SIZE
from hwnas.training.trainers import isolated
from hwnas.trials.trial import Candidate, Outcome

UNTIMED_STEPS, FEWEST_STEPS, MOST_STEPS, ENOUGH_S = 2, 5, 16, 0.4
SAMPLE = Proxy(fraction=1.0, max_images=2048, max_validation=1)


@dataclass(frozen=True, kw_only=True)
class StepTime(Outcome):
    step_seconds: float


class StepTimer(RecipeEvaluator):
    """Times one training step, wherever the executor runs it."""

    def __init__(self, dataset: Dataset, recipe: Recipe, batch_size: int) -> None:
        self._dataset, self._batch_size = SAMPLE.subset(dataset), batch_size
        self.recipe = recipe.changed({}, {"max_steps": MOST_STEPS, "callbacks": None})

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        architecture, laps = candidate.architecture, _Laps()
        assert architecture is not None
        dataset = self._dataset.resized(architecture.task.input_shape)
        with isolated(0, threads):
            data = self.recipe.data(dataset, self._batch_size, 0)
            self.recipe.fit(new_network(architecture), data, watchers=[laps])
        return StepTime(
            step_seconds=statistics.median(laps.seconds[UNTIMED_STEPS:] or laps.seconds)
        )


class _Laps(Callback):
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.seconds, self._last = list[float](), time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *batch: Any) -> None:
        if outputs:
            float(outputs["loss"])  # waits for a GPU
        now = time.monotonic()
        self.seconds, self._last = [*self.seconds, now - self._last], now
        timed = self.seconds[UNTIMED_STEPS:]
        trainer.should_stop |= len(timed) >= FEWEST_STEPS and sum(timed) >= ENOUGH_S


@dataclass(frozen=True)
class Inference:
    """The seconds that one example takes, in the float network and in the integer model."""

    in_float: float
    in_integers: float

    @classmethod
    def of(cls, architecture: Architecture) -> "Inference":
        with torch.random.fork_rng(devices=[]):
            network = Network(architecture).to(memory_format=torch.channels_last).folded()
        shape, program = architecture.task.input_shape, program_of(untrained(network.graph))
        images = torch.zeros(RANGE_BATCH_SIZE, *shape).permute(0, 3, 1, 2)
        inputs = np.zeros((min(max(1, BATCH_ELEMENTS // shape.elements), 64), *shape), np.int8)
        with torch.no_grad():
            in_float = _seconds(lambda: network(images)) / len(images)
        batches, run = [inputs] * integer_threads(), partial(run_program, program)
        together = _seconds(lambda: in_threads(run, batches, len(batches)))
        return cls(in_float, together / len(batches) / len(inputs))


def _seconds(work: Callable[[], object]) -> float:
    ends = [time.monotonic()]
    for _ in range(5):
        work()
        ends.append(time.monotonic())
    return float(np.median(np.diff(ends)))

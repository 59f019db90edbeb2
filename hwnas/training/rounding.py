"""Rounds a trained network to integers, and fine-tunes it where that costs accuracy."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from hwnas.architecture.graph import Graph
from hwnas.backends.integer_model import Affine
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights
from hwnas.networks.network import Network
from hwnas.tasks.base import Task, as_rows
from hwnas.training.checkpoints import Checkpoints
from hwnas.training.compensation import compensated
from hwnas.training.equalization import equalized, scalable
from hwnas.training.quantize import (
    QuantizationAware,
    Rounded,
    observe,
    plainly_rounded,
    to_integers,
)
from hwnas.training.ranges import NEGLIGIBLE, Passes, least_loss, own_ranges
from hwnas.training.recipe import Recipe
from hwnas.training.trained import TrainedModel, all_logits

RANGE_BATCHES, RANGE_BATCH_SIZE = 32, 32
MAX_KEPT = 512 << 20  # bytes
SEARCH_VALUES = 7e8  # tensors, times values in all of them, times examples: about two seconds
FEWEST_SEARCHED, FEWEST_JUDGED, FEWEST_OBSERVED = 2, 4, 16  # batches
EQUALIZING_GAIN = 0.5  # judged by the extremes, and moving the ranges may gain as much
# Fine-tuning is tried where the rounded model had bad luck, which any other change also undoes.
STANDARD_ERRORS = 2
PRETRAINED_RATE = 0.1  # of the fine-tuning's, which in full would undo the compensation


class Effort(NamedTuple):
    """How many batches each step of a rounding reads. A small network reads all in each.

    Attributes:
        observed: For the tensors' extremes.
        judged: For the channels' peaks, and to compare two roundings.
        searched: For each range that is tried.
    """

    observed: int
    judged: int
    searched: int

    @classmethod
    def of(cls, graph: Graph) -> "Effort":
        values = len(graph) * sum(op.shape.elements for op in graph) * RANGE_BATCH_SIZE
        affordable = min(int(SEARCH_VALUES / values), RANGE_BATCHES)
        return cls(*(max(affordable, n) for n in (FEWEST_OBSERVED, FEWEST_JUDGED, FEWEST_SEARCHED)))


class Rounding:
    """Rounds a folded network by a sample of the training examples, with no training."""

    def __init__(
        self, folded: Network, dataset: Dataset, recipe: Recipe, seed: int, moves_ranges: bool
    ) -> None:
        self._folded, self._dataset, self._seed = folded, dataset, seed
        self._augmentation, self._distance = recipe.augmentation, recipe.task.distance
        self._presented = recipe.task.presented
        self._effort, self._moves_ranges = Effort.of(folded.graph), moves_ranges
        size = 4 * self._effort.observed * RANGE_BATCH_SIZE * dataset.train.shape.elements
        self._kept = [*self._drawn()] if size <= MAX_KEPT else None  # they are read many times
        self._judged = partial(self._sample, self._effort.judged)
        self._exact = Passes(folded, self._judged).outputs({})

    def best(self) -> tuple[Rounded, list[Affine]]:
        """The rounded weights, and every tensor's range. Each step beyond plain rounding is kept
        only if it brings the answers nearer to the float network's."""
        network = self._folded
        if scalable(network.graph):
            even = equalized(network, self._judged())
            before, after = (
                self._loss(one, observe(one, self._judged(), self._dataset))
                for one in (network, even)
            )
            network = even if after < EQUALIZING_GAIN * before else network
        tensors = self.ranges(network)
        # Few examples would leave a wide layer's moments to chance, so they are also varied.
        varied = self._batches(self._augmentation)
        varied.set_epoch(1)  # the sample has the first epoch's order
        more = (self._presented(batch).images for batch in chain.from_iterable(repeat(varied)))
        batches = islice(chain(self._sample(), more), RANGE_BATCHES)
        refitted = compensated(network, batches, dict(enumerate(tensors)))
        both = plainly_rounded(network), refitted
        return min(both, key=lambda one: self._loss(one.network, tensors)), tensors

    def ranges(self, network: Network, kept: Sequence[Affine] = ()) -> list[Affine]:
        """Every tensor's range, of which the first are `kept`."""
        tensors = [*kept, *observe(network, self._sample(), self._dataset)[len(kept) :]]
        if not self._moves_ranges:
            return tensors
        is_exact, searched = self._dataset.kind.zero_level is not None, self._effort.searched
        movable = [i for i in own_ranges(network, is_exact) if i >= len(kept)]
        # Where passes are dear and examples few, only a larger loss is worth a search.
        negligible = NEGLIGIBLE * RANGE_BATCHES / searched
        inputs = partial(self._sample, searched)
        return least_loss(network, inputs, tensors, movable, self._distance, negligible)

    def _loss(self, network: Network, tensors: Sequence[Affine]) -> float:
        outputs = Passes(network, self._judged).outputs(dict(enumerate(tensors)))
        return self._distance(self._exact, outputs)

    def _sample(self, batches: int | None = None) -> Iterator[Tensor]:
        return islice(self._kept or self._drawn(), batches)

    def _drawn(self) -> Iterator[Tensor]:
        # Ranges must hold a picture in any light that the model was trained for.
        own = self._augmentation
        batches = self._batches(Augmentation(0, light=own.light, white_balance=own.white_balance))
        return (self._presented(one).images for one in islice(batches, self._effort.observed))

    def _batches(self, changes: Augmentation) -> Batches:
        return Batches(self._dataset, self._dataset.train, RANGE_BATCH_SIZE, changes, self._seed)


def rounded_model(
    folded: Network,
    dataset: Dataset,
    tuning: Recipe,
    checkpoints: Checkpoints,
    *,
    seed: int,
    batch_size: int,
    tolerance: float,
    moves_ranges: bool,
) -> tuple[TrainedModel, dict[str, Any]]:
    """The model in both forms, and its scores on the validation split of a `judged` data set."""
    split, balanced = dataset.validation, dataset.balanced_metric

    def finished(rounded: Rounded, tensors: list[Affine]) -> tuple[TrainedModel, Tensor]:
        integers = to_integers(rounded.network, tensors, dataset.scale, rounded.scales)
        scaling = dataset.offset, dataset.scale, dataset.bounds
        model = TrainedModel(folded, integers, dataset.class_names, *scaling)
        return model, all_logits(model.integer_logits, split)

    def score(logits: Tensor) -> float:
        return tuning.task.score(as_rows(logits), split, balanced).accuracy

    rounding = Rounding(folded, dataset, tuning, seed, moves_ranges)
    start, tensors = rounding.best()
    trained, before = finished(start, tensors)
    exact = trained.float_outputs(split)
    in_float, in_integers = score(exact), score(before)
    scores = {"validation_float": in_float, "validation_int8": in_integers, "fine_tuned": False}
    if in_float - in_integers > tolerance:
        if folded.architecture.pretrained:
            tuning = tuning.changed({"lr": PRETRAINED_RATE * tuning.model.lr}, {})
        aware = QuantizationAware(start, tensors).train()
        tuning.fit(aware, tuning.data(dataset, batch_size, seed + 1), checkpoints)
        end = aware.finished()
        tuned, after = finished(end, rounding.ranges(end.network, tensors[:-1]))
        if tuning_helped(tuning.task, split, balanced, exact, before, after):
            return tuned, scores | {"validation_int8": score(after), "fine_tuned": True}
    return trained, scores


def tuning_helped(
    task: Task, split: Examples, balanced: bool, exact: Tensor, rounded: Tensor, tuned: Tensor
) -> bool:
    """Whether to keep the fine-tuned model, by the outputs of each form. If it is nearer to the
    float model it need only be as accurate. Otherwise it must lead by more than chance."""
    before, after = (task.credits(as_rows(outputs), split) for outputs in (rounded, tuned))
    gains, weights = after.astype(float) - before, example_weights(split.labels, balanced)
    weights /= weights.sum()
    lead = round(float(weights @ gains), 6)
    if task.distance(exact, tuned) < task.distance(exact, rounded):
        return lead >= 0
    return lead > STANDARD_ERRORS * float(np.linalg.norm(weights * (gains - lead)))

"""Rounds a trained network to integers, and fine-tunes it where that costs accuracy."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from hwnas.backends.integer_model import Affine
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights
from hwnas.networks.network import Network
from hwnas.tasks.base import Task, as_rows
from hwnas.training.checkpoints import Checkpoints
from hwnas.training.quantize import QuantizationAware, observe, to_integers
from hwnas.training.ranges import least_loss, own_ranges
from hwnas.training.recipe import Recipe
from hwnas.training.trained import TrainedModel, all_logits

RANGE_BATCHES, RANGE_BATCH_SIZE = 32, 32
MAX_KEPT = 512 << 20  # bytes
# Fine-tuning is tried where the rounded model had bad luck, which any other change also undoes.
STANDARD_ERRORS = 2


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
    """The model in both forms, and its scores on validation."""

    def drawn() -> Iterator[Tensor]:
        # Ranges must hold a picture in any light that the model was trained for.
        light = tuning.augmentation.light, tuning.augmentation.white_balance
        changes = Augmentation(0, light=light[0], white_balance=light[1])
        batches = Batches(dataset, dataset.train, RANGE_BATCH_SIZE, changes, seed)
        return (batch.images for batch in islice(batches, RANGE_BATCHES))

    is_small = 4 * RANGE_BATCHES * RANGE_BATCH_SIZE * dataset.train.shape.elements <= MAX_KEPT
    inputs = [*drawn()].__iter__ if is_small else drawn  # they are read many times

    def ranges(network: Network, kept: Sequence[Affine] = ()) -> list[Affine]:
        tensors = [*kept, *observe(network, inputs(), dataset)[len(kept) :]]
        if not moves_ranges:
            return tensors
        is_exact = dataset.kind.zero_level is not None
        movable = [i for i in own_ranges(network, is_exact) if i >= len(kept)]
        return least_loss(network, inputs, tensors, movable, tuning.task.distance)

    def rounded(network: Network, tensors: list[Affine]) -> TrainedModel:
        integers, classes = to_integers(network, tensors, dataset.scale), dataset.class_names
        scaling = dataset.offset, dataset.scale, dataset.bounds
        return TrainedModel(folded, integers, classes, *scaling)

    split, balanced = dataset.validation, dataset.balanced_metric

    def score(logits: Tensor) -> float:
        return tuning.task.score(as_rows(logits), split, balanced).accuracy

    trained = rounded(folded, tensors := ranges(folded))
    exact = trained.float_outputs(split)
    before = all_logits(trained.integer_logits, split)
    in_float, in_integers = score(exact), score(before)
    scores = {"validation_float": in_float, "validation_int8": in_integers, "fine_tuned": False}
    if in_float - in_integers > tolerance:
        aware = QuantizationAware(folded, tensors).train()
        tuning.fit(aware, tuning.data(dataset, batch_size, seed + 1), checkpoints)
        network = aware.finished()
        tuned = rounded(network, ranges(network, tensors[:-1]))
        after = all_logits(tuned.integer_logits, split)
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

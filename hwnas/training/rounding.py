"""Rounds a trained network to integers, and fine-tunes it where that costs accuracy."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from torch import Tensor

from hwnas.backends.integer_model import Affine
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset
from hwnas.data.scoring import accuracy
from hwnas.networks.network import Network
from hwnas.training.checkpoints import Checkpoints
from hwnas.training.quantize import QuantizationAware, observe, to_integers
from hwnas.training.ranges import least_loss, own_ranges
from hwnas.training.recipe import Recipe
from hwnas.training.trained import TrainedModel, all_logits
from hwnas.training.tuning_choice import tuning_helped

RANGE_BATCHES, RANGE_BATCH_SIZE = 32, 32
MAX_KEPT = 512 << 20  # bytes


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
        return least_loss(network, inputs, tensors, movable)

    def rounded(network: Network, tensors: list[Affine]) -> TrainedModel:
        integers, classes = to_integers(network, tensors, dataset.scale), dataset.class_names
        scaling = dataset.offset, dataset.scale, dataset.bounds
        return TrainedModel(folded, integers, classes, *scaling)

    split, balanced = dataset.validation, dataset.balanced_metric

    def score(logits: Tensor) -> float:
        return accuracy(logits.numpy().argmax(1), split, balanced)

    trained = rounded(folded, tensors := ranges(folded))
    exact = all_logits(trained.float_logits, split)
    before = all_logits(trained.integer_logits, split)
    in_float, in_integers = score(exact), score(before)
    scores = {"validation_float": in_float, "validation_int8": in_integers, "fine_tuned": False}
    if in_float - in_integers > tolerance:
        aware = QuantizationAware(folded, tensors).train()
        tuning.fit(aware, tuning.data(dataset, batch_size, seed + 1), checkpoints)
        network = aware.finished()
        tuned = rounded(network, ranges(network, tensors[:-1]))
        after = all_logits(tuned.integer_logits, split)
        if tuning_helped(exact, before, after, split.labels, balanced):
            return tuned, scores | {"validation_int8": score(after), "fine_tuned": True}
    return trained, scores

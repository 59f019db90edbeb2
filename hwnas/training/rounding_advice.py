"""Finds the tensor whose rounding costs a model most, and says what to do about it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torch import Tensor

from hwnas.architecture.graph import Graph
from hwnas.backends.integer_model import Affine
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Network
from hwnas.tasks.base import Task, as_rows
from hwnas.training.data import judged
from hwnas.training.quantize import dequantized, tensor_units
from hwnas.training.ranges import Distance, Inputs, Passes, own_ranges
from hwnas.training.rounding import RANGE_BATCH_SIZE, Effort
from hwnas.training.trained import TrainedModel, scoring_batches

NOTABLE_LOSS = 0.01
MOST_IMAGES = 1000

_COMPRESS = (
    "The data spans more than 256 even steps can hold. Take its logarithm (decibels, for a power "
    "spectrogram), or bring its examples and channels to one scale, and search again."
)
_MORE_BITS = "Search again with 8-bit weights: --space.bits='[8]'."
_RETRAIN = (
    "Train with a higher --train.weight_decay, which evens out the channels' ranges, or compare "
    "more finalists with --train.top."
)


def rounding_advice(trained: TrainedModel, dataset: Dataset, task: Task) -> str:
    """Compares the weights' rounding with each tensor's, on validation examples."""
    graph, has_exact_input = trained.network.graph, dataset.kind.zero_level is not None
    split = dataset.validation.divide(MOST_IMAGES, 0, "rounding")[0].resized(trained.input_shape)
    split = judged(replace(dataset, validation=split), task).validation
    few = split.divide(Effort.of(graph).searched * RANGE_BATCH_SIZE, 0, "rounding")[0]
    inputs = partial(_inputs, trained, split)
    # Its channels are scaled as the stored ranges expect, which the float network's need not be.
    network = dequantized(trained.network, trained.integers, trained.scale)
    units, stored = tensor_units(graph, trained.scale), trained.integers.tensors
    ranges = {
        index: replace(stored[index], scale=stored[index].scale / units[index])
        for index in own_ranges(network, has_exact_input)
    }
    worst = _costliest(network, partial(_inputs, trained, few), ranges, task.distance)
    exact, passes = Passes(trained.network, inputs).outputs({}), Passes(network, inputs)
    found, further = passes.outputs({}), passes.outputs({worst: ranges[worst]})
    if task.distance(found, further) > task.distance(exact, found):
        name = f"the output of {_operation(graph, worst - 1)}" if worst else "the input"
        remedy, exact, found = _RETRAIN if has_exact_input else _COMPRESS, found, further
    else:
        bits = min(op.bits for op in graph if op.weights)
        name, remedy = f"the {bits}-bit weights", _MORE_BITS if bits < 8 else _RETRAIN
    before, after = (task.credits(as_rows(outputs), split) for outputs in (exact, found))
    count = round(float(abs(after.astype(float) - before).sum()))
    effect = f"changes {count:,} of {len(split):,} validation answers"
    if count <= NOTABLE_LOSS / 2 * len(split):
        return (
            f"No one tensor is to blame: the costliest to round is {name}, which only {effect}. "
            "The gap may be chance. Compare more finalists with --train.top."
        )
    return f"Most is lost in {name}, whose rounding alone {effect}. {remedy}"


def _inputs(trained: TrainedModel, split: Examples) -> Iterator[Tensor]:
    return map(trained.normalized, scoring_batches(split))


def _costliest(
    network: Network, inputs: Inputs, ranges: dict[int, Affine], distance: Distance
) -> int:
    """The tensor whose rounding alone moves the outputs most."""
    passes, losses = Passes(network, inputs), {}
    exact = passes.outputs({})
    for index, affine in ranges.items():
        passes.hold(index, {})
        losses[index] = distance(exact, passes.outputs({index: affine}))
    return max(losses, key=losses.__getitem__)


def _operation(graph: Graph, index: int) -> str:
    op = graph[index]
    place = "the head" if op.block is None else f"block {op.block}"
    return f"operation {index} ({op.kind}, in {place})"

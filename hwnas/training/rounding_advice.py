"""Finds the tensor whose rounding costs a model most, and says what to do about it."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from hwnas.architecture.graph import Graph
from hwnas.data.dataset import Dataset
from hwnas.tasks.base import Task, as_rows
from hwnas.training.quantize import fake_quantize_weight, tensor_units
from hwnas.training.ranges import Inputs, Passes, own_ranges
from hwnas.training.trained import TrainedModel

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
    """Rounds one tensor of the float network at a time, on validation examples."""
    split = dataset.validation.divide(MOST_IMAGES, 0, "rounding")[0]
    split = split.resized(trained.input_shape)

    def inputs() -> Iterator[Tensor]:
        return map(trained.normalized, split.batches())

    exact = Passes(trained.network, inputs).outputs({})
    name, remedy, found = max(
        _each_rounded(trained, inputs, dataset.kind.zero_level is not None),
        key=lambda one: task.distance(exact, one[2]),
    )
    before, after = (task.credits(as_rows(outputs), split) for outputs in (exact, found))
    count = round(float(abs(after.astype(float) - before).sum()))
    effect = f"changes {count:,} of {len(split):,} validation answers"
    if count <= NOTABLE_LOSS / 2 * len(split):
        return (
            f"No one tensor is to blame: the costliest to round is {name}, which only {effect}. "
            "The gap may be chance. Compare more finalists with --train.top."
        )
    return f"Most is lost in {name}, whose rounding alone {effect}. {remedy}"


def _each_rounded(
    trained: TrainedModel, inputs: Inputs, has_exact_input: bool
) -> Iterator[tuple[str, str, Tensor]]:
    """Each tensor's name, its remedy, and the outputs with it alone rounded."""
    network = copy.deepcopy(trained.network)
    graph, passes = network.graph, Passes(network, inputs)
    units = tensor_units(graph, trained.scale)
    for index in own_ranges(network, has_exact_input):
        stored = trained.integers.tensors[index]
        affine = replace(stored, scale=stored.scale / units[index])
        name = f"the output of {_operation(graph, index - 1)}" if index else "the input"
        remedy = _RETRAIN if has_exact_input else _COMPRESS
        yield name, remedy, passes.outputs({index: affine})
    weighted = (index for index, op in enumerate(graph) if op.weights)
    for index, (op, layer) in zip(weighted, network.weighted_layers(), strict=True):
        exact = layer.weight
        layer.weight = torch.nn.Parameter(fake_quantize_weight(op, exact.detach()))
        name = f"the {op.bits}-bit weights of {_operation(graph, index)}"
        yield name, _MORE_BITS if op.bits < 8 else _RETRAIN, passes.outputs({})
        layer.weight = exact


def _operation(graph: Graph, index: int) -> str:
    op = graph[index]
    place = "the head" if op.block is None else f"block {op.block}"
    return f"operation {index} ({op.kind}, in {place})"

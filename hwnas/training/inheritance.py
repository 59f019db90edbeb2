"""Starts a network from a trained model's weights, as far as their shapes agree."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from hwnas.architecture import Architecture
from hwnas.architecture.graph import Graph
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Convolution, Network
from hwnas.tasks import Task
from hwnas.training.trained import TrainedModel

SAMPLE = 256
# Under batch norm a filter's size changes nothing but how fast it learns. This is about where a
# training leaves it.
FILTER_SIZE = 0.1
ALIVE = 1e-6


def can_inherit(architecture: Architecture, earlier: Architecture) -> bool:
    """Networks from scratch share what they can. A cut of a source needs the very same blocks."""
    if not (architecture.pretrained or earlier.pretrained):
        return True
    ours, theirs = architecture.topology, earlier.topology
    return (ours.pretrained, ours.blocks) == (theirs.pretrained, theirs.blocks)


def shared_layers(earlier: Graph, graph: Graph) -> Iterator[tuple[int, int]]:
    """Yields the indices of matching operations in the two graphs, block by block up to the first
    block of another kind. The head matches if all blocks do."""
    blocks = (
        [[*places] for _, places in groupby(range(len(ops)), key=lambda i: ops[i].block)]
        for ops in (earlier, graph)
    )
    if earlier[0].input_shape.channels != graph[0].input_shape.channels:
        return
    for theirs, ours in zip(*blocks, strict=False):
        # A block's last operations, its shortcut, come and go with its width.
        pairs = [*zip(theirs, ours, strict=False)]
        alike = [
            (i, j) for i, j in pairs
            if (earlier[i].kind, earlier[i].kernel) == (graph[j].kind, graph[j].kernel)
        ]  # fmt: skip
        if alike[:2] != pairs[:2] or (len(theirs) == 1) != (len(ours) == 1):
            return
        yield from alike


def inherited_share(earlier: Graph, graph: Graph) -> float:
    """The share of the weights before the head that the earlier model can supply."""

    def overlap(i: int, j: int) -> float:
        theirs, ours = earlier[i], graph[j]
        outputs = min(1, theirs.shape.channels / ours.shape.channels)
        inputs = min(1, theirs.input_shape.channels / ours.input_shape.channels)
        return ours.weights * outputs * (inputs if ours.kind == "conv" else 1)

    shared = [overlap(i, j) for i, j in shared_layers(earlier, graph) if j < len(graph) - 1]
    return sum(shared) / sum(op.weights for op in graph[:-1])


@torch.no_grad()
def inherit(network: Network, model: TrainedModel, dataset: Dataset, task: Task) -> None:
    """Copies the model's weights, or the first channels of a layer of another width. A stored model
    has its batch norm folded, so the new one gets each channel's mean and spread on this data."""
    sample = dataset.train.divide(SAMPLE, 0, "inheritance")[0]
    statistics = _output_statistics(model, sample.resized(model.input_shape))
    for earlier, place in shared_layers(model.network.graph, network.graph):
        theirs, ours = model.network.layers[earlier], network.layers[place]
        if (earlier, place) == (len(model.network.graph) - 1, len(network.graph) - 1):
            last, known = (one.weighted_layers()[-1][1] for one in (network, model.network))
            outputs = task.output_names(dataset.class_names, len(last.weight))
            _inherit_outputs(
                last, known, outputs, task.output_names(model.classes, len(known.weight))
            )
        elif isinstance(theirs, Convolution) and isinstance(ours, Convolution):
            if ours.norm:
                _inherit_filters(ours, theirs.conv.weight, *statistics[earlier])
            else:  # frozen, but rounding may have rescaled its channels
                ours.load_state_dict(theirs.state_dict())
    # A short training would end before the running statistics had caught up.
    update_bn((batch.images for batch in Batches(dataset, sample, len(sample))), network)


def _output_statistics(model: TrainedModel, sample: Examples) -> dict[int, tuple[Tensor, Tensor]]:
    """Each convolution's spread and mean by channel, before its ReLU."""
    found: dict[int, tuple[Tensor, Tensor]] = {}
    hooks = [
        layer.register_forward_hook(
            lambda _, __, out, index=index: found.update({index: torch.std_mean(out, (0, 2, 3))})
        )
        for index, layer in enumerate(model.network.layers)
        if isinstance(layer, Convolution)
    ]
    model.float_logits(torch.from_numpy(sample.images()).permute(0, 3, 1, 2))
    for hook in hooks:
        hook.remove()
    return found


def _inherit_filters(layer: Convolution, weight: Tensor, spread: Tensor, mean: Tensor) -> None:
    assert layer.norm is not None
    outputs, inputs = map(min, weight.shape[:2], layer.conv.weight.shape[:2])
    sizes = weight.square().mean((1, 2, 3), keepdim=True).sqrt()
    alive = (spread[:outputs] > ALIVE).nonzero()[:, 0]  # the others may as well start afresh
    layer.conv.weight[alive, :inputs] = (FILTER_SIZE * weight / sizes)[alive, :inputs]
    layer.norm.weight[alive], layer.norm.bias[alive] = spread[alive], mean[alive]


def _inherit_outputs(
    layer: nn.Conv2d | nn.Linear,
    earlier: nn.Conv2d | nn.Linear,
    outputs: Sequence[object],
    known: Sequence[object],
) -> None:
    assert layer.bias is not None and earlier.bias is not None
    inputs = min(layer.weight.shape[1], earlier.weight.shape[1])
    for row, name in enumerate(outputs):
        if name in known:
            layer.weight[row, :inputs] = earlier.weight[known.index(name), :inputs]
            layer.bias[row] = earlier.bias[known.index(name)]

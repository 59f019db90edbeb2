"""Scales the channels of feature maps to like ranges, without changing what a network computes.

All channels of a tensor share one int8 range. In a pretrained network one channel can be twenty
times as loud as the others, which then get a few levels each. ReLU commutes with a positive factor,
so the layer that writes a channel can multiply it by one, and those that read it divide by it.
"""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor

from hwnas.architecture.graph import Graph
from hwnas.networks.network import Network

MOST_GAIN = 16.0  # a channel that is silent on the sample need not be so on all inputs


def scalable(graph: Graph) -> list[frozenset[int]]:
    """The sets of tensors whose channels can be scaled. Those that an addition joins must share
    their factors. A reader that mixes channels gets weights of uneven size by it, which only 8 bits
    can hold."""
    joined = {tensor: frozenset([tensor]) for tensor in range(len(graph) + 1)}
    for tensor, op in enumerate(graph, start=1):
        if op.kind == "add":
            together = joined[tensor].union(*(joined[one] for one in op.inputs))
            joined |= dict.fromkeys(together, together)

    def can_scale(tensor: int) -> bool:
        op, readers = graph[tensor - 1], (one for one in graph if tensor in one.inputs)
        can_undo = all(
            one.kind in ("depthwise", "add") or (one.weights and one.bits >= 8) for one in readers
        )
        can_do = bool(op.weights or op.kind == "add") and op.activation != "relu6"
        return 0 < tensor < len(graph) and can_do and can_undo

    return [group for group in dict.fromkeys(joined.values()) if all(map(can_scale, group))]


@torch.no_grad()
def equalized(folded: Network, batches: Iterable[Tensor]) -> Network:
    """A copy in which the channels of each scalable tensor have the same peak on these inputs."""
    groups = scalable(folded.graph)
    peaks = {tensor: torch.zeros(()) for group in groups for tensor in group}

    def record(index: int, maps: Tensor) -> Tensor:
        if index + 1 in peaks:
            peaks[index + 1] = (
                maps.amax(0).maximum(-maps.amin(0)).amax((1, 2)).maximum(peaks[index + 1])
            )
        return maps

    for images in batches:
        folded(images, record)
    gains: dict[int, Tensor] = {}
    for group in groups:
        if shares := [peaks[one] / peaks[one].max() for one in group if peaks[one].any()]:
            gains |= dict.fromkeys(group, 1 / torch.stack(shares).amax(0).clamp_min(1 / MOST_GAIN))
    network = copy.deepcopy(folded)
    outputs = [tensor for tensor, op in enumerate(folded.graph, start=1) if op.weights]
    for output, (op, layer) in zip(outputs, network.weighted_layers(), strict=True):
        assert layer.bias is not None
        if (gain := gains.get(output)) is not None:
            layer.weight *= gain.view(-1, 1, 1, 1)
            layer.bias *= gain
        if (gain := gains.get(op.inputs[0])) is not None:
            layer.weight /= (
                gain.view(-1, 1, 1, 1) if op.kind == "depthwise" else gain.view(-1, 1, 1)
            )
    return network

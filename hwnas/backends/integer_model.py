"""A fully integer network, as numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.architecture.graph import Graph


@dataclass(frozen=True)
class Affine:
    """An int8 tensor's meaning: real value = scale * (integer - zero_point)."""

    scale: float
    zero_point: int

    def quantized(self, values: NDArray[Any]) -> NDArray[np.int8]:
        if values.dtype in (np.int8, np.uint8) and self.scale == 1:  # pixels, or a front end's
            return (
                (values.astype(np.int32, order="C") + self.zero_point)
                .clip(-128, 127)
                .astype(np.int8)
            )
        levels = np.round(values.astype(np.float64, order="C") / self.scale) + self.zero_point
        return levels.clip(-128, 127).astype(np.int8)


@dataclass(frozen=True)
class Weights:
    """`values` is laid out as in PyTorch, and `scales` has an entry for each output channel."""

    values: NDArray[np.int8]
    scales: NDArray[np.float32]
    bias: NDArray[np.int32]


@dataclass(frozen=True)
class IntegerModel:
    """`tensors` follows the graph's numbering, and `weights` is keyed by an operation's index."""

    graph: Graph
    tensors: Sequence[Affine]
    weights: Mapping[int, Weights]
    front_end: FrontEnd | None = None


def untrained(graph: Graph) -> IntegerModel:
    """Bell-shaped random weights, which take the room and time that trained ones would."""
    rng, weights = np.random.default_rng(0), {}
    for index, op in enumerate(graph):
        if op.weights:
            limit, channels = 2 ** (op.bits - 1) - 1, op.shape.channels
            values = rng.normal(scale=limit / 3, size=op.weights).round().clip(-limit, limit)
            scale = 3 / limit / (op.weights / channels) ** 0.5
            window = () if op.is_flat else op.kernel
            weights[index] = Weights(
                values.astype(np.int8).reshape(channels, -1, *window),
                np.full(channels, scale, np.float32),
                rng.integers(-100, 100, channels, dtype=np.int32),
            )
    return IntegerModel(graph, [Affine(1 / 32, 0)] * (len(graph) + 1), weights)


def with_trained_ranges(model: IntegerModel) -> IntegerModel:
    """Makes each ReLU's range start at -128, as after training, where the C kernels are faster."""
    tensors = [model.tensors[0]]
    for op, own in zip(model.graph, model.tensors[1:], strict=True):
        trained = Affine(min(own.scale, op.ceiling / 255), -128 if op.activation else 0)
        tensors.append(tensors[op.inputs[0]] if op.is_pooling else trained)
    return IntegerModel(model.graph, tensors, model.weights)

"""A model as the integer arithmetic that runs it. hwnas's own graphs and other people's TFLite
files both lower to this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.graph import Graph
from hwnas.backends.fixed_point import Integers, multipliers
from hwnas.backends.integer_model import Affine, IntegerModel, Weights

Kind = Literal[
    "convolution", "depthwise", "dense", "add", "max_pool", "average_pool", "mean", "pad", "lookup",
    "softmax",
]  # fmt: skip
Activation = Literal["relu", "relu6"] | None
ADD_HEADROOM = 20
_KINDS: dict[str, Kind] = {
    "conv": "convolution", "depthwise": "depthwise", "dense": "dense", "add": "add",
    "max_pool": "max_pool", "avg_pool": "average_pool", "global_pool": "mean",
}  # fmt: skip


class Layer(NamedTuple):
    """Tensor 0 is the input, and the layer at index i writes tensor i + 1. A layer may read a
    tensor in another shape than it was written in. Pairs are down, then across."""

    kind: Kind
    inputs: tuple[int, ...]
    input_shape: Shape
    shape: Shape
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int] = (0, 0, 0)  # above, to the left, and before the channels
    bits: int = 8
    activation: Activation = None

    @property
    def overhang(self) -> tuple[int, int]:
        """The padding below and to the right that its windows reach."""
        below, right = (
            max((self.shape[i] - 1) * self.stride[i] + self.kernel[i] - self.padding[i] - size, 0)
            for i, size in enumerate(self.input_shape[:2])
        )
        return below, right

    @property
    def is_padded(self) -> bool:
        return any(self.padding) or any(self.overhang)

    @property
    def macs(self) -> int:
        is_full = self.kind in ("convolution", "dense")
        depth = self.input_shape.channels if is_full else int(self.kind == "depthwise")
        return self.shape.elements * math.prod(self.kernel) * depth


@dataclass(frozen=True)
class Numbers:
    """What a layer computes with. Its sums are of its inputs less their zero points.

    Attributes:
        weights: Laid out as in PyTorch. For a lookup or a softmax, its table.
        multipliers: With `shifts`, one for each output channel, or one for all. An addition has
            one for each input, and one for the sum.
    """

    input_zeros: tuple[int, ...]
    output_zero: int
    limits: tuple[int, int]
    weights: NDArray[np.integer] | None = None
    bias: Integers | None = None
    multipliers: Integers | None = None
    shifts: Integers | None = None


@dataclass(frozen=True)
class Program:
    layers: tuple[Layer, ...]
    numbers: Sequence[Numbers]
    input_shape: Shape
    input: Affine
    output: Affine

    @cached_property
    def float_kernels(self) -> dict[int, NDArray[np.floating]]:
        """Of the layers with a bias, by row, column, channel and filter. Floats multiply far faster
        than integers, and these are wide enough to hold every sum exactly."""
        kernels: dict[int, NDArray[np.floating]] = {}
        for index, (layer, numbers) in enumerate(zip(self.layers, self.numbers, strict=True)):
            if numbers.weights is not None and numbers.bias is not None:
                shape = layer.shape.channels, -1, *layer.kernel
                values = numbers.weights.astype(np.int64).reshape(shape)
                is_small = 255 * abs(values).sum((1, 2, 3)).max() < 1 << 24
                exact: type[np.floating] = np.float32 if is_small else np.float64
                kernels[index] = np.ascontiguousarray(values.transpose(2, 3, 1, 0), exact)
        return kernels


def layers_of(graph: Graph) -> tuple[Layer, ...]:
    return tuple(
        Layer(
            _KINDS[op.kind], op.inputs, op.input_shape, op.shape, op.window, op.steps,
            (op.padding[2], op.padding[0], 0),
            4 if op.weights and op.bits == 4 else 8, "relu" if op.relu else None,
        )
        for op in graph
    )  # fmt: skip


def program_of(model: IntegerModel) -> Program:
    layers, tensors, numbers = layers_of(model.graph), model.tensors, []
    for index, layer in enumerate(layers):
        weights = model.weights.get(index)
        if weights and layer.kind == "dense":  # its file has one scale
            weights = Weights(weights.values, weights.scales[:1], weights.bias)
        inputs = [tensors[tensor] for tensor in layer.inputs]
        numbers.append(numbers_of(layer, inputs, tensors[index + 1], weights))
    return Program(layers, numbers, layers[0].input_shape, tensors[0], tensors[-1])


def numbers_of(
    layer: Layer,
    inputs: Sequence[Affine],
    output: Affine,
    weights: Weights | None = None,
    is_dense: bool = False,
) -> Numbers:
    """As TFLite Micro prepares them. `is_dense` marks a convolution that stands for a dense layer
    over several rows."""
    zeros, limits = tuple(one.zero_point for one in inputs), limits_of(layer.activation, output)
    scales, out = [float(np.float32(one.scale)) for one in inputs], float(np.float32(output.scale))
    values = bias = None
    if weights:
        products = scales[0] * weights.scales.astype(np.float64)
        if (is_dense or layer.kind == "dense") and len(products) == 1:
            products = products.astype(np.float32).astype(np.float64)
        factors = multipliers(np.broadcast_to(products / out, layer.shape.channels))
        values, bias = weights.values, weights.bias.astype(np.int64)
    elif layer.kind == "add":
        common = 2 * max(scales)
        factors = multipliers([*(s / common for s in scales), common / (2**ADD_HEADROOM * out)])
    elif layer.kind == "mean":
        multiplier, shift = multipliers(scales[0] / out)
        count = layer.input_shape.height * layer.input_shape.width
        spare = min(count.bit_length() - 1, 31 - int(shift[0]))
        factors = (multiplier << spare) // count, shift + spare
    else:
        return Numbers(zeros, output.zero_point, limits)
    return Numbers(zeros, output.zero_point, limits, values, bias, *factors)


def limits_of(activation: Activation, output: Affine) -> tuple[int, int]:
    if activation != "relu6":
        return output.zero_point if activation else -128, 127
    six = math.floor(float(np.float32(6) / np.float32(output.scale)) + 0.5)
    return output.zero_point, min(output.zero_point + six, 127)

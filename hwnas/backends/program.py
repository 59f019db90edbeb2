"""A graph with the integers that run it. Trained models and TFLite files both become one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.blocks import Activation
from hwnas.architecture.graph import Graph, Op
from hwnas.backends.fixed_point import Integers, multipliers
from hwnas.backends.integer_model import Affine, IntegerModel, Weights

ADD_HEADROOM = 20
EndType = Literal["int8", "uint8", "float32"]


@dataclass(frozen=True, eq=False)
class Numbers:
    """What a layer computes with. Its sums are of its inputs less their zero points.

    Attributes:
        weights: Laid out as in PyTorch. For a lookup or a softmax, its table. For a broadcast,
            its operand if that is constant. For a rearrangement, the place of its first value in
            its input, and the distances to the next row, column and channel.
        multipliers: With `shifts`, one for each output channel, or one for all. An addition has
            one for each input, and one for the sum. A PReLU has one for the products with its
            slopes, and one for the values that are not negative.
        signs: What an addition multiplies each rescaled input by.
    """

    input_zeros: tuple[int, ...]
    output_zero: int
    limits: tuple[int, int]
    weights: NDArray[np.integer] | None = None
    bias: Integers | None = None
    multipliers: Integers | None = None
    shifts: Integers | None = None
    signs: tuple[int, int] = (1, 1)


@dataclass(frozen=True)
class Program:
    """It runs from int8 to int8. The types are those that its file takes and gives."""

    layers: Graph
    numbers: Sequence[Numbers]
    input_shape: Shape
    input: Affine
    output: Affine
    input_type: EndType = "int8"
    output_type: EndType = "int8"

    @cached_property
    def float_kernels(self) -> dict[int, NDArray[np.floating]]:
        """Each weighted layer's kernel, by row, column, channel and filter. Floats multiply far
        faster than integers, and these are wide enough to hold every sum exactly."""
        kernels: dict[int, NDArray[np.floating]] = {}
        for index, (layer, numbers) in enumerate(zip(self.layers, self.numbers, strict=True)):
            if numbers.weights is not None and numbers.bias is not None:
                shape = layer.shape.channels, -1, *layer.kernel
                values = numbers.weights.astype(np.int64).reshape(shape)
                is_small = 255 * abs(values).sum((1, 2, 3)).max() < 1 << 24
                exact: type[np.floating] = np.float32 if is_small else np.float64
                kernels[index] = np.ascontiguousarray(values.transpose(2, 3, 1, 0), exact)
        return kernels


def end_values(levels: NDArray[np.integer], affine: Affine, kind: EndType) -> NDArray[Any]:
    """A program's int8 values, as an end of that type holds them."""
    if kind == "float32":
        return np.float32(affine.scale) * (levels.astype(np.float32) - affine.zero_point)
    return (levels.astype(np.int16) + 128 * (kind == "uint8")).astype(kind)


def program_of(model: IntegerModel) -> Program:
    layers, tensors, numbers = model.graph, model.tensors, []
    for index, layer in enumerate(layers):
        weights = model.weights.get(index)
        if weights and layer.kind == "dense":  # its file has one scale
            weights = Weights(weights.values, weights.scales[:1], weights.bias)
        inputs = [tensors[tensor] for tensor in layer.inputs]
        numbers.append(numbers_of(layer, inputs, tensors[index + 1], weights))
    return Program(layers, numbers, layers[0].input_shape, tensors[0], tensors[-1])


def numbers_of(
    layer: Op,
    inputs: Sequence[Affine],
    output: Affine,
    weights: Weights | None = None,
    signs: tuple[int, int] = (1, 1),
) -> Numbers:
    """A layer's numbers, as TFLite Micro prepares them."""
    zeros, limits = tuple(one.zero_point for one in inputs), limits_of(layer.activation, output)
    scales, out = [float(np.float32(one.scale)) for one in inputs], float(np.float32(output.scale))
    values = bias = None
    if weights:
        products = scales[0] * weights.scales.astype(np.float64)
        factors = multipliers(np.broadcast_to(products / out, layer.shape.channels))
        values, bias = weights.values, weights.bias.astype(np.int64)
    elif layer.kind in ("add", "broadcast_add"):
        common = 2 * max(scales)
        ratios = [*(s / common for s in scales), common / (2**ADD_HEADROOM * out)]
        factors = multipliers(
            np.array(ratios, np.float32) if -1 in signs else ratios
        )  # as SUB does
    elif layer.kind in ("multiply", "prelu"):
        factors = multipliers(
            [math.prod(scales) / out, *[scales[0] / out] * (layer.kind == "prelu")]
        )
    elif layer.kind == "global_pool":
        multiplier, shift = multipliers(scales[0] / out)
        count = layer.input_shape.height * layer.input_shape.width
        spare = min(count.bit_length() - 1, 31 - int(shift[0]))
        factors = (multiplier << spare) // count, shift + spare
    else:
        return Numbers(zeros, output.zero_point, limits)
    return Numbers(zeros, output.zero_point, limits, values, bias, *factors, signs)


def limits_of(activation: Activation | None, output: Affine) -> tuple[int, int]:
    if activation != "relu6":
        return output.zero_point if activation else -128, 127
    six = math.floor(float(np.float32(6) / np.float32(output.scale)) + 0.5)
    return output.zero_point, min(output.zero_point + six, 127)

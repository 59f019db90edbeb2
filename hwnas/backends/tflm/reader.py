"""Reads anyone's quantized `.tflite` classifier as a program, or says what cannot be compiled."""

import math
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.graph import Op, Padding, Pair, place_windows
from hwnas.backends.fixed_point import exponentials
from hwnas.backends.integer_model import Affine
from hwnas.backends.program import EndType, Program
from hwnas.backends.tflm import elementwise, layout
from hwnas.backends.tflm.builder import Builder
from hwnas.backends.tflm.operators import Operator, fused_activation, read_operators
from hwnas.backends.tflm.tensors import MAX_PATCH, MAX_WINDOW, Tensors
from hwnas.support.errors import HwnasError, require

MAX_MACS = 2_000_000_000
_END_TYPES: dict[str, EndType] = {"INT8": "int8", "UINT8": "uint8", "FLOAT32": "float32"}


def read_program(file: bytes) -> Program:
    """Reads a file as a program. An error's message ends a sentence about the file."""
    require(file[4:8] == b"TFL3", "it is not a TFLite file")
    try:
        with np.errstate(all="ignore"):
            return _program(tflite.Model.GetRootAs(file))
    except HwnasError:
        raise
    except (struct.error, IndexError, TypeError, ValueError, AttributeError) as error:
        raise HwnasError("it is damaged or cut short") from error


def _program(model: Any) -> Program:
    require(model.SubgraphsLength(), "it is damaged: it has no graph")
    tensors = Tensors(model, graph := model.Subgraphs(0))
    operators = read_operators(model, tensors, READERS)
    counts = graph.InputsLength(), graph.OutputsLength()
    require(counts == (1, 1), "it has {} inputs and {} outputs, not one of each".format(*counts))
    given, returned = first, last = graph.Inputs(0), graph.Outputs(0)
    for operator in [*operators]:  # the program lies between the conversions of float ends
        if operator.name == "QUANTIZE" and operator.inputs == [first] and _is_float(tensors, first):
            first = operator.output
            operators.remove(operator)
        elif operator.name == "DEQUANTIZE" and operator.output == last and _is_float(tensors, last):
            last = operator.inputs[0]
            operators.remove(operator)
    # A uint8 end is read as int8, less 128. It must meet a QUANTIZE, which alone takes that type.
    start, end = (
        tensors.affine(inner, unsigned=inner == outer)
        for inner, outer in ((first, given), (last, returned))
    )
    builder = Builder(tensors, operators, first, last)
    for operator in operators:
        try:
            is_new = not (operator.output in builder.values or tensors.is_constant(operator.output))
            require(is_new, "its output is written twice")
            READERS[operator.name](builder, operator)
        except HwnasError as error:
            raise HwnasError(f"in operator {operator.number}, {operator.name}, {error}") from None
    result, layers = last in builder.values and builder.source(last), builder.layers
    require(layers, "it computes nothing")
    require(result == len(layers), "its output is not its last result")
    macs = sum(max(layer.macs, layer.shape.elements * layer.taps) for layer in layers)
    require(macs <= MAX_MACS, f"it has {macs:,} MACs, and the limit is {MAX_MACS:,}")
    types = (_END_TYPES[tensors.type(tensor)] for tensor in (given, returned))
    return Program(tuple(layers), builder.numbers, tensors.shape(first), start, end, *types)


def _is_float(tensors: Tensors, tensor: int) -> bool:
    return tensors.type(tensor) == "FLOAT32"


def _windowed(layer: Op, options: Any, kernel: Pair, channels: int) -> Op:
    stride = options.StrideH(), options.StrideW()
    require(
        0 < min(*stride, *kernel) <= max(*stride, *kernel) <= MAX_WINDOW, "its window is damaged"
    )
    require(math.prod(kernel) <= MAX_PATCH, f"its window is larger than {MAX_PATCH:,}")
    padding: Padding = "same" if options.Padding() == tflite.Padding.SAME else "valid"
    sides, before = place_windows(layer.input_shape[:2], kernel, stride, padding)
    return layer._replace(
        shape=Shape(*sides, channels),
        kernel=kernel,
        stride=stride,
        padding=(*before, 0),
        activation=fused_activation(options),
    )


def _convolution(builder: Builder, operator: Operator) -> None:
    """Convolutions in one or two dimensions, with any kernel, stride and depth multiplier, and SAME
    or VALID padding. Groups are refused. A dilated filter is filled out with zeros, so it costs as
    much as a plain filter of its whole span."""
    is_depthwise = operator.name == "DEPTHWISE_CONV_2D"
    options = operator.options(
        tflite.DepthwiseConv2DOptions if is_depthwise else tflite.Conv2DOptions
    )
    weights, bits = builder.tensors.weights(operator.inputs, 4, 3 if is_depthwise else 0)
    values = weights.values.transpose((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
    values = _dilated(builder.tensors, values, options.DilationHFactor(), options.DilationWFactor())
    layer, (filters, depth, height, width) = builder.plain("conv", operator), values.shape
    channels = layer.input_shape.channels
    if is_depthwise:
        require(
            depth == 1 and filters == channels * options.DepthMultiplier(),
            "its filters do not fit its input",
        )
    else:
        require(
            depth == channels,
            "grouped convolutions are not supported. Use groups=1, or a depthwise convolution",
        )
    layer = _windowed(layer, options, (height, width), filters)
    layer = layer._replace(
        kind="depthwise" if is_depthwise and channels > 1 else layer.kind, bits=bits
    )
    if operator.inputs[0] in builder.paddings:
        source, widths = builder.paddings[operator.inputs[0]]
        above, left, _ = np.add(layer.padding, widths[:, 0]).tolist()
        layer = layer._replace(input_shape=builder.tensors.shape(source), padding=(above, left, 0))
    weights = replace(weights, values=values)
    builder.emit(operator, layer, builder.numbers_for(operator, layer, weights))


def _dilated(
    tensors: Tensors, values: NDArray[np.int8], down: int, across: int
) -> NDArray[np.int8]:
    """The filters with zeros between their taps, which give the same sums without dilation."""
    filters, depth, height, width = values.shape
    sides = (height - 1) * down + 1, (width - 1) * across + 1
    require(min(down, across) > 0, "its window is damaged")
    require(
        depth * math.prod(sides) <= MAX_PATCH,
        f"its dilated filters span more than {MAX_PATCH:,} values. Lower its dilation_rate",
    )
    tensors.count_weights(filters * depth * math.prod(sides) - values.size)
    spread = np.zeros((filters, depth, *sides), np.int8)
    spread[..., ::down, ::across] = values
    return spread


def _dense(builder: Builder, operator: Operator) -> None:
    """`Dense`, whose weights have one scale, or one for each output."""
    options = operator.options(tflite.FullyConnectedOptions)
    require(not options.WeightsFormat(), "shuffled weights are not supported")
    weights, _ = builder.tensors.weights(operator.inputs, 2, 0)
    layer, (outputs, depth) = builder.plain("dense", operator), weights.values.shape
    rows, rest = divmod(layer.input_shape.elements, depth)
    require(not rest, "its weights do not fit its input")
    layer = layer._replace(
        kind="dense" if rows == 1 else "conv",
        input_shape=Shape(rows, 1, depth),
        shape=Shape(rows, 1, outputs),
        activation=fused_activation(options),
    )
    builder.emit(operator, layer, builder.numbers_for(operator, layer, weights))


def _pooling(builder: Builder, operator: Operator) -> None:
    """Pooling with any window, stride and padding."""
    layer = builder.plain("max_pool" if operator.name == "MAX_POOL_2D" else "avg_pool", operator)
    options = operator.options(tflite.Pool2DOptions)
    kernel = options.FilterHeight(), options.FilterWidth()
    builder.emit(operator, _windowed(layer, options, kernel, layer.shape.channels))


def _softmax(builder: Builder, operator: Operator) -> None:
    """A softmax over fewer than 4,096 classes."""
    layer, output = builder.plain("softmax", operator), builder.tensors.affine(operator.output)
    require(output == Affine(1 / 256, -128), "its output's scale is not 1/256 from -128")
    require(layer.shape.channels < 4096, "it has 4,096 classes or more")
    beta = operator.options(tflite.SoftmaxOptions).Beta()
    scale = beta * builder.tensors.affine(operator.inputs[0]).scale
    require(2**-26 < scale < math.inf, "its beta or its input's scale is too small")
    table = exponentials(scale).astype(np.int32)
    builder.emit(operator, layer, replace(builder.numbers_for(operator, layer), weights=table))


# docs/boards.md lists each operator with the first paragraph of its reader's docstring.
READERS: dict[str, Callable[[Builder, Operator], None]] = {
    "CONV_2D": _convolution, "DEPTHWISE_CONV_2D": _convolution, "FULLY_CONNECTED": _dense,
    "MAX_POOL_2D": _pooling, "AVERAGE_POOL_2D": _pooling, "SOFTMAX": _softmax,
    **elementwise.READERS, **layout.READERS,
}  # fmt: skip

"""Reads the operators that move or reduce a tensor's values along its axes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.graph import Op
from hwnas.backends.tflm.builder import UNSCALED, Builder, Value
from hwnas.backends.tflm.operators import Operator, fused_activation
from hwnas.backends.tflm.tensors import FIX_THE_BATCH
from hwnas.support.errors import require

Selection = Callable[[NDArray[Any]], NDArray[Any]]


def view(builder: Builder, operator: Operator) -> None:
    """`Flatten` and `Reshape`. They cost nothing, and nor does any arithmetic on a `SHAPE` that
    feeds a `RESHAPE`."""
    source, tensors = operator.inputs[0], builder.tensors
    if tensors.is_constant(source):
        return tensors.fold(operator.output, tensors.levels(source))
    before, after = tensors.shape(source), tensors.shape(operator.output)
    require(before.elements == after.elements, f"it makes {before} into {after}. {FIX_THE_BATCH}")
    tensors.require_type(operator.output, tensors.type(source))
    builder.values[operator.output] = builder.value(source)
    return None


def transpose(builder: Builder, operator: Operator) -> None:
    """`Permute`, with a constant order. A constant is transposed ahead of time."""
    order = builder.tensors.indices(operator.inputs[1])
    _select(builder, operator, lambda values: values.transpose(order))


def strided_slice(builder: Builder, operator: Operator) -> None:
    """Cropping, with a constant range for each axis. A constant is sliced ahead of time."""
    options = operator.options(tflite.StridedSliceOptions)
    require(
        not (options.EllipsisMask() or options.NewAxisMask() or options.Offset()),
        "an ellipsis, a new axis or an offset is not supported. Give a range for every axis",
    )
    columns = (builder.tensors.indices(tensor).tolist() for tensor in operator.inputs[1:])
    ranges = []
    for axis, (begin, end, step) in enumerate(zip(*columns, strict=True)):
        begin = None if options.BeginMask() >> axis & 1 else begin
        end = None if options.EndMask() >> axis & 1 else end
        if options.ShrinkAxisMask() >> axis & 1:
            end, step = (begin or 0) + 1 or None, 1
        ranges.append(slice(begin, end, step))
    _select(builder, operator, lambda values: values[tuple(ranges)])


def _select(builder: Builder, operator: Operator, selection: Selection) -> None:
    source, tensors = operator.inputs[0], builder.tensors
    if tensors.is_constant(source):
        values = tensors.levels(source).reshape(tensors.dimensions(source))
        return tensors.fold(operator.output, selection(values))
    tensors.affine(operator.output)
    tensor, shape = _rearranged(builder, source, selection)
    builder.require_size(operator, shape)
    builder.values[operator.output] = Value(tensor)
    return None


def _rearranged(builder: Builder, source: int, selection: Selection) -> tuple[int, Shape]:
    """The program's tensor that holds a NumPy view of one of the file's, and its shape. A view
    that moves nothing takes no layer."""
    before, tensor = builder.tensors.shape(source), builder.source(source)
    places = np.arange(before.elements, dtype=np.int32)
    chosen = selection(places.reshape(builder.tensors.dimensions(source))).squeeze()
    require(chosen.size, "its output is empty")
    shape = Shape(*(1, 1, 1, *chosen.shape)[-3:])
    if np.array_equal(chosen.ravel(), places):
        return tensor, shape
    paces = (0, 0, 0, *(stride // places.itemsize for stride in chosen.strides))[-3:]
    numbers = replace(UNSCALED, weights=np.array([chosen.flat[0], *paces], np.int32))
    return builder.append(Op("rearrange", (tensor,), before, shape), numbers), shape


def reduction(builder: Builder, operator: Operator) -> None:
    """Global pooling, over any axes.

    The kernels reduce the first axes, so others are first moved there."""
    sizes = builder.tensors.dimensions(source := operator.inputs[0])
    axes = sorted({int(axis) % len(sizes) for axis in builder.tensors.indices(operator.inputs[1])})
    order = axes + [axis for axis in range(len(sizes)) if axis not in axes]
    tensor, _ = _rearranged(builder, source, lambda values: values.transpose(order))
    count, height = math.prod(reduced := [sizes[axis] for axis in axes]), max(reduced)
    sides, kept = (height, count // height), math.prod(sizes) // count
    layer = Op("global_pool", (tensor,), Shape(*sides, kept), Shape(1, 1, kept))
    is_mean = operator.name == "MEAN"
    builder.emit(operator, layer if is_mean else layer._replace(kind="max_pool", kernel=sides))


def concatenation(builder: Builder, operator: Operator) -> None:
    """`Concatenate`, along any axis, of computed inputs that share one range.

    It joins them two at a time. The axes from the joined one on count as channels."""
    tensors, options = builder.tensors, operator.options(tflite.ConcatenationOptions)
    require(not fused_activation(options), "a fused activation is not supported")
    sizes = tensors.dimensions(operator.output)
    axis = options.Axis() % len(sizes)
    height, width = (1, 1, *sizes[:axis])[-2:]
    parts = []
    for tensor in operator.inputs:
        own = tensors.dimensions(tensor)
        require(
            own[:axis] + own[axis + 1 :] == sizes[:axis] + sizes[axis + 1 :],
            f"an input of {own} does not fit its output of {sizes}",
        )
        require(
            tensors.affine(tensor) == tensors.affine(operator.output),
            "its inputs and its output have different ranges, which TFLite Micro refuses too",
        )
        parts.append((builder.source(tensor), Shape(height, width, math.prod(own[axis:]))))
    (joined, shape), *rest = parts
    for tensor, part in rest:
        wider = shape._replace(channels=shape.channels + part.channels)
        layer = Op("concatenate", (joined, tensor), shape, wider, operand=part)
        joined, shape = builder.append(layer, UNSCALED), wider
    builder.require_size(operator, shape)
    builder.values[operator.output] = Value(joined)


def pad(builder: Builder, operator: Operator) -> None:
    """Zero padding, and the padding of a causal convolution."""
    tensors, (source, sizes) = builder.tensors, operator.inputs[:2]
    layer = builder.plain("pad", operator)
    given = tensors.indices(sizes).reshape(len(tensors.dimensions(source)), 2)
    widths = np.pad(given, ((4 - len(given), 0), (0, 0)))
    require(widths.min() >= 0 and not widths[0].any(), "its padding is negative, or of the batch")
    require(
        tensors.affine(source).zero_point == tensors.affine(operator.output).zero_point,
        "its input and output have different zero points",
    )
    shape = Shape(*np.add(layer.shape, (widths := widths[1:]).sum(1)).tolist())
    users = {one.name for one in builder.operators if operator.output in one.inputs}
    is_spatial = not widths[2].any() and shape == tensors.shape(operator.output)
    if is_spatial and operator.output != builder.last and users <= {"CONV_2D", "DEPTHWISE_CONV_2D"}:
        builder.values[operator.output] = Value(layer.inputs[0])
        builder.paddings[operator.output] = source, widths
    else:
        builder.emit(operator, layer._replace(shape=shape, padding=tuple(widths[:, 0].tolist())))


READERS: dict[str, Callable[[Builder, Operator], None]] = {
    "RESHAPE": view, "SQUEEZE": view, "EXPAND_DIMS": view, "TRANSPOSE": transpose,
    "STRIDED_SLICE": strided_slice, "MEAN": reduction, "REDUCE_MAX": reduction,
    "CONCATENATION": concatenation, "PAD": pad,
}  # fmt: skip

"""Reads the operators that work value by value: activations, changes of type, and arithmetic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from hwnas.architecture.graph import Op, OpKind
from hwnas.backends import fixed_point
from hwnas.backends.fixed_point import Integers, multipliers, scaled
from hwnas.backends.integer_model import Affine
from hwnas.backends.program import end_values, limits_of, numbers_of
from hwnas.backends.reference import combined
from hwnas.backends.tflm.builder import Builder, Value, require_shifts
from hwnas.backends.tflm.operators import Operator, fused_activation
from hwnas.support.errors import require

_ARITHMETIC: dict[str, tuple[OpKind, type | None]] = {
    "ADD": ("broadcast_add", tflite.AddOptions),
    "SUB": ("broadcast_add", tflite.SubOptions),
    "MUL": ("multiply", tflite.MulOptions),
    "PRELU": ("prelu", None),
}


def activation(builder: Builder, operator: Operator) -> None:
    """Activations. Consecutive operators that each depend on one value, as in swish, hard sigmoid
    or `Rescaling`, become one lookup in a table of 256 bytes."""
    unsigned = operator.name == "QUANTIZE"
    before, after = (
        builder.tensors.affine(t, unsigned) for t in (operator.inputs[0], operator.output)
    )
    levels = builder.value(operator.inputs[0]).table
    _tabulate(builder, operator, _activated(operator, levels, before, after).clip(-128, 127))


def _activated(operator: Operator, levels: Integers, before: Affine, after: Affine) -> Integers:
    x, scale, out = levels - before.zero_point, np.float32(before.scale), np.float32(after.scale)
    match operator.name:
        case "RELU6":  # TFLite Micro leaves the scale as it is
            return levels.clip(*limits_of("relu6", before))
        case "LOGISTIC":  # nor do these two look at their output's range
            return fixed_point.logistic(x, before.scale) - 128
        case "TANH":
            return fixed_point.tanh(x, before.scale)
        case "RELU":
            centred = _times(x, scale / out).clip(0)
        case "LEAKY_RELU":
            slope = np.float32(operator.options(tflite.LeakyReluOptions).Alpha())
            require(np.isfinite(slope), "its slope is damaged")
            below = _times(x, abs(scale * slope / out)) * int(np.sign(slope))
            centred = np.where(x < 0, below, _times(x, scale / out))
        case "HARD_SWISH":
            require(before.scale < min(128 * after.scale, 1000), "its input's scale is too large")
            centred = fixed_point.hard_swish(x, scale, out)
        case _:
            centred = _times(x, before.scale / after.scale)
    return np.asarray(centred + after.zero_point)


def _times(x: Integers, factor: float | np.float32) -> Integers:
    """Any factor above 256 takes every value but 0 out of range, and might overflow."""
    return scaled(x, *multipliers(min(float(factor), 256)))


def quantize(builder: Builder, operator: Operator) -> None:
    """A conversion from float to int8, between uint8 and int8, or between two int8 ranges."""
    if builder.tensors.type(operator.inputs[0]) != "FLOAT32":
        return activation(builder, operator)
    after = builder.tensors.affine(operator.output, unsigned=True)
    exact = (_floats(builder, operator) / np.float32(after.scale)).clip(-256, 256)
    levels = np.trunc(exact.astype(np.float64) + np.copysign(0.5, exact)).astype(np.int64)
    return _tabulate(builder, operator, (levels + after.zero_point).clip(-128, 127))


def dequantize(builder: Builder, operator: Operator) -> None:
    """A conversion from int8 to float, at the output or before an `ELU`."""
    before, levels = builder.tensors.affine(operator.inputs[0]), builder.value(operator.inputs[0])
    builder.tensors.require_type(operator.output, "FLOAT32")
    _tabulate(builder, operator, end_values(levels.table, before, "float32"))


def elu(builder: Builder, operator: Operator) -> None:
    """An ELU as the converter writes it: in floats, between a `DEQUANTIZE` and a `QUANTIZE`."""
    x = _floats(builder, operator)
    builder.tensors.require_type(operator.output, "FLOAT32")
    _tabulate(builder, operator, np.where(x < 0, np.expm1(x.astype(np.float64)), x).astype(x.dtype))


def _floats(builder: Builder, operator: Operator) -> NDArray[Any]:
    builder.tensors.require_type(operator.inputs[0], "FLOAT32")
    return builder.value(operator.inputs[0]).table


def bound(builder: Builder, operator: Operator) -> None:
    """A bound of one constant number, as in `ReLU(max_value)`."""
    tensors = builder.tensors
    values, limit = sorted(operator.inputs, key=tensors.is_constant)
    require(
        tensors.is_constant(limit) and tensors.shape(limit).elements == 1,
        "only a bound of one constant number is supported",
    )
    require(tensors.affine(values) == tensors.affine(operator.output), "it changes the range")
    choose = np.minimum if operator.name == "MINIMUM" else np.maximum
    table = choose(builder.value(values).table, tensors.levels(limit).item())
    _tabulate(builder, operator._replace(inputs=[values]), table)


def _tabulate(builder: Builder, operator: Operator, table: NDArray[Any]) -> None:
    """Defines an operator's output by what each value of its first input's source turns into."""
    builder.require_size(operator, shape := builder.tensors.shape(operator.inputs[0]))
    builder.values[operator.output] = Value(builder.value(operator.inputs[0]).tensor, table, shape)


def arithmetic(builder: Builder, operator: Operator) -> None:
    """Skip connections, gates, `Normalization`, or a batch norm after an activation. One computed
    input must have the output's shape. The other may be constant, and may broadcast."""
    tensors, (kind, options) = builder.tensors, _ARITHMETIC[operator.name]
    (whole, other), shape = operator.inputs, tensors.shape(operator.output)
    signs = 1, -1 if operator.name == "SUB" else 1
    if kind != "prelu" and (tensors.is_constant(whole) or tensors.shape(whole) != shape):
        whole, other, signs = other, whole, signs[::-1]
    operand, is_constant = tensors.shape(other), tensors.is_constant(other)
    require(
        tensors.shape(whole) == shape
        and all(size in (1, full) for size, full in zip(operand, shape, strict=True)),
        f"it makes {tensors.shape(whole)} and {operand} into {shape}. Broadcasting is supported "
        "where a computed input has the output's shape",
    )
    fused = fused_activation(operator.options(options)) if options else None
    layer = Op(kind, (), shape, shape, activation=fused, operand=operand)
    ranges = [tensors.affine(whole), tensors.affine(other)]
    numbers = numbers_of(layer, ranges, tensors.affine(operator.output), signs=signs)
    require_shifts(layer, numbers)
    first = builder.value(whole)
    second = Value(first.tensor, tensors.levels(other)) if is_constant else builder.value(other)
    if second.tensor == first.tensor and (
        operand.elements == 1 if is_constant else operand == shape
    ):
        table = combined(kind, numbers, first.table, second.table)  # such as x * sigmoid(x)
        return _tabulate(builder, operator._replace(inputs=[whole]), table)
    inputs = tuple(map(builder.source, [whole] if is_constant else [whole, other]))
    if is_constant:
        numbers = replace(numbers, weights=second.table)
    elif operator.name == "ADD" and operand == shape:
        layer = layer._replace(kind="add", operand=None)
    return builder.emit(operator, layer._replace(inputs=inputs), numbers)


READERS: dict[str, Callable[[Builder, Operator], None]] = {
    **dict.fromkeys(("RELU", "RELU6", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH"), activation),
    **dict.fromkeys(_ARITHMETIC, arithmetic),
    "QUANTIZE": quantize, "DEQUANTIZE": dequantize, "ELU": elu, "MINIMUM": bound, "MAXIMUM": bound,
}  # fmt: skip

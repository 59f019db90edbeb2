"""Runs a program in NumPy, with TFLite's own fixed-point arithmetic."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hwnas.architecture.graph import Op, OpKind
from hwnas.backends.fixed_point import Integers, scaled, softmax
from hwnas.backends.program import ADD_HEADROOM, Numbers, Program
from hwnas.support.cores import one_blas_thread, short_buffers

PIECE_ELEMENTS = 400_000  # of one layer's values at a time, which then stay in a processor's cache
LARGEST_OFFSET = 2000  # levels. Up to it, float32 errs by less than a 512th of a level
Levels = NDArray[np.int8]
Floats = NDArray[np.floating]
_EVERY_LEVEL = np.arange(256, dtype=np.uint8).view(np.int8)  # in the order of their bytes


def run_program(program: Program, inputs: NDArray[np.integer]) -> Integers:
    """From quantized NHWC inputs to quantized outputs, a row for each."""
    return run_from(program, {0: inputs.astype(np.int8)}, 0)


def run_from(program: Program, tensors: dict[int, Levels], start: int) -> Integers:
    """Runs the layers from `start` on, given the `tensors` that they read, and adds their own."""
    with one_blas_thread(), short_buffers():
        for index, layer in enumerate(program.layers[start:], start):
            views = zip(layer.inputs, layer.input_shapes, strict=True)
            operands = [tensors[tensor].reshape(-1, *shape) for tensor, shape in views]
            numbers, kernel = program.numbers[index], program.float_kernels.get(index)
            tensors[index + 1] = run_layer(layer, numbers, operands, kernel)
    last = tensors[len(program.layers)]
    return last.reshape(len(last), -1).astype(np.int64)


def run_layer(layer: Op, numbers: Numbers, inputs: list[Levels], kernel: Floats | None) -> Levels:
    output = np.empty((len(inputs[0]), *layer.shape), np.int8)
    step = max(1, PIECE_ELEMENTS // max(layer.shape.elements, layer.input_shape.elements))
    step -= step % 16 * (step > 16)  # so that short rows can be joined
    for start in range(0, len(output), step):
        values = _operate(layer, numbers, [x[start : start + step] for x in inputs], kernel)
        output[start : start + step] = values.reshape(-1, *layer.shape)
    return output


def _operate(
    layer: Op, numbers: Numbers, inputs: list[Levels], kernel: Floats | None
) -> NDArray[np.integer]:
    multipliers, shifts, zeros = numbers.multipliers, numbers.shifts, numbers.input_zeros
    if layer.kind == "concatenate":
        return np.concatenate(inputs, -1, dtype=np.int64)
    if multipliers is None or shifts is None:
        return _without_rescaling(layer, numbers, inputs[0].astype(np.int64)).clip(*numbers.limits)
    if layer.kind == "add":
        first, second = (x.view(np.uint8) for x in inputs)
        return _every_sum(numbers).take(first.astype(np.uint16) << 8 | second)
    if layer.broadcasts:
        constant = [] if numbers.weights is None else [numbers.weights.reshape(layer.operand)]
        return combined(layer.kind, numbers, *inputs, *constant)
    if layer.kind == "global_pool":
        sums = inputs[0].astype(np.int32).sum((1, 2), np.int32, keepdims=True).astype(np.int64)
        sums -= zeros[0] * layer.input_shape.height * layer.input_shape.width
        return _clipped(scaled(sums, multipliers, shifts), numbers)
    assert kernel is not None
    centred = inputs[0].astype(np.int16)
    centred -= zeros[0]
    return _rescaled(_weighted(layer, kernel, centred), numbers)


@lru_cache(128)
def _every_sum(numbers: Numbers) -> Levels:
    """What an addition makes of each pair of bytes."""
    return combined("add", numbers, _EVERY_LEVEL[:, None], _EVERY_LEVEL).astype(np.int8).ravel()


def combined(kind: OpKind, numbers: Numbers, *pair: NDArray[np.integer]) -> Integers:
    """The sums, products or PReLU of a pair of arrays of int8 values, which may broadcast."""
    multipliers, shifts, zeros = numbers.multipliers, numbers.shifts, numbers.input_zeros
    assert multipliers is not None and shifts is not None
    if kind in ("add", "broadcast_add"):
        every = _EVERY_LEVEL.astype(np.int64)
        a, b = (
            (sign * scaled(every - zeros[i] << ADD_HEADROOM, multipliers[i], shifts[i])).take(
                x.astype(np.int8, copy=False).view(np.uint8)
            )
            for i, (x, sign) in enumerate(zip(pair, numbers.signs, strict=True))
        )
        return _clipped(scaled(a + b, multipliers[2], shifts[2]), numbers)
    a, b = (x.astype(np.int64) - zero for x, zero in zip(pair, zeros, strict=True))
    centred = scaled(a * b, multipliers[0], shifts[0])
    if kind == "prelu":
        centred = np.where(a < 0, centred, scaled(a, multipliers[1], shifts[1]))
    return _clipped(centred, numbers)


def _clipped(centred: Integers, numbers: Numbers) -> Integers:
    return (centred + numbers.output_zero).clip(*numbers.limits)


def _rescaled(sums: Floats, numbers: Numbers) -> NDArray[np.integer]:
    """What `scaled` gives, several times faster. Floats find each output in 256ths of a level, and
    the few that lie too near a tie are done again in integers."""
    bias, multipliers, shifts = numbers.bias, numbers.multipliers, numbers.shifts
    assert bias is not None and multipliers is not None and shifts is not None
    factors, (low, high) = np.ldexp(multipliers, -31 - shifts), numbers.limits
    if shifts.min() < 0 or abs(bias).max() > 1 << 24 or abs(bias * factors).max() > LARGEST_OFFSET:
        exact = scaled(sums.astype(np.int64) + bias, multipliers, shifts)  # as a device overflows
        return _clipped(exact, numbers)
    # Rounding twice moves a value away from zero by half of the first rounding's step.
    nudges, is_signed = np.ldexp(shifts > 0, -1 - shifts, dtype=float), low < numbers.output_zero
    middle = 128.5 + numbers.output_zero + 1 / 512  # so that truncation rounds, and a tie ends in 0
    offsets = bias * factors + (0 if is_signed else nudges + middle)
    # NumPy is slow where its inner loop is over a few channels, so each spans many pixels.
    repeats = math.gcd(sums.size // len(bias), 16 * sums.shape[2])
    rows = np.tile(256 * np.array([factors, offsets, nudges], sums.dtype), repeats)
    values = sums.reshape(-1, rows.shape[1]) * rows[0]
    values += rows[1]
    if is_signed:
        values += np.copysign(rows[2], values)
        values += 256 * middle
    fine = values.clip(256 * (low + 128.5), 256 * (high + 128.5), out=values).astype(np.uint16)
    levels: NDArray[np.int8] = ((fine >> 8).astype(np.uint8) ^ 128).view(np.int8)
    if len(near := np.flatnonzero(fine.astype(np.uint8) == 0)):
        own = near % len(bias)
        exact = sums.ravel()[near].astype(np.int64) + bias[own]
        levels.ravel()[near] = _clipped(scaled(exact, multipliers[own], shifts[own]), numbers)
    return levels


def _weighted(layer: Op, kernel: Floats, centred: NDArray[np.int16]) -> Floats:
    if layer.kind == "depthwise":
        x = centred.astype(kernel.dtype)
        repeats = layer.shape.channels // layer.input_shape.channels
        seen = windows(layer, x.repeat(repeats, -1) if repeats > 1 else x, 0)
        if layer.stride[1] == 1:  # a whole row of pixels is then one inner loop
            rows = np.moveaxis(seen, 2, 4).reshape(*seen.shape[:2], *layer.kernel, -1)
            sums = np.einsum("nyijc,ijc->nyc", rows, np.tile(kernel[:, :, 0], layer.shape.width))
        else:
            sums = np.einsum("nyxijc,ijc->nyxc", seen, kernel[:, :, 0])
    else:
        is_pointwise = layer.taps == 1 and layer.stride == (1, 1) and not layer.is_padded
        matrix = kernel.reshape(-1, layer.shape.channels)
        seen = centred if is_pointwise else windows(layer, centred, 0)
        if not is_pointwise and layer.kernel[1] * centred.shape[3] < layer.shape.width / 2:
            # With few channels, a copy along the rows of pixels has the longer inner loop.
            by_tap = seen.transpose(3, 4, 5, 0, 1, 2).astype(kernel.dtype, order="C")
            sums = by_tap.reshape(len(matrix), -1).T @ matrix
        else:
            sums = seen.astype(kernel.dtype, order="C").reshape(-1, len(matrix)) @ matrix
    return np.ascontiguousarray(sums).reshape(len(centred), *layer.shape)


def _without_rescaling(layer: Op, numbers: Numbers, x: Integers) -> Integers:
    if numbers.weights is not None:
        table = numbers.weights.astype(np.int64)
        if layer.kind == "rearrange":
            places = table[0] + np.tensordot(table[1:], np.indices(layer.shape), 1)
            return np.asarray(x.reshape(len(x), -1)[:, places])
        return table[x + 128] if layer.kind == "lookup" else softmax(x, table) - 128
    if layer.kind == "pad":
        sizes = zip(layer.padding, layer.input_shape, layer.shape, strict=True)
        widths = [(0, 0), *((before, new - old - before) for before, old, new in sizes)]
        return np.pad(x, widths, constant_values=numbers.output_zero)
    if layer.kind == "max_pool":
        return np.asarray(windows(layer, x, -128).max((3, 4)))
    sums, counts = (windows(layer, y, 0).sum((3, 4)) for y in (x, np.ones_like(x[:1])))
    return np.asarray(np.sign(sums) * ((abs(sums) + counts // 2) // counts))


def windows(layer: Op, x: NDArray[Any], padding: int) -> NDArray[Any]:
    """The input's windows, by example, output row and column, then row, column and channel."""
    if layer.is_padded:
        (top, left, _), (below, right), (count, height, width, channels) = (
            layer.padding,
            layer.overhang,
            x.shape,
        )
        padded = np.full(
            (count, top + height + below, left + width + right, channels), padding, x.dtype
        )
        padded[:, top : top + height, left : left + width] = x
        x = padded
    view = sliding_window_view(x, layer.kernel, (1, 2))[:, :: layer.stride[0], :: layer.stride[1]]
    return np.moveaxis(view[:, : layer.shape.height, : layer.shape.width], 3, -1)

"""Runs a program in NumPy, with TFLite's own fixed-point arithmetic."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hwnas.architecture.graph import Op
from hwnas.backends.fixed_point import Integers, scaled, softmax
from hwnas.backends.program import ADD_HEADROOM, Numbers, Program
from hwnas.support.cores import one_blas_thread


def run_program(program: Program, inputs: NDArray[np.integer]) -> Integers:
    """From quantized NHWC inputs to quantized outputs, a row for each."""
    tensors = [inputs.astype(np.int64)]
    with one_blas_thread():
        for index, (layer, numbers) in enumerate(zip(program.layers, program.numbers, strict=True)):
            operands = [tensors[t].reshape(-1, *layer.input_shape) for t in layer.inputs]
            output = _operate(layer, numbers, operands, program.float_kernels.get(index))
            tensors.append(output.clip(*numbers.limits))
    return tensors[-1].reshape(len(inputs), -1)


def _operate(
    layer: Op, numbers: Numbers, inputs: list[Integers], kernel: NDArray[np.floating] | None
) -> Integers:
    if numbers.multipliers is None or numbers.shifts is None:
        return _without_rescaling(layer, numbers, inputs[0])
    centred = [x - zero for x, zero in zip(inputs, numbers.input_zeros, strict=True)]
    multipliers, shifts = numbers.multipliers, numbers.shifts
    if layer.kind == "add":
        a, b = (scaled(x << ADD_HEADROOM, multipliers[i], shifts[i]) for i, x in enumerate(centred))
        sums, multipliers, shifts = a + b, multipliers[2], shifts[2]
    elif layer.kind == "global_pool":
        sums = centred[0].sum((1, 2), keepdims=True)
    else:
        assert kernel is not None and numbers.bias is not None
        sums = _weighted(layer, kernel, centred[0]) + numbers.bias
    return scaled(sums, multipliers, shifts) + numbers.output_zero


def _weighted(layer: Op, kernel: NDArray[np.floating], x: Integers) -> Integers:
    if layer.kind == "depthwise":
        repeats = layer.shape.channels // layer.input_shape.channels
        windows = _windows(layer, x.astype(kernel.dtype).repeat(repeats, -1), 0)
        sums = np.einsum("nyxijc,ijc->nyxc", windows, kernel[:, :, 0])
    else:
        sums = np.tensordot(_windows(layer, x.astype(kernel.dtype), 0), kernel, 3)
    return np.asarray(sums, np.int64)


def _without_rescaling(layer: Op, numbers: Numbers, x: Integers) -> Integers:
    if numbers.weights is not None:
        table = numbers.weights.astype(np.int64)
        return table[x + 128] if layer.kind == "lookup" else softmax(x, table) - 128
    if layer.kind == "pad":
        sizes = zip(layer.padding, layer.input_shape, layer.shape, strict=True)
        widths = [(0, 0), *((before, new - old - before) for before, old, new in sizes)]
        return np.pad(x, widths, constant_values=numbers.output_zero)
    if layer.kind == "max_pool":
        return np.asarray(_windows(layer, x, -128).max((3, 4)))
    sums, counts = (_windows(layer, y, 0).sum((3, 4)) for y in (x, np.ones_like(x[:1])))
    return np.asarray(np.sign(sums) * ((abs(sums) + counts // 2) // counts))


def _windows(layer: Op, x: NDArray[Any], padding: int) -> NDArray[Any]:
    """The input's windows, by example, output row and column, then row, column and channel."""
    if layer.is_padded:
        sides = zip(layer.padding[:2], layer.overhang, strict=True)
        x = np.pad(x, [(0, 0), *sides, (0, 0)], constant_values=padding)
    windows = sliding_window_view(x, layer.kernel, (1, 2))[
        :, :: layer.stride[0], :: layer.stride[1]
    ]
    return np.moveaxis(windows[:, : layer.shape.height, : layer.shape.width], 3, -1)

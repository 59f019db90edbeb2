"""Runs a program on the overlapping windows of a stream, and computes each distinct column once.

A column is all of a tensor's values at one time. Two of a layer's columns are the same if they read
the same columns, as all do in overlapping windows but those that reach the padding. The layer runs
on what its distinct columns read, with time as the height, so the outputs are exactly the usual.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.graph import Graph, Op
from hwnas.backends.fixed_point import Integers
from hwnas.backends.program import Program
from hwnas.backends.reference import Levels, run_from, run_layer, run_program
from hwnas.support.cores import one_blas_thread, short_buffers

WORTH_SHARING = 0.8  # the most of a layer's columns that may be distinct
PADDING = -1

Numbering = NDArray[np.intp]
"""The number of each column of a tensor, by window and place."""


class _Shared(NamedTuple):
    """A layer with time as its height. `reads` has the input's columns for each distinct one."""

    layer: Op
    reads: NDArray[np.intp]


def run_overlapping(program: Program, windows: Levels, step: int) -> Integers:
    """What `run_program` gives for NHWC windows. It saves work if each begins `step` columns after
    the last."""
    shared, numberings = _plan(tuple(program.layers), len(windows), step)
    if not (shared and np.array_equal(windows[1:, :, :-step], windows[:-1, :, step:])):
        return run_program(program, windows)
    by_time = windows.transpose(0, 2, 1, 3)
    columns = [np.concatenate([by_time[0], *by_time[1:, -step:]])]
    with one_blas_thread(), short_buffers():
        for index, (layer, reads) in enumerate(shared):
            numbers, kernel = program.numbers[index], program.float_kernels.get(index)
            if layer.kind == "add":
                inputs = [columns[one][reads[:, [i]]] for i, one in enumerate(layer.inputs)]
            else:
                own = columns[layer.inputs[0]]
                padding = np.full_like(
                    own[:1], -128 if layer.is_pooling else numbers.input_zeros[0]
                )
                inputs = [np.concatenate([own, padding])[reads]]
            turned = None if kernel is None else np.ascontiguousarray(kernel.swapaxes(0, 1))
            columns.append(run_layer(layer, numbers, inputs, turned)[:, 0])
    later = {tensor for layer in program.layers[len(shared) :] for tensor in layer.inputs}
    whole = {
        tensor: own[numbering].transpose(0, 2, 1, 3)
        for tensor, (own, numbering) in enumerate(zip(columns, numberings, strict=True))
        if tensor in later or tensor == len(program.layers)
    }
    return run_from(program, whole, len(shared))


@lru_cache(8)
def _plan(layers: Graph, count: int, step: int) -> tuple[list[_Shared], list[Numbering]]:
    """The first layers, as far as sharing pays, and the numbering of each tensor up to there."""
    shapes, shared = [layers[0].input_shape, *(layer.shape for layer in layers)], list[_Shared]()
    numberings = [step * np.arange(count)[:, None] + np.arange(shapes[0].width)]
    for layer in layers if step < shapes[0].width else ():
        has_windows = layer.kind in ("conv", "depthwise", "max_pool")
        is_plain = all(shapes[tensor] == layer.input_shape for tensor in layer.inputs)
        if not is_plain or not (has_windows or layer.kind == "add" or _averages_whole(layer)):
            break
        if layer.kind == "add":
            every = np.stack([numberings[tensor] for tensor in layer.inputs], -1)
        else:
            ends = (0, 0), (layer.padding[1], layer.overhang[1])
            padded = np.pad(numberings[layer.inputs[0]], ends, constant_values=PADDING)
            starts = layer.stride[1] * np.arange(layer.shape.width)
            every = padded[:, starts[:, None] + np.arange(layer.kernel[1])]
        reads, numbering = _distinct(every.reshape(-1, every.shape[2]))
        if len(reads) > WORTH_SHARING * numbering.size:
            break
        shared.append(_Shared(_turned(layer), reads))
        numberings.append(numbering.reshape(count, -1))
    return shared, numberings


def _distinct(rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows, and the number of each among those. NumPy's own way is far slower."""
    numbers = np.zeros(len(rows), np.intp)
    for column in rows.T - PADDING:
        keys = numbers * (column.max() + 1) + column
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return rows[firsts], numbers


def _averages_whole(layer: Op) -> bool:
    return layer.kind == "avg_pool" and not layer.is_padded


def _turned(layer: Op) -> Op:
    """The layer for one output column, with its two axes swapped."""
    (height, _, channels), (down, across) = layer.input_shape, layer.kernel
    return layer._replace(
        input_shape=Shape(across, height, channels),
        shape=Shape(1, layer.shape.height, layer.shape.channels),
        kernel=(across, down),
        stride=(1, layer.stride[0]),
        padding=(0, layer.padding[0], 0),
    )

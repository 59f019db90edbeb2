"""Lays a layer's numbers out as its kernel reads them, and says how much room that takes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.fixed_point import Integers
from hwnas.backends.placement import round_up
from hwnas.backends.program import ADD_HEADROOM, Layer, Numbers

LANES, FILTERS_AT_ONCE = 4, 32
STEP_BYTES = 4 * LANES
_PAIRED_STEPS = 768  # the sums of longer filters seldom fit 24 bits
Rescaling = Literal["RELU", "LINEAR", "ANY"]


@dataclass(frozen=True)
class Packed:
    """`channels` has rows of bias, multiplier and shift. `order` is that of the layer's inputs."""

    weights: NDArray[Any] | None = None
    channels: Integers | None = None
    rescaling: Rescaling = "ANY"
    order: tuple[int, ...] = (0,)
    dot: str | None = None  # a convolution's inner loop


def run_bytes(layer: Layer) -> int:
    """Of one row of a convolution's patch."""
    return layer.kernel[1] * layer.input_shape.channels


def steps(layer: Layer) -> int:
    run = run_bytes(layer)
    return layer.kernel[0] * (run // 4 * 2 + min(run % 4, 2))


def dots(layer: Layer) -> tuple[str, ...]:
    """The inner loops that a convolution may get: the usual one, and any that its weights force."""
    if layer.bits == 4:
        return ("dot4",)
    if layer.macs // layer.shape.elements * 255 * 127 < 1 << 23:
        return ("dot_paired",)
    return ("dot_paired", "dot8") if steps(layer) <= _PAIRED_STEPS else ("dot8",)


def plane(layer: Layer, rows: int) -> tuple[int, int]:
    """The height and pitch of a depthwise layer's padded channel, for that many rows of output."""
    span = (round_up(layer.shape.width, LANES) - 1) * layer.stride[1]
    height = (rows - 1) * layer.stride[0] + layer.kernel[0]
    return height, round_up(span + round_up(layer.kernel[1], 2), 2)


def scratch_bytes(layer: Layer, rows: int) -> int:
    if layer.kind == "convolution":
        sums = 4 * LANES * min(round_up(layer.shape.channels, 2), FILTERS_AT_ONCE)
        return STEP_BYTES * (steps(layer) + 1) + max(
            sums, LANES * run_bytes(layer) * layer.is_padded
        )
    if layer.kind == "depthwise":
        height, pitch = plane(layer, rows)
        return 2 * height * pitch + 3 * layer.kernel[0] * round_up(layer.kernel[1], 2)
    return 0


def weight_bytes(layer: Layer) -> int:
    filters, (height, width) = layer.shape.channels, layer.kernel
    if layer.kind == "convolution":
        return 2 * round_up(filters, 2) * -(-steps(layer) * layer.bits // 8)
    if layer.kind == "depthwise":
        return filters * -(-height * width * layer.bits // 8)
    return {"dense": layer.macs, "lookup": 256, "softmax": 1024}.get(layer.kind, 0)


def channel_count(layer: Layer) -> int:
    return layer.shape.channels if layer.macs else {"add": 2, "mean": 1}.get(layer.kind, 0)


def pack(layer: Layer, numbers: Numbers) -> Packed:
    if numbers.multipliers is None or numbers.shifts is None:
        return Packed(numbers.weights)
    factors, zero = np.stack([numbers.multipliers, numbers.shifts], 1), numbers.input_zeros[0]
    if layer.kind == "add":
        return _addition(numbers, factors)
    if numbers.weights is None:
        count = layer.input_shape.height * layer.input_shape.width
        return Packed(None, np.c_[[-zero * count], factors])
    values = numbers.weights.reshape(layer.shape.channels, -1).astype(np.int64)
    # The kernels leave the zero point in, and a convolution's patches have 128 added.
    bias = numbers.bias - (zero + 128 * (layer.kind == "convolution")) * values.sum(1)
    reach = abs(np.asarray(numbers.bias)) + 255 * abs(values).sum(1)
    channels, rescaling = _channels(numbers, np.c_[bias.astype(np.int32), factors], reach)
    if layer.kind == "convolution":
        dot = "dot8" if dots(layer)[0] == "dot_paired" and not _can_pair(values) else dots(layer)[0]
        return Packed(_filters(layer, numbers.weights, dot), channels, rescaling, dot=dot)
    if layer.kind == "depthwise" and layer.bits == 4:
        values = np.pad(values, ((0, 0), (0, values.shape[1] % 2)))
        values = values[:, ::2] << 4 | values[:, 1::2] & 15
    return Packed(values.astype(np.int8).ravel(), channels, rescaling)


def _can_pair(filters: Integers) -> bool:
    reach = 255 * np.maximum(filters.clip(0).sum(1), -filters.clip(max=0).sum(1))
    return bool((reach[1::2] < 1 << 23).all() and (filters[1::2] > -128).all())


def _filters(layer: Layer, weights: NDArray[Any], dot: str) -> NDArray[np.int8]:
    """By pair of filters, then step, then the step's two values, then filter."""
    filters, height, run = layer.shape.channels, layer.kernel[0], run_bytes(layer)
    rows = (
        weights.reshape(filters, -1, *layer.kernel).transpose(0, 2, 3, 1).reshape(-1, height, run)
    )
    rows = np.pad(rows, ((0, filters % 2), (0, 0), (0, -run % 4)))
    ordered = rows.reshape(len(rows), height, -1, 4)[..., [0, 2, 1, 3]].reshape(rows.shape)
    values = ordered[..., : 2 * steps(layer) // height].reshape(len(rows), -1, 2)
    if layer.bits == 4:
        values = np.pad(values, ((0, 0), (0, values.shape[1] % 2), (0, 0)))
        values = values[:, ::2] << 4 | values[:, 1::2] & 15
    if dot == "dot_paired":
        values[1::2] -= values[::2] < 0
    return values.reshape(len(rows) // 2, 2, -1).transpose(0, 2, 1).astype(np.int8).ravel()


def _addition(numbers: Numbers, factors: Integers) -> Packed:
    """The input with the larger scale comes second. Its factor is a half, and needs no room."""
    first, second = (0, 1) if factors[1].tolist() == [1 << 30, 0] else (1, 0)
    # Unlike a shift of 0, this has the fast rounding. The values are even, so it is as exact.
    factor = [(1 << 31) - 1, 1] if factors[first, 1] == 0 and factors[first, 0] else factors[first]
    biases = (
        -numbers.input_zeros[first] << ADD_HEADROOM,
        -numbers.input_zeros[second] << ADD_HEADROOM - 1,
    )
    reach = np.array([1 << ADD_HEADROOM + 8])
    last, rescaling = _channels(numbers, np.array([[biases[1], *factors[2]]]), reach)
    own = [biases[0], factor[0], max(factor[1], 1)]
    return Packed(None, np.array([own, *last]), rescaling, (first, second))


def _channels(numbers: Numbers, channels: Integers, reach: Integers) -> tuple[Integers, Rescaling]:
    """`reach` bounds the size of each channel's sum and bias together."""
    is_silent = (channels[:, 1] == 0) | (reach + 1 < 2.0 ** (channels[:, 2] - 1))
    channels = np.where(is_silent[:, None], [0, 0, 1], channels)
    shifts, zero = channels[:, 2], numbers.output_zero
    fits = (reach < 1 << 30) & (reach + (abs(zero) + 1) * 2.0**shifts < 1 << 31)
    if numbers.limits == (-128, 127) and (fits | is_silent).all():
        if zero == -128 and shifts.min() >= 0:
            return channels, "RELU"
        if shifts.min() > 0:
            return channels, "LINEAR"
    return channels, "ANY"

"""Runs an integer model in PyTorch with TFLite's own fixed-point arithmetic."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from hwnas.architecture.graph import Op
from hwnas.backends.integer_model import IntegerModel

ADD_HEADROOM = 2.0**20


def run_integers(model: IntegerModel, images: Tensor) -> Tensor:
    """From quantized NCHW images to quantized logits. Floats hold the integers exactly."""
    tensors = [images.float()]
    for index, op in enumerate(model.graph):
        if op.kind in ("max_pool", "avg_pool"):
            pool = functional.max_pool2d if op.kind == "max_pool" else functional.avg_pool2d
            pooled = pool(tensors[op.inputs[0]], op.kernel, op.stride, ceil_mode=True)
            tensors.append(_round_away(pooled))
            continue
        centred = [tensors[t] - model.tensors[t].zero_point for t in op.inputs]
        zero_point = model.tensors[index + 1].zero_point
        result = _operate(model, index, op, centred).add_(zero_point)
        tensors.append(result.clamp_(zero_point if op.relu else -128, 127).float())
    return tensors[-1].flatten(1)


def _operate(model: IntegerModel, index: int, op: Op, inputs: list[Tensor]) -> Tensor:
    scales, out = [model.tensors[t].scale for t in op.inputs], model.tensors[index + 1].scale
    if op.kind == "add":
        common = 2 * max(scales)
        first, second = (
            _rescale(x.double() * ADD_HEADROOM, *_fixed_point(scale / common))
            for x, scale in zip(inputs, scales, strict=True)
        )
        return _rescale(first + second, *_fixed_point(common / ADD_HEADROOM / out))
    if op.kind == "global_pool":
        multiplier, shift = _fixed_point(scales[0] / out)
        count = op.input_shape.height * op.input_shape.width
        spare = min(count.bit_length() - 1, 31 + int(shift))
        sums = inputs[0].double().sum((2, 3), keepdim=True)
        return _rescale(sums, (multiplier * 2**spare / count).floor(), shift - spare)
    weights = model.weights[index]
    kernel = torch.from_numpy(weights.values).float().view(op.shape.channels, -1, *[op.kernel] * 2)
    groups = op.shape.channels if op.kind == "depthwise" else 1
    padded = functional.pad(inputs[0], op.padding)
    sums = functional.conv2d(padded, kernel, None, op.stride, groups=groups).double()
    sums += torch.from_numpy(weights.bias).view(-1, 1, 1)
    return _rescale(sums, *_fixed_point(scales[0] * weights.scales.astype(np.float64) / out))


def _fixed_point(factors: ArrayLike) -> tuple[Tensor, Tensor]:
    """For each channel, a 31-bit multiplier and a power of two."""
    fractions, shifts = torch.tensor(factors, dtype=torch.float64).view(-1, 1, 1).frexp()
    return (fractions * 2**31).round(), shifts.double()


def _rescale(x: Tensor, multiplier: Tensor, shift: Tensor) -> Tensor:
    """It rounds twice, as the kernels do: after the product, and after the shift."""
    x = x.mul_(multiplier * 2 ** (shift.clamp_min(0) - 31)).add_(0.5).floor_()
    return _round_away(x.mul_(2 ** shift.clamp_max(0)))


def _round_away(x: Tensor) -> Tensor:
    return x.add_(x.sign(), alpha=0.5).trunc_()

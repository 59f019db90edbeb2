"""Symmetric weight quantization, as TFLite's integer kernels define it."""

import torch
from torch import Tensor

from hwnas.architecture.graph import Op


def largest_level(bits: int) -> int:
    return (1 << (bits - 1)) - 1


def weight_scales(op: Op, weight: Tensor) -> Tensor:
    """A scale for each output channel. A dense layer's channels all share one."""
    peak = weight.detach().abs().flatten(1).amax(1)
    if op.kind == "dense":
        peak = peak.max().expand_as(peak)
    return peak.clamp_min(1e-8) / largest_level(op.bits)


def fake_quantize_weight(op: Op, weight: Tensor) -> Tensor:
    """The weight rounded to the operation's bit-width, still as floats."""
    scales, limit = weight_scales(op, weight), largest_level(op.bits)
    if weight.device.type == "mps":
        return _rounded(weight, scales.view(-1, *[1] * (weight.ndim - 1)), 0, -limit, limit)
    zero_points = torch.zeros_like(scales, dtype=torch.int32)
    return torch.fake_quantize_per_channel_affine(weight, scales, zero_points, 0, -limit, limit)


def fake_quantize_activation(tensor: Tensor, scale: float, zero_point: int) -> Tensor:
    if tensor.device.type == "mps":
        return _rounded(tensor, torch.tensor(scale), zero_point, -128, 127)
    return torch.fake_quantize_per_tensor_affine(tensor, scale, zero_point, -128, 127)


def _rounded(x: Tensor, scale: Tensor, zero_point: int, low: int, high: int) -> Tensor:
    """What PyTorch's kernels give, for Apple's GPU, which lacks them."""
    levels = (x.detach() * (1 / scale)).round() + zero_point
    clamped = levels.clamp(low, high)
    return (clamped - zero_point) * scale + (x - x.detach()) * (levels == clamped)

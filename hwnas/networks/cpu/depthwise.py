"""A faster weight gradient for wide depthwise kernels on CPUs.

oneDNN has a vectorized depthwise weight gradient only for kernels up to three columns wide, and
its general routine then takes most of a MobileNet's training time. A weight gradient splits
exactly by kernel column, so it is computed here in strips that are narrow enough.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from hwnas.networks.cpu import is_eager_cpu

STRIP = 3


class DepthwiseConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        halved = torch.is_autocast_enabled("cpu")
        slow = self.kernel_size[1] > STRIP or (halved and max(self.stride) > 1)
        if self.training and slow and self.bias is None and is_eager_cpu(input):
            apply = cast(Any, _StripGradient).apply
            if halved:
                input = input.to(torch.get_autocast_dtype("cpu"))
            weight = self.weight.to(input.dtype)
            return cast(Tensor, apply(input, weight, self.stride, self.padding))
        return super().forward(input)


class _StripGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, int], padding: tuple[int, int]
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        return functional.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        if max(ctx.stride) > 1:  # oneDNN's strided routines in bfloat16 are ten times slower
            x, weight, gradient = x.float(), weight.float(), gradient.float()

        def backward(x: Tensor, weight: Tensor, padding: tuple[int, int], wanted: int) -> Tensor:
            mask = [index == wanted for index in range(3)]
            results = torch.ops.aten.convolution_backward(
                gradient, x, weight, None, ctx.stride, padding, [1, 1], False, [0, 0],
                len(weight), mask,
            )  # fmt: skip
            return cast(Tensor, results[wanted])

        top, left = ctx.padding
        width = weight.shape[3]
        x_gradient = backward(x, weight, ctx.padding, wanted=0) if ctx.needs_input_grad[0] else None
        if width <= STRIP:
            return x_gradient, backward(x, weight, ctx.padding, wanted=1), None, None
        reach = (gradient.shape[3] - 1) * ctx.stride[1] + STRIP
        result = torch.empty_like(weight)
        for column in range(0, width, STRIP):
            start = min(column, width - STRIP)  # the last strip overlaps the one before
            before = left - start  # negative padding crops
            window = functional.pad(x, (before, reach - before - x.shape[3], top, top))
            strip = slice(start, start + STRIP)
            result[..., strip] = backward(window, weight[..., strip], (0, 0), wanted=1)
        return x_gradient, result, None, None

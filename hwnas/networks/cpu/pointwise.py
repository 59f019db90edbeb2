"""A 1x1 convolution with a stride that is safe with few channels.

oneDNN's weight gradient for it writes past a buffer where the input is channels-last and narrower
than a vector register. The process then dies, hangs or learns from wrong numbers.
"""

from torch import Tensor, nn
from torch.nn import functional

from hwnas.networks.cpu import is_eager_cpu

WIDEST_REGISTER = 16


class PointwiseConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        rows, columns = self.stride
        if rows * columns > 1 and self.in_channels < WIDEST_REGISTER and is_eager_cpu(input):
            return functional.conv2d(input[:, :, ::rows, ::columns], self.weight, self.bias)
        return super().forward(input)

"""Lowers an architecture to the flat list of operations that builders and cost models read."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from hwnas.architecture.blocks import Architecture, Block
from hwnas.architecture.shapes import Shape

OpKind = Literal["conv", "depthwise", "add", "max_pool", "avg_pool", "global_pool", "dense"]
HEAD_BITS = 8


@dataclass(frozen=True)
class Op:
    """One operation. Tensor 0 is the image, and the operation at index i writes tensor i + 1.
    `kernel` and `stride` are across, and also down where it has no height of its own."""

    kind: OpKind
    inputs: tuple[int, ...]
    input_shape: Shape
    shape: Shape
    kernel: int
    stride: int
    relu: bool
    block: int | None  # None in the head
    bits: int
    kernel_height: int | None = None
    stride_height: int | None = None

    @property
    def window(self) -> tuple[int, int]:
        return self.kernel_height or self.kernel, self.kernel

    @property
    def steps(self) -> tuple[int, int]:
        return self.stride_height or self.stride, self.stride

    @property
    def is_flat(self) -> bool:
        """Whether its output is a row, with no axes for height and width."""
        return self.kind in ("global_pool", "dense")

    @property
    def taps(self) -> int:
        return self.window[0] * self.kernel

    @property
    def weights(self) -> int:
        if self.kind == "depthwise":
            return self.shape.channels * self.taps
        if self.kind in ("conv", "dense"):
            return self.input_shape.channels * self.shape.channels * self.taps
        return 0

    @property
    def macs(self) -> int:
        return self.weights * self.shape.height * self.shape.width

    @property
    def padding(self) -> tuple[int, int, int, int]:
        """Left, right, top and bottom, as TFLite's SAME pads: an odd pixel goes at the end."""
        down, across = (
            max((self.shape[i] - 1) * self.steps[i] + self.window[i] - self.input_shape[i], 0)
            for i in range(2)
        )
        return across // 2, across - across // 2, down // 2, down - down // 2


Graph = tuple[Op, ...]


def lower(architecture: Architecture) -> Graph:
    graph = _GraphWriter(architecture.task.input_shape)
    tensor = 0
    for index, block in enumerate(architecture.blocks):
        graph.block, graph.bits = index, block.bits
        tensor = _lower_block(graph, block, tensor)
    graph.block, graph.bits = None, HEAD_BITS
    if architecture.task.head == "grid":
        graph.emit("conv", tensor, channels=architecture.task.classes)
    else:
        graph.emit("dense", graph.emit("global_pool", tensor), channels=architecture.task.classes)
    return tuple(graph.ops)


def head_start(graph: Graph) -> int:
    """The index of the head's first operation, which is also the tensor that the head reads."""
    return max((i + 1 for i, op in enumerate(graph) if op.block is not None), default=0)


@lru_cache(maxsize=4096)
def macs(architecture: Architecture) -> int:
    return sum(op.macs for op in lower(architecture))


class _GraphWriter:
    def __init__(self, input_shape: Shape) -> None:
        self.ops: list[Op] = []
        self.shapes = [input_shape]
        self.block: int | None = None
        self.bits = HEAD_BITS

    def emit(
        self,
        kind: OpKind,
        *inputs: int,
        channels: int | None = None,
        kernel: tuple[int, int] = (1, 1),
        stride: tuple[int, int] = (1, 1),
        relu: bool = False,
    ) -> int:
        """Appends an operation and returns the tensor that it writes."""
        source = self.shapes[inputs[0]]
        height, width = -(-source.height // stride[0]), -(-source.width // stride[1])
        if kind == "global_pool":
            height = width = 1
        shape = Shape(height, width, channels or source.channels)
        heights = (None if down == across else down for down, across in (kernel, stride))
        sizes = source, shape, kernel[1], stride[1]
        self.ops.append(Op(kind, inputs, *sizes, relu, self.block, self.bits, *heights))
        self.shapes.append(shape)
        return len(self.ops)


def _lower_block(graph: _GraphWriter, block: Block, source: int) -> int:
    channels, kernel, stride = block.channels, block.window, block.steps
    relu = not block.skip  # with a skip, the block's last ReLU follows the addition
    if block.kind == "plain":
        out = graph.emit("conv", source, channels=channels, kernel=kernel, stride=stride, relu=relu)
    elif block.kind == "residual":
        out = graph.emit("conv", source, channels=channels, kernel=kernel, stride=stride, relu=True)
        out = graph.emit("conv", out, kernel=kernel, relu=relu)
    elif block.kind == "separable":
        out = graph.emit("depthwise", source, kernel=kernel, stride=stride, relu=True)
        out = graph.emit("conv", out, channels=channels, relu=relu)
    else:
        inner = block.expansion * graph.shapes[source].channels
        out = graph.emit("conv", source, channels=inner, relu=True)
        out = graph.emit("depthwise", out, kernel=kernel, stride=stride, relu=True)
        out = graph.emit("conv", out, channels=channels)  # a ReLU this narrow would lose too much
    if block.skip:
        if graph.shapes[source] != graph.shapes[out]:
            source = graph.emit("conv", source, channels=channels, stride=stride)
        out = graph.emit("add", out, source, relu=block.kind != "inverted")
    if block.pool:
        kind: OpKind = "max_pool" if block.pool == "max" else "avg_pool"
        out = graph.emit(kind, out, kernel=(2, 2), stride=(2, 2))
    return out

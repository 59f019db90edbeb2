"""The one graph: a flat list of operations. Architectures and other people's TFLite files lower to
it, and PyTorch, every cost model and every back end read it."""

import math
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from hwnas.architecture.blocks import Activation, Architecture, Block
from hwnas.architecture.shapes import Shape
from hwnas.support.errors import HwnasError

OpKind = Literal[
    "conv", "depthwise", "dense", "add", "max_pool", "avg_pool", "global_pool", "pad", "lookup",
    "softmax", "broadcast_add", "multiply", "prelu", "concatenate", "rearrange",
]  # fmt: skip
Padding = Literal["same", "valid", "symmetric", "valid_width"]
Pair = tuple[int, int]
"""Down, then across."""
HEAD_BITS = 8
MOST_FROZEN, FROZEN_SHARE = 7, 1 / 2  # of a pretrained network's blocks


class Op(NamedTuple):
    """One operation. Tensor 0 is the input, and the operation at index i writes tensor i + 1. One
    from a TFLite file may read a tensor in another shape than it was written in."""

    kind: OpKind
    inputs: tuple[int, ...]
    input_shape: Shape
    shape: Shape
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: tuple[int, int, int] = (0, 0, 0)  # above, to the left, and before the channels
    bits: int = 8
    activation: Activation | None = None
    block: int | None = None  # None in the head
    operand: Shape | None = None  # of a second input that may differ from the first, or be constant

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        return (self.input_shape, self.operand or self.input_shape)[: len(self.inputs)]

    @property
    def broadcasts(self) -> bool:
        """Whether each value meets one of its operand's, which repeats along its sides of 1."""
        return self.kind in ("broadcast_add", "multiply", "prelu")

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    @property
    def weights(self) -> int:
        if self.kind in ("conv", "dense"):
            return self.input_shape.channels * self.shape.channels * self.taps
        return self.shape.channels * self.taps if self.kind == "depthwise" else 0

    @property
    def macs(self) -> int:
        return self.weights * self.shape.height * self.shape.width

    @property
    def stored_bits(self) -> int:
        """The bits that a weight takes on a device, where only 4-bit weights are packed."""
        return 4 if self.bits == 4 and self.weights else 8

    @property
    def overhang(self) -> Pair:
        """The padding below and to the right that its windows reach."""
        below, right = (
            max((self.shape[i] - 1) * self.stride[i] + self.kernel[i] - self.padding[i] - size, 0)
            for i, size in enumerate(self.input_shape[:2])
        )
        return below, right

    @property
    def is_padded(self) -> bool:
        return any(self.padding) or any(self.overhang)

    @property
    def is_flat(self) -> bool:
        """Whether its output is a row, with no axes for height and width."""
        return self.kind in ("global_pool", "dense")

    @property
    def is_pooling(self) -> bool:
        """Whether it pools windows, and so keeps its input's integer range."""
        return self.kind in ("max_pool", "avg_pool")

    @property
    def ceiling(self) -> float:
        """The largest output that its activation lets through."""
        return 6.0 if self.activation == "relu6" else math.inf


Graph = tuple[Op, ...]


@lru_cache(maxsize=4096)
def place_windows(sides: Pair, kernel: Pair, stride: Pair, padding: Padding) -> tuple[Pair, Pair]:
    """The output's sides, and the padding above and to the left. `same` is TFLite's SAME, which
    puts an odd pixel at the end. `symmetric` is PyTorch's, which centres the first window on the
    first pixel. The two differ at a stride of 2."""
    sizes, before = [], []
    are_valid = padding == "valid", padding in ("valid", "valid_width")
    for side, window, step, is_valid in zip(sides, kernel, stride, are_valid, strict=True):
        sizes.append(-(-(side - window + 1 if is_valid else side) // step))
        total = window - 1 if padding == "symmetric" else (sizes[-1] - 1) * step + window - side
        before.append(max(total, 0) // 2)
    return (sizes[0], sizes[1]), (before[0], before[1])


def lower(architecture: Architecture) -> Graph:
    """The architecture's operations in order. Each has `kind`, `input_shape`, `shape`, `weights`,
    `macs` and `bits`."""
    graph, task = _GraphWriter(architecture.task.input_shape), architecture.task
    tensor = 0
    for index, block in enumerate(architecture.blocks):
        graph.block, graph.bits = index, block.bits
        tensor = _lower_block(graph, block, tensor)
    graph.block, graph.bits = None, HEAD_BITS
    if task.head == "grid":
        split = task.split(max(graph.shapes[tensor][:2]))
        graph.emit("conv", tensor, channels=task.classes * split**2)
    else:
        graph.emit("dense", graph.emit("global_pool", tensor), channels=task.classes)
    return tuple(graph.ops)


def head_start(graph: Graph) -> int:
    """The index of the head's first operation, which is also the tensor that the head reads."""
    return max((i + 1 for i, op in enumerate(graph) if op.block is not None), default=0)


def is_frozen(architecture: Architecture, op: Op) -> bool:
    """Whether a training leaves this operation's pretrained weights as they are."""
    blocks = min(MOST_FROZEN, int(FROZEN_SHARE * len(architecture.blocks)))
    return bool(architecture.pretrained) and op.block is not None and op.block < blocks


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
        kernel: Pair = (1, 1),
        stride: Pair = (1, 1),
        padding: Padding = "same",
        activation: Activation | None = None,
    ) -> int:
        """Appends an operation and returns the tensor that it writes."""
        source = self.shapes[inputs[0]]
        sides, before = place_windows(source[:2], kernel, stride, padding)
        if min(sides) < 1:
            raise HwnasError(f"An unpadded kernel {kernel[1]} wide does not fit a map of {source}.")
        shape = Shape(*((1, 1) if kind == "global_pool" else sides), channels or source.channels)
        op = Op(
            kind, inputs, source, shape, kernel=kernel, stride=stride, padding=(*before, 0),
            bits=self.bits, activation=activation, block=self.block,
        )  # fmt: skip
        self.ops.append(op)
        self.shapes.append(shape)
        return len(self.ops)


def _lower_block(graph: _GraphWriter, block: Block, source: int) -> int:
    channels, stride, act = block.channels, block.steps, block.activation
    spatial = partial(graph.emit, kernel=block.window, padding=block.padding)
    last = None if block.skip else act  # with a skip, the last activation follows the addition
    if block.kind == "plain":
        out = spatial("conv", source, channels=channels, stride=stride, activation=last)
    elif block.kind == "residual":
        out = spatial("conv", source, channels=channels, stride=stride, activation=act)
        out = spatial("conv", out, activation=last)
    elif block.kind == "separable":
        out = spatial("depthwise", source, stride=stride, activation=act)
        out = graph.emit("conv", out, channels=channels, activation=last)
    else:
        expanded = block.expansion * graph.shapes[source].channels
        inner = expanded if block.inner is None else block.inner
        out = graph.emit("conv", source, channels=inner, activation=act) if inner else source
        out = spatial("depthwise", out, stride=stride, activation=act)
        out = graph.emit("conv", out, channels=channels)  # a ReLU this narrow would lose too much
    if block.skip:
        if block.padding == "valid_width":
            source, stride = _averaged_across(graph, source, out, stride[1]), (stride[0], 1)
        if graph.shapes[source] != graph.shapes[out]:
            source = graph.emit("conv", source, channels=channels, stride=stride)
        out = graph.emit("add", out, source, activation=None if block.kind == "inverted" else act)
    if block.pool:
        kind: OpKind = "max_pool" if block.pool == "max" else "avg_pool"
        out = graph.emit(kind, out, kernel=(2, 2), stride=(2, 2))
    return out


def _averaged_across(graph: _GraphWriter, source: int, out: int, stride: int) -> int:
    """An unpadded block's shortcut: the mean of the columns that each of its outputs reads."""
    width = graph.shapes[source].width - (graph.shapes[out].width - 1) * stride
    if width == stride == 1:
        return source
    return graph.emit("avg_pool", source, kernel=(1, width), stride=(1, stride), padding="valid")

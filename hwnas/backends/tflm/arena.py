"""Predicts TFLite Micro's arena: a head of planned activations, and a tail of bookkeeping."""

from typing import NamedTuple

from hwnas.architecture.graph import Graph
from hwnas.backends.tflm.file import ALIGNMENT


class Buffer(NamedTuple):
    """Alive from the operation numbered `first` to `last`, where 0 stands for filling the input."""

    size: int
    first: int
    last: int


def buffers(graph: Graph) -> list[Buffer]:
    """The activations, then what kernels ask for while they run."""
    last_use = {tensor: step for step, op in enumerate(graph, start=1) for tensor in op.inputs}
    shapes = [graph[0].input_shape, *(op.shape for op in graph)]
    wanted = [(shape.elements, i, last_use.get(i, i)) for i, shape in enumerate(shapes)]
    for step, op in enumerate(graph, start=1):
        if op.weights and op.bits == 4:  # unpacked to a byte each
            wanted.append((op.weights, step, step))
        if op.kind == "global_pool":  # 32-bit sums, an index for each axis, and the axes to reduce
            wanted += [(size, step, step) for size in (4 * op.shape.channels, 16, 8)]
    return [Buffer(-(-size // ALIGNMENT) * ALIGNMENT, first, last) for size, first, last in wanted]


def head_bytes(graph: Graph) -> int:
    """As TFLM's greedy planner: the largest (and latest) first, each in the lowest free gap."""
    placed: list[tuple[int, Buffer]] = []
    for buffer in sorted(buffers(graph), key=lambda buffer: buffer.size)[::-1]:
        offset = 0
        rivals = (p for p in placed if p[1].first <= buffer.last and buffer.first <= p[1].last)
        for start, rival in sorted(rivals):
            if start - offset >= buffer.size:
                break
            offset = max(offset, start + rival.size)
        placed.append((offset, buffer))
    return max(offset + buffer.size for offset, buffer in placed)


def arena_bytes(graph: Graph) -> int:
    """Never below what the 64-bit interpreter needs. A 32-bit device's tail is smaller.

    The sizes of the interpreter's records were measured, and a test holds them to the real one.
    """
    planned = buffers(graph)
    requests = len(planned) - len(graph) - 1
    tensors = len(graph) + 2 + 2 * sum(op.weights > 0 for op in graph)
    # While a model loads, temporary records borrow the head. With a tiny input they outgrow it.
    head = max(head_bytes(graph), 32 * tensors + 48 * requests + 40 * len(planned))
    kernel_state = 0  # of the operations after this one, which is not yet allocated
    for op in reversed(graph):
        if op.kind in ("conv", "depthwise"):
            head = max(head, 1100 + 16 * requests + 12 * op.shape.channels - kernel_state)
            kernel_state += 80 + 8 * op.shape.channels
    tail = 1000 + 168 * len(graph) + 8 * requests + kernel_state
    return -(-(head + tail) // ALIGNMENT) * ALIGNMENT


def kernel_scratch_bytes(graph: Graph) -> int:
    """CMSIS-NN unrolls two patches of a convolution's input into 16-bit columns."""
    return max(4 * op.input_shape.channels * op.kernel**2 for op in graph if op.weights)

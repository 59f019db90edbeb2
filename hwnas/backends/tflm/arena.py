"""Predicts TFLite Micro's arena: a head of planned activations, and a tail of bookkeeping."""

from hwnas.architecture.graph import Graph
from hwnas.backends.placement import Buffer, first_fit, round_up
from hwnas.backends.tflm.file import ALIGNMENT, with_pads
from hwnas.backends.tflm.kernels import Kernels, scratch_requests


def _buffers(graph: Graph, kernels: Kernels) -> list[Buffer]:
    """The activations, then what kernels ask for while they run. Moment 0 fills the input."""
    last_use = {tensor: step for step, op in enumerate(graph, start=1) for tensor in op.inputs}
    shapes = [graph[0].input_shape, *(op.shape for op in graph)]
    wanted = [(shape.elements, i, last_use.get(i, i)) for i, shape in enumerate(shapes)]
    for step, op in enumerate(graph, start=1):
        wanted += [(size, step, step) for size in scratch_requests(op, kernels)]
    return [Buffer(round_up(size, ALIGNMENT), first, last) for size, first, last in wanted]


def head_bytes(graph: Graph, kernels: Kernels = "reference") -> int:
    """The activations' bytes. TFLM places the largest, then latest, buffer in the lowest gap."""
    ordered = sorted(_buffers(with_pads(graph), kernels), key=lambda buffer: buffer.size)[::-1]
    return first_fit([buffer] for buffer in ordered)[1]


def arena_bytes(graph: Graph, kernels: Kernels = "reference") -> int:
    """An upper bound on the 64-bit interpreter's arena. A 32-bit device's tail is smaller.

    The sizes of the interpreter's records were measured, and a test holds them to the real one.
    """
    graph = with_pads(graph)
    planned, pads = _buffers(graph, kernels), sum(op.kind == "pad" for op in graph)
    requests = len(planned) - len(graph) - 1
    tensors = len(graph) + 2 + pads + 2 * sum(op.weights > 0 for op in graph)
    # While a model loads, temporary records borrow the head. With a tiny input they outgrow it.
    head = max(head_bytes(graph, kernels), 32 * tensors + 48 * requests + 40 * len(planned))
    kernel_state = 0  # of the operations after this one, which is not yet allocated
    for op in reversed(graph):
        if op.kind in ("conv", "depthwise"):
            head = max(head, 1100 + 16 * requests + 12 * op.shape.channels - kernel_state)
            kernel_state += 80 + 8 * op.shape.channels
    tail = 1000 + 168 * len(graph) + 64 * pads + 8 * requests + kernel_state
    if kernels == "cmsis-nn-helium":  # built for speed, its dense kernel keeps its scratch here
        tail += sum(4 * op.shape.channels for op in graph if op.kind == "dense")
    return round_up(head + tail, ALIGNMENT)


def kernel_scratch_bytes(graph: Graph, kernels: Kernels) -> int:
    """The most that one operation asks for."""
    return max(sum(scratch_requests(op, kernels)) for op in with_pads(graph))

"""What each library of kernels adds to TFLite Micro: scratch memory in the arena, and code.

The rules restate what the libraries' size functions return for the operations that a graph can
hold, and a test holds values that they gave. The versions are CMSIS-NN at commit 99f736a6 under
TFLite Micro at 90b983c2b, and ESP-NN 1.2.3 under esp-tflite-micro 1.4.0.
"""

from typing import Literal

from hwnas.architecture.graph import Graph, Op, OpKind
from hwnas.backends.placement import round_up

Kernels = Literal["reference", "cmsis-nn", "cmsis-nn-dsp", "cmsis-nn-helium", "esp-nn"]
"""CMSIS-NN is built for what the core has: no vector instructions, the DSP extension, or Helium."""

# ESP-NN's depthwise kernels work strip by strip on inputs that would take more than this.
_WHOLE_INT8_INPUT, _WHOLE_INT16_INPUT = 40 * 1024, 48 * 1024
_HELIUM_CHANNELS = 124  # that a depthwise kernel takes at a time
# What CMSIS-NN's kernel for every type links beyond its int8 one, on a Cortex-M4.
_EVERY_TYPE_BYTES = {"conv": 16_928, "depthwise": 8_608}


def packed_kinds(graph: Graph) -> set[OpKind]:
    """The kinds that meet 4-bit weights, and so cannot be registered for int8 alone."""
    return {op.kind for op in graph if op.stored_bits == 4}


def extra_code_bytes(graph: Graph, kernels: Kernels) -> int:
    """The code that a graph links beyond what any model with 8-bit weights links."""
    is_cmsis = kernels.startswith("cmsis-nn")
    return sum(_EVERY_TYPE_BYTES[kind] for kind in packed_kinds(graph)) if is_cmsis else 0


def scratch_requests(op: Op, kernels: Kernels) -> list[int]:
    """The bytes that a kernel asks for, in the order of asking, which breaks the planner's ties."""
    if op.kind == "global_pool":  # 32-bit sums, an index for each axis, and the axes to reduce
        return [4 * op.shape.channels, 16, 8]
    unpacked = op.weights if op.bits == 4 else 0  # a byte each; CMSIS-NN reads them packed
    if kernels == "reference":
        sizes = [unpacked]
    elif kernels == "esp-nn":  # it asks even where 4-bit weights send it to the reference kernel
        rule = {"conv": _esp_convolution, "depthwise": _esp_depthwise}.get(op.kind)
        sizes = [unpacked, rule(op) if rule else 0]
    else:
        sizes = [_helium(op) if kernels == "cmsis-nn-helium" else _cmsis(op, kernels)]
    return [size for size in sizes if size]


def _cmsis(op: Op, kernels: Kernels) -> int:
    has_dsp, patch = kernels == "cmsis-nn-dsp", op.input_shape.channels * op.taps
    if op.kind == "conv" and op.taps > 1:  # two patches of the input, in 16 bits
        return 4 * round_up(patch, 4)
    if op.kind == "depthwise" and (op.bits == 4 or (has_dsp and op.kernel != (3, 3))):
        return 2 * patch
    return 4 * op.shape.channels if op.kind == "avg_pool" and has_dsp else 0


def _helium(op: Op) -> int:
    if op.kind == "conv" and op.taps > 1:
        return 4 * round_up(op.input_shape.channels * op.taps, 16)
    if op.kind == "dense":  # the sum of each row of weights
        return 4 * op.shape.channels
    return 4 * _HELIUM_CHANNELS * op.taps if op.kind == "depthwise" else 0


def _overhang(op: Op) -> tuple[int, int]:
    """ESP-NN's allowance for windows that pass the input's bottom and right edges."""
    below, beside = (
        op.shape[i] * op.stride[i] + op.kernel[i] - 1 - op.input_shape[i] for i in range(2)
    )
    return below, beside


def _esp_convolution(op: Op) -> int:
    (height, width, channels), (rows, kernel) = op.input_shape, op.kernel
    filters = op.shape.channels
    margin, row = 64, kernel * channels
    if (
        op.kernel == op.stride == (1, 1)
    ):  # the filters, eight pixels in 16 bits, and a widened input
        lanes, pixels = round_up(channels, 8), height * width
        return margin + lanes * (filters + 16 * (pixels >= 8) + pixels * (lanes != channels))
    sums = 4 * filters
    if row < 16 <= rows * row:  # too narrow for a vector, so a whole patch is flattened
        return margin + 32 + sums + (filters + 1) * round_up(rows * row, 16)
    (top, left, _), (below, beside) = op.padding, _overhang(op)
    inputs = (height + 2 * top) * (width + 2 * left) if top or left else 0
    inputs += (height + below) * (width + beside) if below or beside else 0
    aligned_rows = kernel * round_up(channels, 16) + round_up(row, 16)
    return margin + sums + inputs * channels + filters * rows * aligned_rows


def _esp_depthwise(op: Op) -> int:
    (height, width, channels), kernel, is_3x3 = op.input_shape, op.kernel[0], op.kernel == (3, 3)
    taps, pixels, outputs = op.taps, height * width, op.shape.height * op.shape.width
    if channels < 4:
        return 32
    if channels % 8:  # widened copies of everything, with the bias, multiplier and shift
        lanes = round_up(channels, 8)
        return 16 + 2 * lanes * (taps + pixels) + round_up(lanes * outputs, 16) + 12 * lanes
    if not is_3x3 or channels == 8:  # the filter and the input, in 16 bits
        is_whole = is_3x3 or 2 * channels * (taps + pixels) <= _WHOLE_INT16_INPUT
        return 32 + 2 * channels * (taps + (pixels if is_whole else kernel * width))
    (top, left, _), (below, beside) = op.padding, _overhang(op)
    if channels % 16:  # widened copies of the filter, the padded input and the output
        padded = (height + 2 * top + below) * (width + 2 * left + beside)
        return 64 + round_up(channels, 16) * (taps + padded + outputs)
    rows, columns = (
        (height + 2 * top, width + 2 * left) if top or left else (height + below, width + beside)
    )
    is_whole = rows * columns * channels <= _WHOLE_INT8_INPUT
    return 16 + channels * (taps + columns * (rows if is_whole else kernel))

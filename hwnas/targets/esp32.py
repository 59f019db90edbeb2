"""Cycles on an ESP32-S3, from the timings that Espressif publishes in ESP-NN's README."""

from hwnas.architecture.graph import Graph, Op
from hwnas.backends.tflm.file import with_pads

# Two 1x1 convolutions: 409,600 MACs and 6,400 outputs took 331,008 cycles, and 16,384 and 1,024
# took 39,022. Each other rate is what is left of one more timing, after its outputs.
PER_OUTPUT, PER_MAC = 33.6, 0.284
PER_NARROW_MAC = 5.1  # where a row of the filter is shorter than a vector, as in a stem
PER_DEPTHWISE_3X3_MAC, PER_DEPTHWISE_MAC = 1.26, 3.3
PER_SUM = 46.0
PER_REFERENCE_MAC = 77.0  # person detection without ESP-NN: 2,300 ms for 7.16M MACs
VECTOR_BYTES = 16


def cycles(graph: Graph, with_esp_nn: bool) -> float:
    # ESP-NN has no kernel for 4-bit weights.
    return sum(
        _optimized(op) if with_esp_nn and op.stored_bits == 8 else _reference(op)
        for op in with_pads(graph)
    )


def _reference(op: Op) -> float:
    return PER_REFERENCE_MAC * (op.macs or op.input_shape.elements)


def _optimized(op: Op) -> float:
    if op.kind in ("add", "global_pool"):
        return PER_SUM * op.input_shape.elements
    if op.kind == "depthwise":
        rate = PER_DEPTHWISE_3X3_MAC if op.kernel == (3, 3) else PER_DEPTHWISE_MAC
    else:
        is_narrow = op.taps > 1 and op.kernel[1] * op.input_shape.channels < VECTOR_BYTES
        rate = PER_NARROW_MAC if is_narrow else PER_MAC
    return rate * op.macs + PER_OUTPUT * op.shape.elements

"""The paper's cost model."""

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.support.errors import require
from hwnas.targets.base import KB, Target
from hwnas.trials.trial import Costs


class Analytical(Target):
    """Eq. 2, summed over the blocks. It ranks architectures and describes no real device.

    Args:
        ms_per_mac: Latency of one 8-bit multiply-accumulate. The default puts the paper's
            0.3 ms budget at 30 million of them, in the upper part of each family.
    """

    is_device = False

    def __init__(self, ms_per_mac: float = 1e-8) -> None:
        require(ms_per_mac > 0, f"target.ms_per_mac must be above 0, not {ms_per_mac}.")
        self.ms_per_mac = ms_per_mac

    def costs(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        blocks = [op for op in graph if op.block is not None]
        weight_bytes = sum(op.weights * op.bits for op in blocks) / 8
        # A block's pointwise or full convolution has its c_out and s; a depthwise one has c_in.
        peak_bytes = max(op.shape.elements * op.bits for op in blocks if op.kind == "conv") / 8
        return {
            "latency_ms": self.ms_per_mac * sum(op.macs * op.bits for op in blocks) / 8,
            "memory_kb": (weight_bytes + peak_bytes) / KB,
            "macs_count": sum(op.macs for op in graph),
            "params_count": sum(op.weights for op in graph),
        }

"""Latency as a sum over operations, and its fit to measured timings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from hwnas.architecture.graph import Graph
from hwnas.backends.base import Runtime
from hwnas.backends.c.packing import kernel_name, weight_bytes
from hwnas.backends.c.schedule import schedule
from hwnas.backends.c.work import instructions
from hwnas.backends.placement import round_up
from hwnas.backends.tflm.file import with_pads
from hwnas.support.errors import require
from hwnas.support.files import read_versioned, write_versioned

FORMAT_VERSION = 1
TERMS = (
    "operations", "outputs", "conv_macs", "pointwise_macs", "depthwise_macs", "padded_conv_macs",
    "padded_pointwise_macs", "padded_depthwise_macs", "padded_outputs", "padded_inputs",
    "padded_additions", "padded_pooling", "weights", "packed_weights", "little_used_weight_bytes",
)  # fmt: skip
# The C library's instructions, with and without the DSP extension, and its bytes read from flash.
C_TERMS = (
    "c_tuned_convolution", "c_tuned_depthwise", "c_tuned_other", "c_portable_convolution",
    "c_portable_depthwise", "c_portable_other", "c_weight_reads",
)  # fmt: skip
# Vector units and accelerators work on whole groups of channels and on 2x2 tiles of pixels.
LANES, DEPTHWISE_LANES = 8, 16
SMALL_MAP = 64  # pixels; with fewer, fetching a weight takes longer than using it


def work(graph: Graph, runtime: Runtime = "tflm") -> dict[str, float]:
    """How much a graph has of each of the runtime's terms."""
    return _work_in_c(graph) if runtime == "c" else _work_in_tflm(graph)


def _work_in_c(graph: Graph) -> dict[str, float]:
    totals, plan = dict.fromkeys(C_TERMS, 0.0), schedule(graph)
    for layer, done in zip(plan.layers, plan.work(), strict=True):
        kind = kernel_name(layer) if layer.kind in ("conv", "depthwise") else "other"
        totals[f"c_tuned_{kind}"] += instructions(done, "m4")
        totals[f"c_portable_{kind}"] += instructions(done, "m0plus")
        totals["c_weight_reads"] += weight_bytes(layer) * max(done["tiles"], 1)
    return totals


def _work_in_tflm(graph: Graph) -> dict[str, float]:
    totals = dict.fromkeys(TERMS, 0.0)
    for op in with_pads(graph):
        (height, width, channels), source = op.shape, op.input_shape
        tiles, lanes_in = round_up(height, 2) * round_up(width, 2), round_up(source.channels, LANES)
        inputs, outputs = source.height * source.width * lanes_in, tiles * round_up(channels, LANES)
        totals["operations"] += 1
        totals["outputs"] += op.shape.elements
        if not op.weights:
            totals["padded_additions" if op.kind == "add" else "padded_pooling"] += inputs
            continue
        kind, products = "conv" if op.taps > 1 else "pointwise", outputs * lanes_in
        if op.kind == "depthwise":
            kind, products = "depthwise", tiles * round_up(channels, DEPTHWISE_LANES)
        totals[f"{kind}_macs"] += op.macs
        totals[f"padded_{kind}_macs"] += products * op.taps
        totals["padded_inputs"] += inputs
        totals["padded_outputs"] += outputs
        # An accelerator fetches 4-bit weights sooner, and a CPU must first unpack them.
        totals["weights" if op.bits == 8 else "packed_weights"] += op.weights
        little_used = max(0, 1 - height * width / SMALL_MAP)
        totals["little_used_weight_bytes"] += little_used * op.weights * op.bits / 8
    return totals


def work_matrix(graphs: Sequence[Graph], runtime: Runtime = "tflm") -> NDArray[np.float64]:
    return np.array([list(work(graph, runtime).values()) for graph in graphs], dtype=np.float64)


def fit_rates(amounts: NDArray[np.float64], times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The rates, none negative, with the least squared relative error."""
    relative = amounts / times[:, None]
    units = np.maximum(relative.max(axis=0), 1e-300)
    return np.asarray(nnls(relative / units, np.ones(len(times)))[0] / units)


def held_out_error(amounts: NDArray[np.float64], times: NDArray[np.float64]) -> float:
    """The mean relative error on each row of a fit to all the others."""
    errors = [
        amounts[row] @ fit_rates(np.delete(amounts, row, 0), np.delete(times, row)) / times[row] - 1
        for row in range(len(times))
    ]
    return float(np.abs(errors).mean())


@dataclass(frozen=True)
class LatencyModel:
    ms_per_unit: Mapping[str, float]

    @property
    def runtime(self) -> Runtime:
        return "c" if self.ms_per_unit.keys() & C_TERMS else "tflm"

    def __call__(self, graph: Graph) -> float:
        amounts = work(graph, self.runtime)
        return sum(rate * amounts[term] for term, rate in self.ms_per_unit.items())

    @classmethod
    def fit(
        cls, graphs: Sequence[Graph], times_ms: Sequence[float], runtime: Runtime = "tflm"
    ) -> "LatencyModel":
        rates = fit_rates(work_matrix(graphs, runtime), np.array(times_ms))
        return cls(dict(zip(work(graphs[0], runtime), rates.tolist(), strict=True)))

    def save(self, path: Path) -> None:
        write_versioned(path, FORMAT_VERSION, {"ms_per_unit": self.ms_per_unit})

    @classmethod
    def load(cls, path: str) -> "LatencyModel":
        stored = read_versioned(Path(path).expanduser(), FORMAT_VERSION, "hwnas calibrate")
        rates = stored.get("ms_per_unit")
        require(
            isinstance(rates, dict)
            and (rates.keys() <= {*TERMS} or rates.keys() <= {*C_TERMS})
            and all(isinstance(r, int | float) and 0 <= r < math.inf for r in rates.values()),
            f"{path} is not a latency model. hwnas calibrate writes one, as latency.json.",
        )
        return cls(stored["ms_per_unit"])

"""Latency as a sum over operations, and its fit to measured timings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from hwnas.errors import require
from hwnas.files import read_versioned, write_versioned
from hwnas.graph import Graph

FORMAT_VERSION = 1
TERMS = (
    "conv_macs", "pointwise_macs", "depthwise_macs", "padded_macs", "padded_depthwise_macs",
    "outputs", "padded_outputs", "pooled_or_added", "weights", "operations",
)  # fmt: skip
LANES = 8  # vector units and accelerators work on this many channels, however few there are


def _padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


def work(graph: Graph) -> dict[str, int]:
    """How much a graph has of each term."""
    totals = dict.fromkeys(TERMS, 0)
    for op in graph:
        padded_outputs = op.shape.height * op.shape.width * _padded(op.shape.channels)
        totals["operations"] += 1
        totals["outputs"] += op.shape.elements
        totals["padded_outputs"] += padded_outputs
        totals["weights"] += op.weights
        if op.kind == "depthwise":
            totals["depthwise_macs"] += op.macs
            totals["padded_depthwise_macs"] += padded_outputs * op.kernel**2
        elif op.weights:
            totals["conv_macs" if op.kernel > 1 else "pointwise_macs"] += op.macs
            totals["padded_macs"] += (
                padded_outputs * _padded(op.input_shape.channels) * op.kernel**2
            )
        else:
            totals["pooled_or_added"] += op.input_shape.elements
    return totals


def work_matrix(graphs: Sequence[Graph]) -> NDArray[np.float64]:
    return np.array([list(work(graph).values()) for graph in graphs], dtype=np.float64)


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

    def __call__(self, graph: Graph) -> float:
        amounts = work(graph)
        return sum(rate * amounts[term] for term, rate in self.ms_per_unit.items())

    @classmethod
    def fit(cls, graphs: Sequence[Graph], times_ms: Sequence[float]) -> "LatencyModel":
        rates = fit_rates(work_matrix(graphs), np.array(times_ms))
        return cls(dict(zip(TERMS, rates.tolist(), strict=True)))

    def save(self, path: Path) -> None:
        write_versioned(path, FORMAT_VERSION, {"ms_per_unit": self.ms_per_unit})

    @classmethod
    def load(cls, path: str) -> "LatencyModel":
        stored = read_versioned(Path(path).expanduser(), FORMAT_VERSION, "hwnas calibrate")
        rates = stored.get("ms_per_unit")
        require(
            isinstance(rates, dict)
            and all(
                term in TERMS and isinstance(rate, int | float) and 0 <= rate < math.inf
                for term, rate in rates.items()
            ),
            f"{path} is not a latency model. hwnas calibrate writes one, as latency.json.",
        )
        return cls(stored["ms_per_unit"])

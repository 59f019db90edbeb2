"""Arm's Ethos-U accelerators, as Arm's compiler estimates them."""

import csv
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from hwnas.architecture import Architecture
from hwnas.architecture.graph import Graph, lower
from hwnas.backends.integer_model import IntegerModel, untrained
from hwnas.backends.tflm.arena import head_bytes
from hwnas.backends.tflm.file import serialize
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.targets.base import KB, Target
from hwnas.targets.board import device_costs
from hwnas.targets.latency import LatencyModel
from hwnas.targets.probes import choose_probes
from hwnas.trials.trial import Costs

PROBES = 24
Accelerator = Literal[
    "ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256", "ethos-u65-256",
    "ethos-u65-512",
]  # fmt: skip


class Compiled(NamedTuple):
    file: bytes
    cycles: float
    sram_bytes: float


class Vela(Target):
    """Compiles each proposal under Vela's default memory system. It sets no limits of its own.

    Args:
        accelerator: The Ethos-U and its number of multipliers.
        mhz: Its clock.
        optimise: What Vela aims for: the fewest cycles, or the least SRAM.
    """

    def __init__(
        self,
        accelerator: Accelerator = "ethos-u55-128",
        mhz: float = 500.0,
        optimise: Literal["Performance", "Size"] = "Performance",
    ) -> None:
        if find_spec("ethosu") is None:
            raise missing_extra("The Vela target", "vela")
        require(mhz > 0, f"target.mhz must be above 0, not {mhz}.")
        self.accelerator, self.mhz, self.optimise = accelerator, mhz, optimise
        self._known: dict[Architecture, Costs] = {}

    def costs(self, architecture: Architecture) -> Costs:
        if architecture not in self._known:
            graph = lower(architecture)
            self._known[architecture] = self.costs_of(graph, self.compile(untrained(graph)))
        return self._known[architecture]

    def costs_of(self, graph: Graph, compiled: Compiled) -> Costs:
        latency_ms = compiled.cycles / (1000 * self.mhz)
        return device_costs(graph, latency_ms, len(compiled.file), compiled.sram_bytes)

    def estimate(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        weights = sum(op.weights * op.bits / 8 + 16 * op.shape.channels + 300 for op in graph)
        return device_costs(graph, self._latency(graph), weights, head_bytes(graph))

    @cached_property
    def _latency(self) -> LatencyModel:
        probes = choose_probes(PROBES, lambda probe: sum(op.weights for op in lower(probe)) < 2e5)
        with ThreadPoolExecutor(4) as pool:
            times = [costs["latency_ms"] for costs in pool.map(self.costs, probes)]
        return LatencyModel.fit([lower(probe) for probe in probes], times)

    def compile(self, model: IntegerModel) -> Compiled:
        # Vela cannot read packed 4-bit weights, and compresses the same values in bytes as well.
        unpacked = replace(model, graph=tuple(replace(op, bits=8) for op in model.graph))
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("model.tflite").write_bytes(serialize(unpacked))
            command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--output-dir=."]
            command += [f"--accelerator-config={self.accelerator}", f"--optimise={self.optimise}"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
                raise HwnasError(f"Vela could not compile a model: {last_line}")
            summary = next(folder.glob("model_summary*.csv")).read_text().splitlines()
            [row] = csv.DictReader(summary)
            file = (folder / "model_vela.tflite").read_bytes()
        return Compiled(file, float(row["cycles_total"]), float(row["sram_memory_used"]) * KB)

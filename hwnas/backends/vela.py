"""Arm's compiler for Ethos-U accelerators. The C files and the verification stay those of TFLM."""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tflite

from hwnas.architecture.graph import Graph
from hwnas.backends.base import Price
from hwnas.backends.integer_model import IntegerModel
from hwnas.backends.tflm.arena import head_bytes
from hwnas.backends.tflm.backend import Tflm
from hwnas.backends.tflm.file import serialize
from hwnas.support.errors import HwnasError


class VelaCompiler(Tflm):
    """`whole_ram` also counts an arena that lies outside the SRAM."""

    def __init__(self, accelerator: str, optimise: str, whole_ram: bool = True) -> None:
        # The plain model runs on the core beside the accelerator, which may have Helium.
        super().__init__(("reference", "cmsis-nn-dsp", "cmsis-nn-helium"))
        self._whole_ram = whole_ram
        self._options = [f"--accelerator-config={accelerator}", f"--optimise={optimise}"]

    def estimate(self, graph: Graph) -> Price:
        weights = sum(op.weights * op.bits / 8 + 16 * op.shape.channels + 300 for op in graph)
        return Price(weights, head_bytes(graph))

    def price(self, model: IntegerModel) -> Price:
        file, row = self._compile(model)
        ram = float(row["sram_memory_used"]) * 1024
        if self._whole_ram and row["feature_map_storage_area"] != "SRAM":
            ram += _arena_bytes(file)  # on the U65, the SRAM is only a cache in front of it
        return Price(len(file), ram, float(row["cycles_total"]))

    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        return {"model_vela.tflite": self._compile(model)[0]} | super().files(model, card)

    def _compile(self, model: IntegerModel) -> tuple[bytes, dict[str, str]]:
        # Vela cannot read packed 4-bit weights, and compresses the same values in bytes as well.
        unpacked = replace(model, graph=tuple(op._replace(bits=8) for op in model.graph))
        with tempfile.TemporaryDirectory() as name:
            (folder := Path(name)).joinpath("model.tflite").write_bytes(serialize(unpacked))
            command = [sys.executable, "-m", "ethosu.vela", "model.tflite", "--output-dir=."]
            done = subprocess.run(
                command + self._options, cwd=folder, capture_output=True, text=True
            )
            if done.returncode:
                last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
                raise HwnasError(f"Vela could not compile a model: {last_line}")
            summary = next(folder.glob("model_summary*.csv")).read_text().splitlines()
            [row] = csv.DictReader(summary)
            return (folder / "model_vela.tflite").read_bytes(), row


def _arena_bytes(compiled: bytes) -> int:
    """The size of the tensor `scratch`. Vela's summary lumps it together with the weights."""
    graph = tflite.Model.GetRootAs(compiled).Subgraphs(0)
    tensors = map(graph.Tensors, range(graph.TensorsLength()))
    return max(int(t.ShapeAsNumpy().prod()) for t in tensors if t.Name().endswith(b"scratch"))

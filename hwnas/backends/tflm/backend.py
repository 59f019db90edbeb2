"""A `.tflite` file, and the same bytes as C, for the TFLite Micro interpreter."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture.graph import Graph
from hwnas.backends.base import Backend, Price, Verification
from hwnas.backends.integer_model import IntegerModel
from hwnas.backends.tflm import c_source, micro
from hwnas.backends.tflm.arena import arena_bytes, kernel_scratch_bytes
from hwnas.backends.tflm.file import OPERATORS, estimated_bytes, kinds_used, serialize


class Tflm(Backend):
    """`scratch_bytes` is the reserve for optimized kernels. None is what CMSIS-NN would need."""

    runtime = "TFLite Micro"

    def __init__(self, scratch_bytes: int | None = None) -> None:
        self._scratch_bytes = scratch_bytes

    def estimate(self, graph: Graph) -> Price:
        return Price(estimated_bytes(graph), arena_bytes(graph))

    def price(self, model: IntegerModel) -> Price:
        return Price(len(serialize(model)), arena_bytes(model.graph))

    def describe(self, model: IntegerModel) -> dict[str, Any]:
        graph, reserve = model.graph, self._scratch_bytes
        scratch = kernel_scratch_bytes(graph) if reserve is None else reserve
        return {
            "operators": [OPERATORS[kind].name for kind in kinds_used(graph)],
            "arena_bytes": arena_bytes(graph),
            "device_arena_bytes": arena_bytes(graph) + scratch,
            "flash_bytes": len(serialize(model)),
        }

    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        file = serialize(model)
        return {
            "model.tflite": file,
            "model.cc": c_source.source(card["classes"], file).encode(),
            "model.h": c_source.header(card).encode(),
        }

    def verify(
        self, model: IntegerModel, batches: Iterable[NDArray[np.int8]]
    ) -> Verification | None:
        """In exactly the predicted arena."""
        if not micro.is_installed():
            return None
        interpreter = micro.Interpreter(serialize(model), arena_bytes(model.graph))
        return Verification(np.concatenate([*map(interpreter, batches)]), interpreter.used_bytes)

"""A `.tflite` file, and the same bytes as C, for the TFLite Micro interpreter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture.graph import Graph
from hwnas.backends.base import Backend, Price, Verification
from hwnas.backends.integer_model import IntegerModel
from hwnas.backends.tflm import c_source, micro
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.file import OPERATORS, estimated_bytes, kinds_used, serialize
from hwnas.backends.tflm.kernels import Kernels, extra_code_bytes

SAMPLE_MACS, SMALLEST_SAMPLE = 3_000_000_000, 100


def sample_size(macs: int) -> int:
    """The most examples to verify in the slow interpreter, where the board does not use it."""
    return max(SMALLEST_SAMPLE, SAMPLE_MACS // macs)


class Tflm(Backend):
    """Prices are those with the first of `kernels`. The arena to allocate holds the model with any
    of them, and leaves `spare_bytes` beyond the first's."""

    runtime = "tflm"

    def __init__(
        self,
        kernels: Sequence[Kernels] = ("reference", "cmsis-nn", "cmsis-nn-dsp"),
        spare_bytes: int = 0,
    ) -> None:
        self._kernels, self._spare_bytes = kernels, spare_bytes

    def estimate(self, graph: Graph) -> Price:
        return self._price(graph, estimated_bytes(graph))

    def price(self, model: IntegerModel) -> Price:
        return self._price(model.graph, len(serialize(model)))

    def _price(self, graph: Graph, file_bytes: int) -> Price:
        own = self._kernels[0]
        return Price(file_bytes + extra_code_bytes(graph, own), arena_bytes(graph, own))

    def device_arena_bytes(self, graph: Graph) -> int:
        own, *others = (arena_bytes(graph, kernels) for kernels in self._kernels)
        return max([own + self._spare_bytes, *others])

    def describe(self, model: IntegerModel) -> dict[str, Any]:
        """The model's needs under TFLite Micro.

        Card:
            operators: The TFLite operators that the model uses.
            arena_bytes: TFLite Micro's predicted arena with the reference kernels.
            device_arena_bytes, kernels: The arena to allocate for TFLite Micro on the device, and
                the kernel sets that it suits.
            flash_bytes: The size of the `.tflite` file.
        """
        graph = model.graph
        return {
            "operators": [OPERATORS[kind].name for kind in kinds_used(graph)],
            "kernels": list(self._kernels),
            "arena_bytes": arena_bytes(graph),
            "device_arena_bytes": self.device_arena_bytes(graph),
            "flash_bytes": len(serialize(model)),
        }

    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        file = serialize(model)
        texts = c_source.sources(card, model.graph, file, card.get("name"))
        return {"model.tflite": file} | {path: text.encode() for path, text in texts.items()}

    def verify(
        self,
        files: Mapping[str, bytes],
        card: Mapping[str, Any],
        inputs: NDArray[np.int8],
        expected: NDArray[np.int64],
        samples: NDArray[Any] | None = None,
    ) -> Verification:
        """Runs the reference kernels, in exactly the arena that is predicted for them.

        Card:
            agreement: The share of test examples on which TFLite Micro matched the integer model,
                or null if it is not installed. If the runtime is `c`, it runs only a sample.
            arena_used_bytes: The arena that TFLite Micro reported using, or null.
        """
        if not micro.is_installed():
            return Verification(None, {"agreement": None, "arena_used_bytes": None})
        if card["runtime"] != self.runtime:
            every = 1 + len(inputs) // (sample_size(card["macs_count"]) + 1)
            inputs, expected = inputs[::every], expected[::every]
        interpreter = micro.Interpreter(files["model.tflite"], card["arena_bytes"])
        logits = interpreter(inputs)
        micro.require_equal(logits, expected, "test examples")
        return Verification(logits, {"agreement": 1.0, "arena_used_bytes": interpreter.used_bytes})

"""A trained model's integer form. It loads and runs with NumPy alone, so it starts fast."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwnas.architecture import Architecture, FrontEnd, Shape
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import Affine, IntegerModel, Weights
from hwnas.backends.overlaps import run_overlapping
from hwnas.backends.program import Program, program_of
from hwnas.backends.reference import run_from, run_program
from hwnas.networks.archive import opened
from hwnas.runs import upgrades
from hwnas.support.cores import cores, in_threads, threads_within

MODEL, FORMAT_VERSION = "model.npz", 4
BATCH_ELEMENTS = 400_000  # input values; with fewer, the small late layers are mostly overhead
ALONG_ELEMENTS = 4 * BATCH_ELEMENTS  # a stream's windows share most of theirs
THREADS_FROM = 4  # batches. Fewer do not repay counting the cores
MOST_THREADS = 2  # a second gains only a third, since they share Python's lock between calls


class Resizable(Protocol):
    """What a model needs of a data set's examples."""

    def resized(self, shape: Shape) -> "Resizable": ...

    def chunks(self) -> Iterable[NDArray[Any]]: ...


class QuantizedModel:
    """Takes examples in the data's own units, such as pixels from 0 to 255. Its network was trained
    on `(example - offset) / scale`, of examples that were clipped to `bounds`."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        """Reads `state`, the content of a model's file in any release's format."""
        self.architecture: Architecture = upgrades.architecture(state["architecture"])
        self.integers = IntegerModel(
            lower(self.architecture),
            [Affine(*pair) for pair in state["tensors"]],
            {index: Weights(*arrays) for index, arrays in state["weights"].items()},
            self.architecture.front_end,
        )
        self.classes: tuple[str, ...] = tuple(state["classes"])
        self.offset: float = state["offset"]
        self.scale: float = state["scale"]
        self.bounds: tuple[float, float] | None = tuple(state.get("bounds") or ()) or None

    @classmethod
    def load(cls, path: Path) -> "QuantizedModel":
        with model_file(path) as state:
            return cls(state)

    @property
    def input(self) -> Affine:
        """How values in the data's own units become the input tensor. It includes the offset."""
        own = self.integers.tensors[0]
        return Affine(own.scale, own.zero_point - round(self.offset / own.scale))

    @property
    def output(self) -> Affine:
        return self.integers.tensors[-1]

    @property
    def input_shape(self) -> Shape:
        return self.architecture.task.input_shape

    @property
    def front_end(self) -> FrontEnd | None:
        return self.architecture.front_end

    @cached_property
    def program(self) -> Program:
        return program_of(self.integers)

    def inputs(self, images: ArrayLike) -> NDArray[np.int8]:
        """An NCHW batch as the device has it: quantized, and NHWC."""
        return self.input.quantized(np.asarray(images).transpose(0, 2, 3, 1))

    def run(self, images: NDArray[Any]) -> NDArray[np.int64]:
        """Runs the model on NHWC examples. Each gives a row of int8 outputs, in the device's
        order."""
        step = max(1, BATCH_ELEMENTS // self.input_shape.elements)
        batches = [self.input.quantized(images[i : i + step]) for i in range(0, len(images), step)]
        threads = integer_threads() if len(batches) >= THREADS_FROM else 1
        return np.concatenate(in_threads(partial(run_program, self.program), batches, threads))

    def run_along(self, batches: Iterable[NDArray[Any]], step: int) -> NDArray[np.int64]:
        """Likewise for batches of a stream's windows, which each begin `step` frames later."""
        count = max(1, ALONG_ELEMENTS // self.input_shape.elements)
        parts = (one[i : i + count] for one in batches for i in range(0, len(one), count))
        return np.concatenate(
            [run_overlapping(self.program, self.input.quantized(part), step) for part in parts]
        )

    def features(self, images: NDArray[Any]) -> NDArray[np.float32]:
        """What the last layer reads of each NHWC example, as a mean over its places."""
        step, rows = max(1, BATCH_ELEMENTS // self.input_shape.elements), []
        for start in range(0, len(images), step):
            run_from(
                self.program, tensors := {0: self.input.quantized(images[start : start + step])}, 0
            )
            rows.append(tensors[self.program.layers[-1].inputs[0]].mean((1, 2), np.float32))
        return np.concatenate(rows)

    def raw_logits(self, split: Resizable) -> NDArray[np.int64]:
        """The int8 outputs for a split, which is first resized to the model's input."""
        return np.concatenate([*map(self.run, split.resized(self.input_shape).chunks())])

    def dequantized(self, raw_logits: NDArray[np.int64]) -> NDArray[np.float64]:
        """The real values of one row of int8 outputs, or of many. A grid's row becomes HWC."""
        values = (raw_logits - self.output.zero_point) * np.float64(self.output.scale)
        head = self.integers.graph[-1]
        return values if head.is_flat else values.reshape(*values.shape[:-1], *head.shape)

    def chances(self, raw_logits: NDArray[np.int64]) -> NDArray[np.float64]:
        """The softmax over the last axis."""
        logits = raw_logits * self.output.scale
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        return np.asarray(powers / powers.sum(-1, keepdims=True))


def integer_threads() -> int:
    """The threads among which an integer model divides many examples."""
    return threads_within(min(cores(), MOST_THREADS))


def model_file(path: Path) -> AbstractContextManager[dict[str, Any]]:
    return opened(path, FORMAT_VERSION, f"Remove {path.parent}, and run hwnas train again.")

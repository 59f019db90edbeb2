"""A back end is one way to run a model on a device: it prices, writes and verifies it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture.graph import Graph
from hwnas.backends.integer_model import IntegerModel


@dataclass(frozen=True)
class Price:
    flash_bytes: float
    ram_bytes: float
    cycles: float = 0.0  # where the back end knows them


@dataclass(frozen=True)
class Verification:
    logits: NDArray[np.int8] | None  # None where the runtime is not installed
    entries: Mapping[str, Any]  # for the card


Runtime = Literal["tflm", "c"]


class Backend(ABC):
    runtime: Runtime

    @abstractmethod
    def estimate(self, graph: Graph) -> Price:
        """A quick price, for screening candidates."""

    @abstractmethod
    def price(self, model: IntegerModel) -> Price: ...

    @abstractmethod
    def describe(self, model: IntegerModel) -> dict[str, Any]:
        """This back end's entries of the model's card."""

    @abstractmethod
    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        """The files to export, by path. The others do not build without the last. The card's
        `name`, if any, begins their symbols."""

    @abstractmethod
    def verify(
        self,
        files: Mapping[str, bytes],
        card: Mapping[str, Any],
        inputs: NDArray[np.int8],
        expected: NDArray[np.int64],
        samples: NDArray[Any] | None = None,
    ) -> Verification:
        """Runs its own files on quantized NHWC inputs in the real runtime, and raises an error
        unless they give the integer model's logits. `samples` are what a front end made those
        inputs from."""

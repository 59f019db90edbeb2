"""A back end is one way to run a model on a device: it prices, writes and verifies it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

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
    logits: NDArray[np.int8]
    arena_used_bytes: int


class Backend(ABC):
    runtime: str
    """What `verify` runs the model in."""

    @abstractmethod
    def estimate(self, graph: Graph) -> Price:
        """Quickly, for screening candidates."""

    @abstractmethod
    def price(self, model: IntegerModel) -> Price: ...

    @abstractmethod
    def describe(self, model: IntegerModel) -> dict[str, Any]:
        """Its entries of the model's card."""

    @abstractmethod
    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        """By name. The last is one without which the others do not build."""

    @abstractmethod
    def verify(
        self, model: IntegerModel, batches: Iterable[NDArray[np.int8]]
    ) -> Verification | None:
        """Runs quantized NHWC inputs through the real runtime. None where it is not installed."""

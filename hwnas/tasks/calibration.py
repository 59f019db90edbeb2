"""The risk that a user accepts, and the held-out evidence from which a task makes its promise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.backends.integer_model import IntegerModel
from hwnas.data.dataset import Examples
from hwnas.support.errors import require
from hwnas.targets.streams import StreamTime

Promise = Mapping[str, Any]
"""A task's calibrated values as plain data, with a sentence about them under `promise`. It is the
card's `sure`, so the task's C can read it."""


@dataclass(frozen=True)
class Sure:
    """The threshold below which the model answers "not sure".

    Args:
        error: The share of the sure answers that may be wrong. Where the examples cannot show so
            little, the card states what they can.
        confidence: The chance, over the draw of the calibration examples, that the stated share
            holds.
        false_alarms: An hour, of a stream of sounds or sensors with a quiet class. Null is 1.
    """

    error: float = 0.1
    confidence: float = 0.9
    false_alarms: float | None = None

    def __post_init__(self) -> None:
        require(0 <= (self.false_alarms or 0) < 1e6, "sure.false_alarms must be 0 or more.")
        require(0 < self.error < 1, f"sure.error must lie in (0, 1), not {self.error}.")
        require(
            0 < self.confidence < 1, f"sure.confidence must lie in (0, 1), not {self.confidence}."
        )


class Model(Protocol):
    """A trained integer model, as a task sees it."""

    @property
    def integers(self) -> IntegerModel: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def input_shape(self) -> Shape: ...

    def raw_logits(self, split: Examples) -> NDArray[np.int64]: ...

    def chances(self, raw_logits: NDArray[np.int64]) -> NDArray[np.float64]: ...


class Calibration(Protocol):
    """A trained model with its validation examples. The data is read when it is first used."""

    @property
    def model(self) -> Model: ...

    @property
    def examples(self) -> Examples:
        """The validation examples, as the device would prepare them."""

    @property
    def choices(self) -> int:
        """How many models these examples have chosen among, which therefore share the risk."""

    @property
    def is_held_out(self) -> bool:
        """Whether they have chosen nothing else, so that a bound from them is a guarantee."""

    @property
    def has_known_sources(self) -> bool:
        """Whether they come from people or machines that training had too."""

    @property
    def stream_time(self) -> StreamTime | None:
        """How often a stream can decide on the target. None where that is no device."""

"""The risk that a user accepts, and the held-out evidence that a task is given about a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.targets.streams import StreamTime

Promise = Mapping[str, Any]
"""A task's calibrated values as plain data, with a sentence about them under `promise`. It is the
card's `sure`, so the task's C can read it."""
OF_OTHER_DATA = "Those examples are of other data than the training's, from hwnas evaluate."

USUAL_FALSE_ALARMS = 1.0
STREAM_KEYS = "false_alarms", "misses"  # those of `Sure` that act on events


@dataclass(frozen=True)
class Sure:
    """The error rate that a model's answers are calibrated for. For a classifier, it sets when the
    model says "not sure".

    Args:
        error: The tolerated share of wrong sure answers, missed objects, values outside their
            interval, or false alarms, by task. If the examples cannot support so low a rate, the
            card states the rate that they can.
        confidence: The probability, over the draw of the calibration examples, that the stated rate
            holds.
        false_alarms: The tolerated false alarms per hour, for a stream of sounds or sensors that
            has a background class. Null is 1.
        misses: The share of a stream's real events that a classifier may miss. Alone, it gives the
            fewest false alarms that this allows. With `false_alarms`, it limits the margin.
    """

    error: float = 0.1
    confidence: float = 0.9
    false_alarms: float | None = None
    misses: float | None = None

    def __post_init__(self) -> None:
        require(0 <= (self.false_alarms or 0) < 1e6, "sure.false_alarms must be 0 or more.")
        require(0 <= (self.misses or 0) < 1, f"sure.misses must lie in [0, 1), not {self.misses}.")
        require(0 < self.error < 1, f"sure.error must lie in (0, 1), not {self.error}.")
        require(
            0 < self.confidence < 1, f"sure.confidence must lie in (0, 1), not {self.confidence}."
        )


class Calibration(Protocol):
    """A trained model with its validation examples. The data is read when it is first used."""

    @property
    def model(self) -> QuantizedModel: ...

    @property
    def examples(self) -> Examples:
        """The validation examples, as the device would prepare them."""

    def trained_on(self, most: int) -> Examples:
        """About so many of the training examples at most, prepared likewise."""

    @property
    def choices(self) -> int:
        """How many models these examples have chosen among, which therefore share the risk."""

    @property
    def is_held_out(self) -> bool:
        """Whether the examples chose nothing else, so that a bound from them is a guarantee."""

    @property
    def has_known_sources(self) -> bool:
        """Whether the examples come from people or machines that training had too."""

    @property
    def is_retargeted(self) -> bool:
        """Whether the target differs from the one that the model was trained for."""

    @property
    def stream_time(self) -> "StreamTime | None":
        """How often a stream can decide on the target. None where that is no device."""


@dataclass(frozen=True, kw_only=True)
class TestRun:
    """An integer model's pass over the test split.

    Attributes:
        dataset: What the model was trained and validated on.
        examples: The test examples as they were read.
        inputs: Those as the device would prepare them.
        outputs: The model's int8 outputs for them.
        names: Gives what the user calls some examples of a split.
        is_own: False for the other data of `evaluate`. The splits of `dataset` are then empty, and
            a task imitates no faults, since that takes many more passes.
    """

    model: QuantizedModel
    dataset: Dataset
    examples: Examples
    inputs: Examples
    outputs: NDArray[np.int64]
    names: Callable[[str, Examples], Sequence[str]]
    is_own: bool = True

"""When a model's answer counts as sure."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal.selective import certified_threshold, least_examples
from hwnas.data.dataset import Examples
from hwnas.data.kinds import InputKind
from hwnas.runs.assessment import NEVER, Events, Threshold
from hwnas.support.errors import require
from hwnas.support.seeding import generator
from hwnas.training.alarms import calibrated_events
from hwnas.training.trained import TrainedModel

LEAST_ODDS = 3.0  # or a model that is seldom wrong would be sure of blank frames too
USUAL_FALSE_ALARMS = 1.0
FORMS = 2  # of each finalist: as it was rounded, and fine-tuned


@dataclass(frozen=True)
class Sure:
    """The threshold below which the model answers "not sure".

    Args:
        error: At most this share of the sure answers may be wrong.
        confidence: The chance, over the draw of the calibration examples, that this holds.
        false_alarms: An hour, of a stream of sounds or sensors. Null is 1.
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

    def require_fit(self, kind: InputKind) -> None:
        require(
            self.false_alarms is None or kind.front_ends,
            "sure.false_alarms is for a stream of sounds or sensors, and this data is neither.",
        )

    def events(self, model: TrainedModel, examples: Examples, latency_ms: float) -> Events | None:
        self.require_fit(examples.kind)
        floor = _margin_of(LEAST_ODDS, model.integers.tensors[-1].scale)
        wanted = USUAL_FALSE_ALARMS if self.false_alarms is None else self.false_alarms
        return calibrated_events(model, examples, floor, wanted, latency_ms)

    def threshold(
        self, model: TrainedModel, examples: Examples, finalists: int, held_out: bool
    ) -> Threshold:
        """`examples` have also chosen among the `finalists`, so those share the risk. They are
        `held_out` if the search never saw them."""
        examples, step = _independent(examples), model.integers.tensors[-1].scale
        risk = (1 - self.confidence) / (FORMS * finalists)
        needed, floor = least_examples(self.error, risk), _margin_of(LEAST_ODDS, step)
        settings = self.error, self.confidence
        if len(examples) < needed:
            margin = max(floor, _margin_of((1 - self.error) / self.error, step))
            return Threshold(margin, *settings, "too_few", len(examples), needed)
        logits = model.raw_logits(examples)
        wrong = logits.argmax(1) != examples.labels
        margin = certified_threshold(margins(logits), wrong, floor, self.error, risk) or NEVER
        return Threshold(
            margin, *settings, "held_out" if held_out else "validation", len(examples), needed
        )


def margins(logits: NDArray[np.int64]) -> NDArray[np.int64]:
    """By how much the largest of each row leads the next."""
    return np.asarray(np.diff(np.sort(logits)[:, -2:])[:, 0])


def _margin_of(odds: float, step: float) -> int:
    return min(NEVER, math.ceil(math.log(odds) / step))


def _independent(examples: Examples) -> Examples:
    """One of each group that training has not seen. A speaker's first is nearly always of the
    first class, so where groups span classes, each gives one at random."""
    groups, chosen = examples.group_numbers, np.zeros(len(examples), bool)
    spans_classes = np.unique([groups, examples.labels], axis=1).shape[1] > examples.group_count
    order = (
        generator(0, "sure").permutation(len(groups)) if spans_classes else np.arange(len(groups))
    )
    chosen[order[np.unique(groups[order], return_index=True)[1]]] = True
    return examples.subset(chosen if examples.leaked is None else chosen & ~examples.leaked)

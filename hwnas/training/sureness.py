"""When a model's answer counts as sure."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal.selective import (
    bounded_threshold,
    highest_reached,
    least_examples,
    observed_threshold,
    reachable,
)
from hwnas.data.dataset import Examples
from hwnas.data.kinds import InputKind
from hwnas.data.signals.kind import Signals
from hwnas.runs.threshold import NEVER, Events, Threshold
from hwnas.support.errors import require
from hwnas.support.seeding import generator
from hwnas.targets.streams import StreamTime
from hwnas.training.alarms import calibrated_events
from hwnas.training.trained import TrainedModel

LEAST_ODDS = 3.0  # or a model that is seldom wrong would be sure of blank frames too
USUAL_FALSE_ALARMS = 1.0
FORMS = 2  # of each finalist: as it was rounded, and fine-tuned
FEWEST_INDEPENDENT = 15  # examples. A bound from fewer says too little to choose a margin by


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

    def require_fit(self, kind: InputKind) -> None:
        if self.false_alarms is None:
            return
        require(
            kind.front_ends,
            "sure.false_alarms is for a stream of sounds or sensors, and this data is neither.",
        )
        require(
            isinstance(kind, Signals) and len(kind.quiet),
            "sure.false_alarms counts alarms on a quiet class, such as background or idle, and "
            "this data has none. Add such a class, or give --sure.false_alarms=null.",
        )

    def events(
        self, model: TrainedModel, examples: Examples, time: StreamTime | None
    ) -> Events | None:
        """None for a model with no stream. `time` is None where the target is no device."""
        wanted = USUAL_FALSE_ALARMS if self.false_alarms is None else self.false_alarms
        return calibrated_events(model, examples, margin_at(LEAST_ODDS, model), wanted, time)

    def threshold(
        self, model: TrainedModel, examples: Examples, finalists: int, held_out: bool
    ) -> Threshold:
        """`examples` have also chosen among the `finalists`, so those share the risk. They are
        `held_out` if nothing else was chosen by them."""
        risk = (1 - self.confidence) / (FORMS * finalists)
        needed, floor = least_examples(self.error, risk), margin_at(LEAST_ODDS, model)
        is_clean = np.ones(len(examples), bool) if examples.leaked is None else ~examples.leaked
        counts = _one_of_each_group(examples) & is_clean
        logits, count = model.raw_logits(examples), int(counts.sum())
        leads, wrong = margins(logits), logits.argmax(1) != examples.labels
        if count < min(needed, FEWEST_INDEPENDENT):
            used = is_clean if count else ~is_clean
            margin = self._without_bound(model, leads[used], wrong[used])
            return Threshold(
                margin, 1.0, self.confidence, "too_few", count, needed, wanted_error=self.error
            )
        margin, bound = bounded_threshold(leads[counts], wrong[counts], floor, self.error, risk)
        stated = self.error if bound <= self.error else _rounded_up(bound)
        return Threshold(
            margin, stated, self.confidence, "held_out" if held_out else "validation", count,
            needed, wanted_error=self.error,
        )  # fmt: skip

    def _without_bound(
        self, model: TrainedModel, leads: NDArray[np.int64], wrong: NDArray[np.bool_]
    ) -> int:
        """A few people may be easier than the next, so the model's own odds must fit the error as
        well, as far as that leaves its usual answers sure."""
        by_odds = margin_at((1 - self.error) / self.error, model)
        least = max(
            reachable(margin_at(LEAST_ODDS, model), leads),
            min(by_odds, highest_reached(leads, 0.5) // 2),
        )
        return observed_threshold(leads, wrong, least, self.error)


def margins(logits: NDArray[np.int64]) -> NDArray[np.int64]:
    """By how much the largest of each row leads the next."""
    return np.asarray(np.diff(np.sort(logits)[:, -2:])[:, 0])


def margin_at(odds: float, model: TrainedModel) -> int:
    """The margin from which the model gives its answer these odds against the next class."""
    return min(NEVER, math.ceil(math.log(odds) / model.integers.tensors[-1].scale))


def _rounded_up(share: float) -> float:
    """To two significant digits."""
    scale = 10 ** (1 - math.floor(math.log10(share)))
    return float(math.ceil(share * scale) / scale)


def _one_of_each_group(examples: Examples) -> NDArray[np.bool_]:
    """Each is drawn at random, since a speaker's first is nearly always of the first class."""
    groups, chosen = examples.group_numbers, np.zeros(len(examples), bool)
    order = generator(0, "sure").permutation(len(groups))
    chosen[order[np.unique(groups[order], return_index=True)[1]]] = True
    return chosen

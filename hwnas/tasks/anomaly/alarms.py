"""A stream's alarms: the twin of their C, and their threshold, from held-out normal recordings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hwnas.backends.front_end import usual_step
from hwnas.data.dataset import Examples
from hwnas.data.signals.kind import Signals, Spans, spans_of
from hwnas.data.signals.listening import decided_windows
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.threshold import Events
from hwnas.support.seeding import generator
from hwnas.support.wording import counted, duration, two_digits
from hwnas.tasks.anomaly.baseline import Baseline, Integers
from hwnas.tasks.anomaly.threshold import unleaked
from hwnas.tasks.calibration import USUAL_FALSE_ALARMS, Calibration, Sure

PATIENCE_SHARE, HOLD_SHARE = 0.6, 1.0  # of a window
MOST_HOURS, MOST_WINDOWS = 24, 100  # that are played in all, and at once
FEWEST_STRETCHES = 30  # so that each mode is heard
TAIL_SHARE = 0.1


@dataclass(frozen=True)
class Alarms(Events):
    """An alarm begins once `patience` decisions in a row score above the `margin`, and ends once
    `hold` in a row do not.

    Attributes:
        bound: The most false alarms an hour that the recordings leave likely at the `confidence`.
        guaranteed: Whether those recordings neither trained nor chose the model.
    """

    bound: float = 0.0
    confidence: float = 0.9
    guaranteed: bool = False

    def alarm_text(self) -> str:
        found = f"{counted(self.alarms, 'false alarm')} in {duration(3600 * self.hours)} of"
        rate = f"at most {two_digits(self.bound)} an hour where conditions and machines are alike"
        text = f"No guarantee: {found} normal recordings that were not held out suggest {rate}."
        if self.guaranteed:
            confidence = f"{100 * self.confidence:g}% confidence"
            text = f"{found} held-out normal recordings: with {confidence}, {rate}."
        if self.bound <= self.per_hour:
            return text
        hours = self.hours * self.bound / max(self.per_hour, 1 / MOST_HOURS)
        return (
            f"{text} The alarm's threshold was raised to aim at {self.per_hour:g} an hour, but "
            f"showing that takes {'about' if self.per_hour else 'over'} {two_digits(hours)} hours."
        )


class Alarm(NamedTuple):
    """The decision that raised it, and the highest score that it sustained."""

    raised: int
    score: int


def sustained(scores: Integers, patience: int) -> Integers:
    """The least of each `patience` scores in a row, or of all if there are fewer."""
    return np.asarray(sliding_window_view(scores, min(patience, len(scores))).min(1))


def alarms_in(scores: Integers, rules: Events) -> list[Alarm]:
    """A recording with fewer decisions than the patience raises one if they are all too high."""
    held = sustained(scores, rules.patience)
    starts, high = np.flatnonzero(held > rules.margin), np.flatnonzero(scores > rules.margin)
    # An alarm lasts while its high scores are no more than `hold` apart.
    runs = np.cumsum(np.diff(high, prepend=-rules.hold - 1) > rules.hold)
    firsts = np.unique(runs[np.searchsorted(high, starts)], return_index=True)[1]
    late = len(scores) - len(held)
    parts = np.split(starts, firsts)[1:]
    return [Alarm(int(own[0]) + late, int(held[own].max())) for own in parts]


def played(
    examples: Examples, model: QuantizedModel, baseline: Baseline, step: int
) -> Iterator[Integers]:
    """A stream's scores along each unbroken stretch of these windows, in a random order."""
    kind = cast(Signals, examples.kind)
    stretches = [*_unbroken(spans_of(examples), kind.length)]
    for number in generator(0, "stretches").permutation(len(stretches)):
        [samples] = kind.windows(stretches[number][:1], len(stretches[number]) * kind.length)
        windows = decided_windows(kind, samples, model.input_shape, step)
        yield baseline.scores(model.raw_logits(windows))


def calibrated_alarms(
    calibration: Calibration, normal: Examples, baseline: Baseline, floor: int, sure: Sure
) -> Alarms | None:
    """The lowest threshold from `floor` up whose Poisson bound on the rate is within the wanted
    one, as is that of each higher threshold. Where even no alarm cannot show that rate, an
    exponential tail of the scores extends it. None for a model with no stream."""
    from scipy.special import gammaincinv

    if not normal.kind.is_stream:
        return None
    model, time = calibration.model, calibration.stream_time
    front_end = cast(Signals, normal.kind).front_end_for(model.input_shape)
    step = time.step if time else usual_step(front_end)
    in_window = front_end.frames / step
    patience, hold = (max(1, round(share * in_window)) for share in (PATIENCE_SHARE, HOLD_SHARE))
    wanted = USUAL_FALSE_ALARMS if sure.false_alarms is None else sure.false_alarms
    level, aim = 1 - (1 - sure.confidence) / calibration.choices, max(wanted, 1 / MOST_HOURS)
    clean, is_clean = unleaked(normal)
    heard, hours, enough = [], 0.0, min(MOST_HOURS, gammaincinv(2, level) / aim)
    for scores in played(normal.subset(clean), model, baseline, step):
        heard.append(scores)
        # No alarm can begin in a stretch's first window and patience, so those do not count.
        hours += len(sustained(scores, patience)) * step * front_end.hop / front_end.rate / 3600
        if hours >= enough and len(heard) >= FEWEST_STRETCHES:
            break
    rules = Alarms(
        floor, step, patience, hold, [], wanted, hours, pace=time.pace if time else None,
        confidence=sure.confidence, guaranteed=is_clean and calibration.is_held_out,
    )  # fmt: skip

    def bound(count: int) -> float:
        return float(gammaincinv(count + 1, level) / hours)

    def count_at(margin: int) -> int:
        return sum(len(alarms_in(scores, replace(rules, margin=margin))) for scores in heard)

    held = np.sort(np.concatenate([sustained(scores, patience) for scores in heard]))[::-1]
    margin = max(floor, int(held[0]) + _extension(held, 1 / (aim * hours)))
    for lower in np.unique(np.maximum(held, floor))[::-1].tolist():
        if bound(count_at(lower)) > wanted:
            break
        margin = lower
    count = count_at(margin)
    return replace(rules, margin=margin, alarms=count, bound=bound(count))


def _extension(descending: Integers, times: float) -> int:
    """How much higher the highest score is likely to be in so many times the recordings."""
    tail = descending[: 1 + math.ceil(TAIL_SHARE * len(descending))]
    return math.ceil(float(np.mean(tail - tail[-1])) * math.log(max(times, 1)))


def _unbroken(spans: Spans, length: int) -> Iterator[Spans]:
    """The windows that follow each other in one recording. A seam would look like a fault."""
    spans = spans[np.argsort(spans[:, 0])]
    breaks = (np.diff(spans[:, 0]) != length) | (np.diff(spans[:, 1]) != 0)
    stretches: Sequence[Spans] = np.split(spans, 1 + np.flatnonzero(breaks))
    for stretch in stretches:
        yield from np.array_split(stretch, math.ceil(len(stretch) / MOST_WINDOWS))

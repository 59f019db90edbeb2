"""When an answer is sure and when a stream reports an event, with what is known of both."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from inspect import signature
from typing import Any, Literal, TypeVar

from hwnas.runs.scores import share_text
from hwnas.support.wording import counted, duration, two_digits

R = TypeVar("R")
Basis = Literal["held_out", "validation", "too_few"]
NEVER = 256
"""No two int8 logits lie this far apart."""
ALARMS_TO_SHOW = 3.7  # with no alarm in a time, the interval ends at so many in that time
_TO_CALIBRATE = "give it to hwnas evaluate --calibrate"


@dataclass(frozen=True)
class Pace:
    """How a stream uses the device's core, by the target's costs.

    Attributes:
        period_ms: The time from one decision to the next.
        core_percent: The share of the core that the stream takes at that period.
        front_end_percent: The part of that which the front end takes. 0 where it is not priced.
        allowed_percent: The share that the stream may take.
        is_slow: Whether it decides so seldom that a short event can pass unseen.
        time_range: The least and the most that the device should take, as multiples of that share.
    """

    period_ms: float
    core_percent: float
    front_end_percent: float
    allowed_percent: float
    is_slow: bool
    time_range: Sequence[float] | None = None

    def __str__(self) -> str:
        front_end = "with" if self.front_end_percent else "without"
        percent, span = max(1, self.core_percent), self.time_range
        ends = f" ({percent * span[0]:.0f} to {percent * span[1]:.0f}%)" if span else ""
        sentences = [
            f"The stream decides every {self.period_ms:,.0f} ms, and takes roughly "
            f"{percent:.0f}% of the core{ends}, {front_end} its front end."
        ]
        if self.core_percent > 100:
            sentences.append("It cannot keep up on this board.")
        elif self.core_percent > self.allowed_percent:
            sentences.append(f"That is more than the {self.allowed_percent:g}% that it may take.")
        elif self.is_slow:
            sentences.append("It was slowed to keep up, so much that it can miss short events.")
        return " ".join(sentences)


@dataclass(frozen=True)
class Point:
    """At one `margin`, the share of real events that a stream `misses`, and its false alarms
    `per_hour`, whose 95% interval goes from `low` to `high`."""

    margin: int
    misses: float
    per_hour: float
    low: float
    high: float


@dataclass(frozen=True)
class Events:
    """How a stream turns its decisions into events.

    Attributes:
        margin: The lead over the next class that an event's smoothed logit must have.
        step: The frames from one decision to the next.
        patience: The number of decisions for which an event waits for a higher lead.
        hold: The number of decisions that are ignored after an event.
        quiet: The classes that are not events.
        per_hour: The rate of false alarms that was asked for.
        alarms: The false alarms in the `hours` of background, with the 95% `interval` of their
            rate.
        played: The real events that were played through the stream, of which `reached` reach the
            margin. Releases up to 0.5.0 played none.
        pace: How the stream uses the core. Null if the target is not a device.
        peaks: The highest margin of each played event, or -1. A recalibration on background alone
            keeps the margin within their reach.
        is_new: Whether `evaluate` calibrated it, on other data.
        wanted_misses: The `sure.misses` that was asked for.
        draws: How many independent events the played ones are worth.
        miss_interval: The 95% interval of the share of real events that are missed.
        curve: The misses and the false alarms at this margin and at others, from the lowest up.
        caveats: Sentences that say why the background may flatter the rate.
        is_made_up: Whether the data had no quiet class but a made-up one, which is not played.
    """

    margin: int
    step: int
    patience: int
    hold: int
    quiet: Sequence[int]
    per_hour: float
    hours: float = 0.0
    alarms: int = 0
    interval: Sequence[float] | None = None
    played: int = 0
    reached: int = 0
    pace: Pace | None = None
    peaks: Sequence[int] = ()
    is_new: bool = False
    wanted_misses: float | None = None
    draws: float = 0.0
    miss_interval: Sequence[float] | None = None
    curve: Sequence[Point] = ()
    caveats: Sequence[str] = ()
    is_made_up: bool = False

    @classmethod
    def of(cls, promise: Mapping[str, Any]) -> "Events | None":
        """Reads the events of a card's `sure`. None for a model with no stream."""
        if not (events := promise.get("events")):
            return None
        pace, curve = events.get("pace"), [Point(**one) for one in events.get("curve", ())]
        return _record(cls, events, pace=pace and Pace(**pace), curve=curve)

    @property
    def lacks_background(self) -> bool:
        """Whether the wanted rate is less than one alarm in all of the background."""
        return self.per_hour * self.hours < 1

    def miss_text(self) -> str:
        if not self.played:
            return ""
        text = f"{self.reached:,} of {counted(self.played, 'held-out event')} reach the margin"
        missed = 1 - self.reached / self.played
        if self.miss_interval:
            text += f", so the stream misses {share_text(missed, self.miss_interval)}"
        if self.wanted_misses is not None and missed > self.wanted_misses + 1e-9:
            text += f". No margin misses as few as the wanted {_percent(self.wanted_misses)}"
        return f"{text}."

    def alarm_text(self) -> str:
        return " ".join(filter(None, [self.miss_text(), *self._rate_sentences()]))

    def _rate_sentences(self) -> list[str]:
        if self.is_made_up:
            return [
                "The rate of false alarms is unknown, and it may be high on real talk: "
                "the model has only learned to ignore made-up sounds. Record talk and noise into a "
                f"folder called background. Build again with it, or {_TO_CALIBRATE}."
            ]
        if self.interval is None:
            return [
                "False alarms are not calibrated. That takes held-out recordings of a class such "
                "as background or idle."
            ]
        (low, high), data = map(two_digits, self.interval), "new" if self.is_new else "validation"
        sentences = [
            f"{counted(self.alarms, 'false alarm')} in {duration(3600 * self.hours)} of {data} "
            f"background: {low} to {high} an hour (95% interval), where the background is the "
            "same.",
            *self.caveats,
        ]
        if self.wanted_misses is not None and not self.per_hour:
            return sentences
        if self.alarms > self.per_hour * self.hours:
            most = "most" if self.wanted_misses is None else f"over {_percent(self.wanted_misses)}"
            sentences.append(
                f"The wanted {self.per_hour:g} an hour is not met, since a higher margin would "
                f"miss {most} of the real events."
            )
        elif self.lacks_background:
            hours = f"{two_digits(ALARMS_TO_SHOW / self.per_hour)} hours" if self.per_hour else ""
            sentences.append(
                f"That is too little background to show {self.per_hour:g} an hour. Record "
                f"{hours or 'hours more'}, and {_TO_CALIBRATE}."
            )
        return sentences

    def __str__(self) -> str:
        return f"{self.pace or ''} {self.alarm_text()}".strip()


@dataclass(frozen=True)
class Threshold:
    """An answer is sure where its int8 logit leads the next by `margin` or more.

    Attributes:
        margin: The lead that makes an answer sure. It is `MODEL_SURE_MARGIN` in the C headers.
        error: The bound on the share of wrong sure answers that the examples support. It is never
            below `wanted_error`, and is 1 where they support none.
        basis: `held_out` makes that bound a guarantee. `validation` makes it only an estimate,
            because the same examples also chose the model. `too_few` independent examples give no
            bound. The card's `guaranteed` is true for the first.
        examples: The number of independent calibration examples. A group counts once, and examples
            that leak do not count.
        needed: The fewest examples with which `wanted_error` and `confidence` can be met.
        events: The calibration of a stream, for a model of sounds or sensors.
        wanted_error: The `sure.error` that was asked for.
        known_sources: Whether the examples come from people or machines that are also in training.
        is_new: Whether `evaluate` calibrated it, on other data.
        absent: The number of classes that this other data lacks.
        confidence: The `sure.confidence` that was asked for.
    """

    margin: int
    error: float
    confidence: float
    basis: Basis
    examples: int
    needed: int
    events: Events | None = None
    wanted_error: float = 0.1
    known_sources: bool = False
    is_new: bool = False
    absent: int = 0

    @classmethod
    def from_data(cls, promise: Mapping[str, Any]) -> "Threshold":
        return _record(cls, promise, events=Events.of(promise))

    @property
    def is_guaranteed(self) -> bool:
        return self.basis == "held_out" and self.margin < NEVER

    def for_card(self) -> dict[str, Any]:
        entries = asdict(self)
        entries |= {"guaranteed": self.is_guaranteed, "promise": str(self)}
        if events := entries.pop("events"):
            entries["events"] = events | {"promise": str(self.events)}
        return entries

    def __str__(self) -> str:
        if self.margin >= NEVER:
            return (
                "No guarantee: an earlier release found no margin for this model. hwnas export and "
                "hwnas predict choose one."
            )
        if self.events and self.events.is_made_up and not self.is_new:
            return "No guarantee, since the only class beside the word is made up."
        if self.basis == "too_few":
            return self._too_few_text()
        if self.is_guaranteed:
            text = (
                f"With {_percent(self.confidence)} confidence, at most {_percent(self.error)} of "
                f"the sure answers are wrong, by {self.examples:,} held-out examples"
            ) + (" of new data." if self.is_new else ".")
        else:
            text = (
                f"No guarantee, since the {self.examples:,} validation examples also helped to "
                f"choose the model. They suggest that under {_percent(self.error)} of the sure "
                "answers are wrong, which may flatter it."
            )
        if self.absent:
            text += f" That data lacks {self.absent:,} of the classes, and says nothing of them."
        if self.known_sources:
            text += " That is for people or machines that the model knows, and not for new ones."
        if self.error <= self.wanted_error:
            return text
        is_short = self.examples < self.needed
        lack = f"at least {self.needed:,} examples" if is_short else "more examples or fewer errors"
        return f"{text} Showing the wanted {_percent(self.wanted_error)} takes {lack}."

    def _too_few_text(self) -> str:
        found = f"there {'is' if self.examples == 1 else 'are'} only {self.examples:,}"
        data = "new" if self.is_new else "validation"
        if not self.examples:
            found = "all have a copy or their group in training"
        return (
            f"No guarantee: showing an error of {_percent(self.wanted_error)} at "
            f"{_percent(self.confidence)} confidence takes {self.needed:,} independent {data} "
            f"examples, and {found}. A group, such as a person, counts once. The margin only aims "
            "at that error."
        )


def _record(kind: type[R], stored: Mapping[str, Any], **parts: object) -> R:
    """Makes a record from a card's entries, without the sentences that the card adds."""
    own = {name: stored[name] for name in signature(kind).parameters if name in stored}
    return kind(**own | parts)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"

"""What `hwnas train` finds out about its winner, for the report, the export and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.wording import counted, duration

ASSESSMENT, FORMAT_VERSION = "assessment.json", 2
NEVER = 256
"""No two int8 logits lie this far apart."""


@dataclass(frozen=True)
class Events:
    """How a stream turns its decisions into events.

    Attributes:
        margin: By which an event's smoothed logit must lead the next.
        step: The frames from one decision to the next.
        patience: The decisions that an event waits for a higher lead,
        hold: and those that are passed over after it.
        quiet: The classes that are no event.
        per_hour: The false alarms that were asked for.
        alarms: Those in the `hours` of held-out background, with the 95% `interval` of their rate.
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

    def __str__(self) -> str:
        if self.interval is None:
            return (
                "False alarms are not calibrated. That takes held-out recordings of a class such "
                "as background or idle."
            )
        low, high = (f"{float(f'{rate:.2g}'):,g}" for rate in self.interval)
        text = (
            f"{counted(self.alarms, 'false alarm')} in {duration(3600 * self.hours)} of held-out "
            f"background: {low} to {high} an hour (95% interval)."
        )
        is_short = self.per_hour * self.hours < 1
        return text + f" Showing {self.per_hour:g} an hour takes more background." * is_short


@dataclass(frozen=True)
class Threshold:
    """An answer is sure where its int8 logit leads the next by `margin` or more.

    Attributes:
        basis: `held_out` examples give the guarantee. `validation` ones also chose the model, so
            they only estimate. `too_few` rests on the model's own odds.
        examples: How many there were, counting a group once.
        needed: The fewest with which `error` and `confidence` can be met.
        events: For a model of sounds or sensors.
    """

    margin: int
    error: float
    confidence: float
    basis: Literal["held_out", "validation", "too_few"]
    examples: int
    needed: int
    events: Events | None = None

    def for_card(self) -> dict[str, Any]:
        entries: dict[str, Any] = asdict(self) | {"promise": str(self)}
        if events := entries.pop("events"):
            entries["events"] = events | {"promise": str(self.events)}
        return entries

    def __str__(self) -> str:
        aim = f"at most {100 * self.error:g}% of the sure answers are wrong"
        if self.basis == "too_few":
            return (
                f"No guarantee: it takes {self.needed:,} validation examples to show that {aim}, "
                f"not {self.examples:,}. A group counts once. An answer is sure where the model's "
                f"own odds are {(1 - self.error) / self.error:.3g} to 1."
            )
        if self.margin == NEVER:
            return (
                f"No answer is sure: {self.examples:,} examples show no threshold at which {aim}. "
                "Add examples, or raise --sure.error."
            )
        claim = f"With {100 * self.confidence:g}% confidence, {aim}, by {self.examples:,}"
        if self.basis == "held_out":
            return f"{claim} held-out examples."
        return f"{claim} validation examples. These also chose the model, so it is an estimate."


@dataclass(frozen=True)
class Exhibit:
    """An example whose label the model or the teacher disputes. `picture` is a JPEG and `sound` a
    WAV file, in base 64."""

    name: str
    label: str
    answer: str
    confidence: float
    picture: str
    sound: str | None = None


@dataclass(frozen=True)
class Assessment:
    """Of the integer model in `folder`, on the test split.

    Attributes:
        input: How a file becomes an input, as in the card.
        confusions: Each true class, an answer that it got, and how often.
        conditions: The accuracy under each change to the examples.
        answers: For each margin that occurs, from the highest down: it, how many answers reach it,
            and how many of those are wrong.
        blanks_unsure: The share of blank frames that are not sure.
        suspects: Training and validation examples whose label is likely wrong.
    """

    folder: str
    metric: str
    classes: Sequence[str]
    input: Mapping[str, Any]
    board: str | None
    limits: Mapping[str, float]
    threshold: Threshold
    confusions: Sequence[Sequence[int]]
    conditions: Mapping[str, float]
    answers: Sequence[Sequence[int]]
    blanks_unsure: float | None
    mistakes: Sequence[Exhibit]
    suspects: Sequence[Exhibit]

    def sure_lines(self) -> list[str]:
        sure = [row for row in self.answers if row[0] >= self.threshold.margin]
        if not sure:
            return [str(self.threshold)]
        (_, count, wrong), total = sure[-1], self.answers[-1][1]
        return [
            str(self.threshold),
            f"It is sure of {count / total:.0%} of the test examples, and wrong on "
            f"{wrong / count:.1%} of those.",
        ]

    def write(self, run: Path) -> None:
        write_versioned(run / FOLDER / ASSESSMENT, FORMAT_VERSION, asdict(self))

    @classmethod
    def read(cls, run: Path, winner: Winner) -> "Assessment | None":
        """None where it is of another model, or where release 0.2.0 did the training."""
        path, writer = run / FOLDER / ASSESSMENT, f"hwnas train {run}"
        if not path.exists():
            return None
        stored = read_versioned(path, FORMAT_VERSION, writer)
        try:
            del stored["format"]
            events = stored["threshold"].pop("events", None)
            stored["threshold"] = Threshold(
                **stored["threshold"], events=events and Events(**events)
            )
            for key in ("mistakes", "suspects"):
                stored[key] = [Exhibit(**one) for one in stored[key]]
            found = cls(**stored)
        except (TypeError, KeyError, AttributeError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error
        return found if found.folder == winner.folder else None

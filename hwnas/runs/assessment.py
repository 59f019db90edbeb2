"""What `hwnas train` finds out about its winner, for the report, the export and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned

ASSESSMENT, FORMAT_VERSION = "assessment.json", 1
NEVER = 256
"""No two int8 logits lie this far apart."""


@dataclass(frozen=True)
class Threshold:
    """An answer is sure where its int8 logit leads the next by `margin` or more.

    Attributes:
        basis: `held_out` examples give the guarantee. `validation` ones also chose the model, so
            they only estimate. `too_few` rests on the model's own odds.
        examples: How many there were, counting a group once.
        needed: The fewest with which `error` and `confidence` can be met.
    """

    margin: int
    error: float
    confidence: float
    basis: Literal["held_out", "validation", "too_few"]
    examples: int
    needed: int

    def __str__(self) -> str:
        aim = f"at most {100 * self.error:g}% of the sure answers are wrong"
        if self.basis == "too_few":
            return (
                f"No guarantee: {self.examples:,} validation examples are too few to show that "
                f"{aim}. That takes {self.needed:,} or more. An answer is sure where the model's "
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
    """An example whose label the model or the teacher disputes. `picture` is a JPEG in base 64."""

    name: str
    label: str
    answer: str
    confidence: float
    picture: str


@dataclass(frozen=True)
class Assessment:
    """Of the integer model in `folder`, on the test split.

    Attributes:
        input: How a file becomes an input, as in the card.
        confusions: Each true class, an answer that it got, and how often.
        conditions: The accuracy under each change to the pictures.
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
            f"It is sure of {count / total:.0%} of the test images, and wrong on "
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
            stored["threshold"] = Threshold(**stored["threshold"])
            for key in ("mistakes", "suspects"):
                stored[key] = [Exhibit(**one) for one in stored[key]]
            found = cls(**stored)
        except (TypeError, KeyError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error
        return found if found.folder == winner.folder else None

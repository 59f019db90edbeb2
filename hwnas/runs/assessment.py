"""What `hwnas train` finds out about its winner, for the report, the export and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwnas.runs.folder import EARLIER
from hwnas.runs.scores import interval_of
from hwnas.runs.threshold import Threshold
from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned

ASSESSMENT, FORMAT_VERSION = "assessment.json", 3
MAX_DISTORTED = 1000  # test examples, for the conditions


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
        draws: How many independent draws the examples behind `conditions` are worth.
        format: That of the file which it was read from.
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
    draws: float = 1.0
    format: int = FORMAT_VERSION

    def sure_lines(self) -> list[str]:
        sure = [row for row in self.answers if row[0] >= self.threshold.margin]
        if not sure:
            return [str(self.threshold)]
        (_, count, wrong), total = sure[-1], self.answers[-1][1]
        return [
            str(self.threshold),
            f"It is sure of {count:,} of the {total:,} test examples, and wrong on {wrong:,} of "
            "those.",
        ]

    def condition_intervals(self) -> list[list[float]]:
        """The 95% interval of each condition's score."""
        return [interval_of(score, self.draws) for score in self.conditions.values()]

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
            if stored["format"] < 3:
                stored["threshold"] = _upgraded(stored["threshold"], run, winner)
                stored["draws"] = min(winner.test_groups or 1, MAX_DISTORTED)
            stored["threshold"] = Threshold.from_data(stored["threshold"])
            for key in ("mistakes", "suspects"):
                stored[key] = [Exhibit(**one) for one in stored[key]]
            found = cls(**stored)
        except (TypeError, KeyError, AttributeError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error
        return found if found.folder == winner.folder else None


def _upgraded(threshold: dict[str, Any], run: Path, winner: Winner) -> dict[str, Any]:
    """Before format 3, `error` was always the wanted one, and a guarantee overlooked the choices
    behind inherited weights."""
    threshold = threshold | {"wanted_error": threshold["error"]}
    if threshold["basis"] == "too_few":
        return threshold | {"error": 1.0}
    if is_built_from_another(run) or any(one.inherited_epochs for one in winner.finalists):
        return threshold | {"basis": "validation"}
    return threshold


def is_built_from_another(run: Path) -> bool:
    """Whether an earlier run has made choices on this run's validation examples."""
    return (run / EARLIER / "origin.json").exists()

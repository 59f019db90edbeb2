"""A promise that `evaluate` calibrated on other data, which replaces the training's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwnas.runs.winner import FOLDER
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.wording import counted

RECALIBRATION, FORMAT_VERSION = "recalibration.json", 1
ANSWERS, EVENTS = "answers", "events"  # the parts of a promise, which may rest on different data
_SUBJECTS = {ANSWERS: "The promise for single answers", EVENTS: "The margin of an event"}


@dataclass(frozen=True)
class Sample:
    """Data that a promise rests on.

    Attributes:
        data: Its path, or the name of a public data set or of a DataModule's class.
        group: The `data.group` that it was read with.
        digests: Those of the examples that were used.
    """

    data: str
    group: str | None
    digests: Sequence[str]

    def __str__(self) -> str:
        return f"{counted(len(self.digests), 'example')} of {self.data}"


def parts_of(promise: Mapping[str, Any]) -> dict[str, Any]:
    """Each part that it has, as it would be stored."""
    answers = json.loads(json.dumps(promise))
    events = answers.pop(EVENTS, None)
    return {ANSWERS: answers} | ({EVENTS: events} if events else {})


@dataclass(frozen=True, kw_only=True)
class Recalibration:
    """It lies in the folder of its model.

    Attributes:
        samples: For each part of the `promise` that is not the training's.
        sure: The values of `sure` that it is for.
    """

    samples: Mapping[str, Sample]
    sure: Mapping[str, Any]
    promise: Mapping[str, Any]

    @property
    def distinct(self) -> list[Sample]:
        return [*{one.data: one for one in self.samples.values()}.values()]

    def __str__(self) -> str:
        subjects = {_SUBJECTS[part]: one for part, one in self.samples.items()}
        if len(self.distinct) == 1 and self.samples.keys() == parts_of(self.promise).keys():
            subjects = {"The promise": self.distinct[0]}
        return " ".join(
            f"{subject} was recalibrated on {sample}, and holds for data like that."
            for subject, sample in subjects.items()
        )

    def for_card(self) -> dict[str, Any]:
        return {
            "data": " and ".join(Path(one.data).name for one in self.distinct),
            "examples": sum(len(one.digests) for one in self.distinct),
        }

    @staticmethod
    def path(run: Path, folder: str) -> Path:
        return run / FOLDER / Path(folder).name / RECALIBRATION

    def write(self, run: Path, folder: str) -> None:
        write_versioned(self.path(run, folder), FORMAT_VERSION, asdict(self))

    @classmethod
    def read(cls, run: Path, folder: str) -> "Recalibration | None":
        if not (path := cls.path(run, folder)).exists():
            return None
        stored = read_versioned(path, FORMAT_VERSION, "hwnas evaluate --calibrate")
        try:
            samples = {part: Sample(**one) for part, one in dict(stored["samples"]).items()}
            return cls(samples=samples, sure=dict(stored["sure"]), promise=dict(stored["promise"]))
        except (TypeError, KeyError, ValueError) as error:
            raise HwnasError(f"{path} is damaged. Remove it for the training's promise.") from error

"""A promise that `evaluate` calibrated on other data, which replaces the training's."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwnas.runs.winner import FOLDER
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.wording import counted

RECALIBRATION, FORMAT_VERSION = "recalibration.json", 1


@dataclass(frozen=True, kw_only=True)
class Recalibration:
    """It lies in the folder of its model.

    Attributes:
        data: The data's path, or the name of a public data set or of a DataModule's class.
        group: The `data.group` that it was read with.
        examples: How many the run had not seen.
        sure: The values of `sure` that the `promise` is for.
    """

    data: str
    group: str | None
    examples: int
    sure: Mapping[str, Any]
    promise: Mapping[str, Any]

    def __str__(self) -> str:
        return (
            f"The promise was recalibrated on {counted(self.examples, 'example')} of {self.data}, "
            "and holds for data like that."
        )

    def for_card(self) -> dict[str, Any]:
        return {"data": Path(self.data).name, "examples": self.examples}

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
        del stored["format"]
        try:
            return cls(**stored | {key: dict(stored[key]) for key in ("sure", "promise")})
        except (TypeError, KeyError, ValueError) as error:
            raise HwnasError(f"{path} is damaged. Remove it for the training's promise.") from error

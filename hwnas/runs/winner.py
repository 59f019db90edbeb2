"""The record that `hwnas train` leaves in a run's folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned

FORMAT_VERSION = 1
FOLDER, WINNER = "trained", "winner.json"


@dataclass(frozen=True)
class Finalist:
    trial: int
    folder: str
    proxy_accuracy: float
    validation_float: float
    validation_int8: float
    fine_tuned: bool


@dataclass(frozen=True)
class Winner:
    trial: int
    folder: str
    data: str  # a fingerprint of the images that it was trained and chosen on
    test_float: float
    test_int8: float
    finalists: Sequence[Finalist]

    def write(self, run: Path) -> None:
        write_versioned(run / FOLDER / WINNER, FORMAT_VERSION, asdict(self))

    @staticmethod
    def exists(run: Path) -> bool:
        return (run / FOLDER / WINNER).is_file()

    @classmethod
    def read(cls, run: Path) -> "Winner":
        path, writer = run / FOLDER / WINNER, f"hwnas train {run}"
        stored = read_versioned(path, FORMAT_VERSION, writer, "finalists")
        del stored["format"]
        try:
            stored["finalists"] = [Finalist(**one) for one in stored["finalists"]]
            return cls(**stored)
        except TypeError as error:
            raise HwnasError(f"{path} is damaged. It is written by: {writer}") from error

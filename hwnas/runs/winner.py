"""The record that `hwnas train` keeps in a run's folder: every trained model, and the best."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hwnas.runs import upgrades
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned
from hwnas.support.wording import counted

FORMAT_VERSION = 4
FOLDER, WINNER = "trained", "winner.json"


@dataclass(frozen=True)
class Finalist:
    """One trial, trained by one recipe. `data` is a digest of the examples that it saw."""

    trial: int
    folder: str
    proxy_accuracy: float
    validation_float: float
    validation_int8: float
    fine_tuned: bool
    data: str
    epochs: int | None = None
    costs: Mapping[str, float] = field(default_factory=dict)  # on the last training's target
    set_aside: str | None = None  # why it could not win that training
    teacher: Mapping[str, str | None] | None = None  # its name and licence
    inherited_epochs: float = 0.0  # the training that its first weights count as

    def __repr__(self) -> str:
        length = f" after {counted(self.epochs, 'epoch')}" if self.epochs else ""
        return f"<Trial {self.trial}{length}: {self.validation_int8:.2%} int8 on validation>"


@dataclass(frozen=True)
class Score:
    """An accuracy on some test examples, with a 95% interval that counts their groups."""

    accuracy: float
    interval: Sequence[float]
    images: int
    groups: int

    def __repr__(self) -> str:
        return f"{self.accuracy:.2%} int8{_interval_text(self.interval)}"


def _interval_text(interval: Sequence[float] | None) -> str:
    return " (95% interval {:.1%} to {:.1%})".format(*interval) if interval else ""


def leak_lines(leaked: int | None, clean: Score | None) -> list[str]:
    """What to say under a test score."""
    if not leaked:
        return []
    twins = "have a copy, a near-copy or their group in training or validation"
    if clean is None:
        return [f"All of the test examples {twins}, so this says nothing about new data."]
    return [f"{leaked:,} of the test examples {twins}. On the other {clean.images:,}: {clean}."]


@dataclass(frozen=True)
class Winner:
    """`finalists` has the winner first. Format 1 did not record the fields that may be None."""

    trial: int
    folder: str
    data: str
    test_float: float
    test_int8: float
    finalists: Sequence[Finalist]
    description: str | None = None
    test_data: str | None = None  # a digest of the test examples
    test_images: int | None = None
    interval: Sequence[float] | None = None  # of test_int8, at 95%
    validation_images: int | None = None
    test_groups: int | None = None  # which the interval counts
    test_leaked: int | None = None  # test examples whose group is also in training or validation
    test_clean: Score | None = None  # of the integer model on the others, where some leaked

    def __repr__(self) -> str:
        name = ", ".join(filter(None, [f"Winner: trial {self.trial}", self.description]))
        return "\n".join([name, *self.test_lines()])

    def test_lines(self) -> list[str]:
        count = f"{self.test_images:,}" if self.test_images else "the"
        groups = f" in {counted(self.test_groups, 'group')}" if self.test_groups else ""
        groups *= self.test_groups != self.test_images
        scores = f"{self.test_float:.2%} float, {self.test_int8:.2%} int8"
        return [
            f"On {count} test examples{groups}: {scores}{_interval_text(self.interval)}.",
            *leak_lines(self.test_leaked, self.test_clean),
        ]

    def write(self, run: Path) -> None:
        write_versioned(run / FOLDER / WINNER, FORMAT_VERSION, asdict(self))

    @staticmethod
    def exists(run: Path) -> bool:
        return (run / FOLDER / WINNER).is_file()

    @classmethod
    def read(cls, run: Path) -> "Winner":
        path, writer = run / FOLDER / WINNER, f"hwnas train {run}"
        stored = read_versioned(path, FORMAT_VERSION, writer, "finalists")
        try:
            stored = upgrades.winner_record(stored)
            del stored["format"]
            stored["finalists"] = [Finalist(**one) for one in stored["finalists"]]
            if clean := stored.get("test_clean"):
                stored["test_clean"] = Score(**clean)
            return cls(**stored)
        except (TypeError, KeyError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error

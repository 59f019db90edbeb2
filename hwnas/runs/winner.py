"""The record that `hwnas train` keeps in a run's folder: every trained model, and the best.

Files:
    trained/winner.json: The best model and its test scores, and a list of every trained model.
    trained/assessment.json: The winner's calibration, and the measurements that its report shows.
    trained/seen.npz: Coarse outlines of the winner's pictures, by which `evaluate` recognizes them,
        and its result on each test example.
    trained/*/model.npz, trained/*/scores.json: A trained model and its validation scores.
    trained/*/examples.json: For a winner, each example's split, by a digest of its values and its
        file's name.
    trained/*/recalibration.json: The calibration from `hwnas evaluate --calibrate`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hwnas.runs import upgrades
from hwnas.runs.scores import Score, interval_of, rounding_text, score_text, share_text
from hwnas.support.errors import HwnasError
from hwnas.support.files import quoted, read_versioned, write_versioned
from hwnas.support.wording import counted

FORMAT_VERSION = 5
FOLDER, WINNER = "trained", "winner.json"


@dataclass(frozen=True)
class Finalist:
    """One fully trained model.

    Attributes:
        trial: The number of its trial.
        folder: Its folder in `trained/`.
        proxy_accuracy: Its score in the search. Null if its trial was pruned or stopped.
        validation_float, validation_int8: Its validation scores, in float and as an integer model.
        fine_tuned: Whether it had quantization-aware fine-tuning.
        data: A digest of the examples that it was trained on.
        epochs: The length of its training.
        costs: Its costs on the target of the latest training.
        set_aside: Why it could not win the latest training, or null.
        teacher, pretrained: The name and licence of its teacher and of its pretrained network, or
            null.
        inherited_epochs: The epochs of earlier training that its first weights count as.
        validation_draws: The number of independent examples that its validation split is worth.
    """

    trial: int
    folder: str
    proxy_accuracy: float | None  # None where the search did not score it to the end
    validation_float: float
    validation_int8: float
    fine_tuned: bool
    data: str
    epochs: int | None = None
    costs: Mapping[str, float] = field(default_factory=dict)  # on the last training's target
    set_aside: str | None = None  # why it could not win that training
    teacher: Mapping[str, str | None] | None = None  # its name and licence
    inherited_epochs: float = 0.0  # the training that its first weights count as
    pretrained: Mapping[str, str | None] | None = None  # likewise, of the weights it started from
    validation_draws: float | None = None  # that its validation examples are worth

    def __repr__(self) -> str:
        length = f" after {counted(self.epochs, 'epoch')}" if self.epochs else ""
        score = share_text(self.validation_int8, self._interval(self.validation_int8))
        return f"<Trial {self.trial}{length}: {score} in int8 on validation>"

    def score_texts(self, proxy_score: str, proxy_interval: Sequence[float] | None) -> list[str]:
        """Three cells of a table: the proxy's score, and the accuracies in float and in int8."""
        proxy, in_float = self.proxy_accuracy, self.validation_float
        return [
            "none" if proxy is None else score_text(proxy_score, proxy, proxy_interval, brief=True),
            share_text(in_float, self._interval(in_float), brief=True),
            self.int8_text,
        ]

    @property
    def int8_text(self) -> str:
        return share_text(self.validation_int8, self._interval(self.validation_int8), brief=True)

    def _interval(self, accuracy: float) -> list[float] | None:
        return interval_of(accuracy, self.validation_draws) if self.validation_draws else None


@dataclass(frozen=True)
class Winner:
    """A run's best model, as `train` returns it and `winner.json` stores it. The test scores leave
    out examples that leak, which are those with a copy or relative in training or validation. Up to
    format 4, only `test_clean` left them out. Format 1 lacks the fields that may be null.

    Attributes:
        trial, description, folder: The number of its trial, its architecture as text, and its
            folder in `trained/`.
        test_float, test_int8: Its test scores, in float and as an integer model.
        interval: The 95% interval of `test_int8`.
        test_images, test_groups: The numbers of test examples scored, and of independent groups
            among them.
        test_leaked: The number of test examples that leak.
        test_clean: If any examples were left out, the integer model's `accuracy`, `interval`,
            `images` and `groups`. Otherwise null.
        validation_images: The number of validation examples.
        basis: A sentence on what the test score covers and leaves out.
        promise: The model's calibrated error rate, in sentences.
        data, test_data: Digests of the training data and of the test examples.
        finalists: Every model that the run has trained, with the winner first.
    """

    trial: int
    folder: str
    data: str
    test_float: float
    test_int8: float
    finalists: Sequence[Finalist]
    description: str | None = None
    test_data: str | None = None  # a digest of the test examples
    test_images: int | None = None  # that were scored
    interval: Sequence[float] | None = None  # of test_int8, at 95%
    validation_images: int | None = None
    test_groups: int | None = None  # which the interval counts
    test_leaked: int | None = None  # test examples whose group is also in training or validation
    test_clean: Score | None = None  # of the integer model, where some were left out
    basis: str = ""  # whose score it is, and what it leaves out
    promise: Sequence[str] = ()  # the task's, in words

    def __repr__(self) -> str:
        name = ", ".join(filter(None, [f"Winner: trial {self.trial}", self.description]))
        return "\n".join([name, *self.test_lines(), *self.promise])

    @property
    def test_score(self) -> Score:
        return self.test_clean or Score(
            self.test_int8, self.interval or (), self.test_images or 0, self.test_groups or 0
        )

    def test_lines(self) -> list[str]:
        score = self.test_score
        lines = [f"It scores {score.headline()}."]
        if score.accuracy == self.test_int8:
            lines[0] += f" {rounding_text(self.test_float, self.test_int8)}"
        return [*lines, self.basis] if self.basis else lines

    def finalist(self, trial: int | None, run: Path) -> Finalist:
        """A trial's best model, or with no `trial` the winner. `run` is the run's folder."""
        for one in self.finalists:
            if one.folder == self.folder if trial is None else one.trial == trial:
                return one
        trained = ", ".join(map(str, sorted({one.trial for one in self.finalists})))
        raise HwnasError(
            f"Trial {trial} has not been trained; trials {trained} have. To train it, run: "
            f"hwnas train {quoted(run)} --trial {trial}"
        )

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

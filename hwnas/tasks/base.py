"""The contract of a task. Importing it loads no torch, so that `predict` starts quickly."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.data.dataset import CLASSES, Dataset, Examples
from hwnas.data.kinds import Traits
from hwnas.data.scoring import mean_score
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import Score
from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.tasks.calibration import OF_OTHER_DATA, STREAM_KEYS, Calibration, Promise, Sure, TestRun
from hwnas.tasks.probing import Floats, Probe

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.data.batches import Batch
    from hwnas.data.signals.exposure import Exposure
    from hwnas.runs.threshold import Events
    from hwnas.support.sections import Section

Outputs = NDArray[np.floating]
"""A network's outputs as real numbers, by example. Those of a grid are NHWC, as on the device."""


class Played(NamedTuple):
    """An unbroken part of a long recording: the int8 outputs of each decision of its stream, and
    a function that gives the time of a decision from its number."""

    outputs: NDArray[np.int64]
    seconds: Callable[[int], float]


class Heard(NamedTuple):
    """The `streams` of some quiet recordings, whose decisions in turn are the `exposure`'s."""

    streams: Sequence[Played]
    exposure: "Exposure"


def as_rows(outputs: "Tensor") -> Outputs:
    """A network's outputs as a task reads them. PyTorch has a grid's channels first."""
    return outputs.detach().movedim(1, -1).cpu().double().numpy()


class LossSettings(Protocol):
    """What a training adds to a task's loss. The weights are None unless the data is imbalanced.
    `quiet` has the classes that are no event in a stream. Both it and `quiet_draws` come from
    the kind of input."""

    label_smoothing: float
    class_weights: "Tensor | None"
    quiet: Sequence[int]
    quiet_draws: int | None


class Task(Part, ABC):
    """What a model is asked for: its outputs, its loss and score, and its calibrated answer. A task
    implements the five required methods and gives its C. Every other member has a default.

    The result of its calibration is called the promise: plain data for the card's `sure`, with a
    sentence under the key `promise`. Records and cards keep any task's score in the fields named
    `accuracy`.

    Attributes:
        metric: The name of its score.
        labelling: How the built-in readers find the truth in the data: `classes`, `objects`,
            `values`, `normal`, or the import path of a `Labelling`.
        has_classes: Whether the outputs are one logit for each class. Teachers, mixup, clutter and
            the likelihood score all need that.
        c_template: Jinja macros that give its C, as `backends/firmware/task.j2` describes them.
            None takes the template in that folder which has the class's name.
        columns: The names of an answer's fields, for a task that can give a file no answer at all.
        evidence: How many class labels one example is worth. With more, fine-tuning may move a
            pretrained network further from its first weights.
        error_scale: The error at which an example scores 0, if that differs between runs.
    """

    metric = "score"
    labelling = CLASSES
    has_classes = False
    c_template: str | None = None
    columns: Sequence[str] = ()
    evidence = 1.0
    error_scale: float | None = None

    @abstractmethod
    def shape(self, dataset: Dataset) -> TaskShape:
        """The input shape, number of outputs and head of every network for this data. The head
        `pooled` gives one row of outputs, and `grid` a row for each place of the last feature
        map."""

    @abstractmethod
    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        """A batch's mean loss. `truth` is the examples' targets, or else their labels."""

    @abstractmethod
    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        """Each example's score, from 0 to 1. The outputs of a grid are NHWC."""

    @abstractmethod
    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        """Returns the promise for the error rate that `sure` asks for. `calibration` has the
        integer `model` and the validation `examples`."""

    @abstractmethod
    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[Any]:
        """What `predict` says of a file's int8 outputs: a dataclass for each row, whose fields are
        the columns."""

    # Before the training

    def fitted(self, dataset: Dataset) -> Self:
        """Returns the task with the arguments that depend on the data filled in. A run stores them,
        and passes them to a build that starts from it."""
        return self

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        """Refuses data that it cannot learn from, and keys of `sure` that it would ignore."""
        for key in STREAM_KEYS:
            require(
                getattr(sure, key) is None,
                f"sure.{key} means nothing to the task {type(self).__name__}. Leave it out.",
            )

    def safe_changes(self, usual: Mapping[str, Any], dataset: Dataset) -> Mapping[str, Any]:
        """The amounts that null keys of the augmentation may take, given the `usual` ones for the
        kind of input. Keys that it leaves out stay off."""
        return usual if self.has_classes else {}

    @property
    def trial(self) -> str | None:
        """The import path of the `Trial` that tests the `safe_changes` by short trainings. With
        None, they are used untested."""
        return "hwnas.training.harm:HarmTrial" if self.has_classes else None

    # Training

    def presented(self, batch: "Batch") -> "Batch":
        """An augmented training batch as the task learns from it, such as with its targets moved
        as its pictures were."""
        return batch

    def judged(self, examples: Examples, dataset: Dataset) -> Examples:
        """Returns the held-out examples on which candidates are scored, in the same number and
        order. A task whose data has no examples of what it must find, such as faults, can
        synthesize them here."""
        return examples

    def refit(self, features: Callable[[], Floats]) -> tuple[Floats, Floats] | None:
        """The weights and biases of the head's first outputs, if those are fitted in closed form
        after each training. `features` computes the head's inputs for some training examples."""
        return None

    def distance(self, exact: "Tensor", rounded: "Tensor") -> float:
        """How far rounding has moved a batch's outputs, from 0 to 1. Integer ranges are chosen to
        lower it. Each example's part is bounded, so that no one of them decides."""
        errors = (rounded - exact).flatten(1).square().mean(1) / exact.var().clamp_min(1e-12)
        return float((errors / (1 + errors)).mean())

    # Starting from trained networks

    def output_names(self, classes: Sequence[str], count: int) -> Sequence[object]:
        """A name for each of the head's `count` outputs, on data with these classes. An output
        inherits the weights of the earlier model's output with the same name."""
        return classes if self.has_classes else range(count)

    def probe(self, features: Floats, examples: Examples, dataset: Dataset) -> Probe:
        """Fits the head in closed form to what it would read from a frozen network: a row for each
        example, or for a grid an NHWC map. Only a task that implements this starts from pretrained
        networks by default."""
        raise NotImplementedError

    @property
    def has_probe(self) -> bool:
        return type(self).probe is not Task.probe

    def merit(self, outputs: Outputs, examples: Examples, balanced: bool) -> float:
        """The score that ranks probes and short trainings when examples are few, from 0 to 1."""
        return self.score(outputs, examples, balanced).accuracy

    # The score

    def score(self, outputs: Outputs, examples: Examples, balanced: bool) -> Score:
        """The score that searches maximize and cards show, from 0 to 1. By default, the mean of the
        credits."""
        return mean_score(self.credits(outputs, examples), examples, balanced)

    def promised(self, promise: Promise) -> Self:
        """The task that scores a delivered model, where a score depends on what was calibrated."""
        return self

    def metric_on(self, examples: Examples) -> str:
        """The name of a delivered model's score on these test examples."""
        return self.metric

    def score_note(self, outputs: Outputs, examples: Examples) -> str:
        """A sentence that `export` adds to the score, such as the errors in their unit."""
        return ""

    # The promise

    def revise(
        self, stored: Assessment, calibration: Calibration, changes: Mapping[str, Any]
    ) -> Promise:
        """The training's promise after `changes` to `sure`, or for a stream on another target."""
        return self.calibrate(calibration, replace(Sure(**stored.sure), **changes))

    def recalibrate(self, promise: Promise, calibration: Calibration, sure: Sure) -> Promise:
        """Calibrates on the other data of `evaluate`, in place of `promise`."""
        found = self.promised(promise).calibrate(calibration, sure)
        return {**found, "promise": f"{found['promise']} {OF_OTHER_DATA}"}

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        """A promise for people, as titles and sentences."""
        return [("Promise", promise["promise"])]

    # `predict` and the C

    def in_file(self, rows: Sequence[Any], path: Path) -> Sequence[Any]:
        """The rows of `answer` in the terms of the file at `path`, such as its pixels."""
        return rows

    def stream_answer(
        self, file: str, model: QuantizedModel, stretches: Sequence[Played], promise: Promise
    ) -> Sequence[Any]:
        """What `predict` says of a long recording. By default, the answer to its mean outputs."""
        mean = np.concatenate([one.outputs for one in stretches]).mean(axis=0)
        return self.answer(file, model, mean.round().astype(np.int64), promise)

    def stream_figures(
        self, model: QuantizedModel, examples: Examples, quiet: Heard | None, promise: Promise
    ) -> "Events | None":
        """How the promise's events fare on other data, for a task whose stream can miss them.
        `quiet` is what the stream gave for that data's long quiet recordings."""
        return None

    def contract(self) -> dict[str, Any]:
        """The `task` entry of the card, from which the C is written."""
        own = {"c_template": self.c_template} if self.c_template else {}
        return {"name": type(self).__name__.lower(), **own}

    # The report and `evaluate`

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        """Measures what the task's report needs, as plain data that is stored as `details`."""
        return {}

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        """What `evaluate --json` gives beside the score. By default, each number from `assess`."""
        return {k: one for k, one in assessment.details.items() if isinstance(one, int | float)}

    def labels_given(self, outputs: Outputs) -> NDArray[np.intp] | None:
        """The class that the outputs give each example, for a task whose answer is one."""
        return outputs.argmax(1) if self.has_classes else None

    def are_quiet(self, examples: Examples) -> NDArray[np.bool_]:
        """Whether an event or an alarm of a stream would be false in each example."""
        return np.isin(examples.labels, examples.kind.quiet)

    def traits(self, examples: Examples) -> Traits:
        """What varies in the examples' truth, such as the size of their objects. It may be NaN."""
        return {}

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        """What is said of a trained model below its score, as titles and sentences."""
        return self.promise_facts(assessment.threshold)

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        """The task's sections of the report."""
        return ()

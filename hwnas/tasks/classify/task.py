"""The task of giving each example one label. What needs torch, SciPy or matplotlib is imported
when it is used, since `predict` needs none of them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights, mean_score
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import Score
from hwnas.runs.threshold import Events, Threshold
from hwnas.support.errors import require
from hwnas.tasks.base import Heard, LossSettings, Outputs, Played, Task
from hwnas.tasks.calibration import STREAM_KEYS, Calibration, Promise, Sure, TestRun
from hwnas.tasks.classify import answers, assessing
from hwnas.tasks.classify.merging import are_right, as_scored, merged_logits
from hwnas.tasks.probing import Floats, Probe, ridge

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.support.sections import Section


class Classify(Task):
    """Gives each example one of the data's classes, or "not sure"."""

    metric = "accuracy"
    has_classes = True

    def shape(self, dataset: Dataset) -> TaskShape:
        return TaskShape(dataset.train.shape, len(dataset.class_names))

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        require(
            dataset.train.targets is None,
            "This data has targets in place of classes. Name a task that reads them.",
        )
        for key in STREAM_KEYS:
            require(
                getattr(sure, key) is None or dataset.kind.is_stream,
                f"sure.{key} is for a stream of sounds or sensors, and this data is neither.",
            )
        require(
            sure.false_alarms is None or (dataset.kind.quiet and not dataset.kind.is_quiet_made_up),
            "sure.false_alarms counts alarms on a quiet class, such as background or idle, and "
            "this data has none. Add such a class, or give --sure.false_alarms=null.",
        )

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        from hwnas.tasks.classify.loss import class_loss

        return class_loss(outputs, truth, settings)

    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        return are_right(outputs.argmax(1), examples)

    def score(self, outputs: Outputs, examples: Examples, balanced: bool) -> Score:
        return mean_score(self.credits(outputs, examples), as_scored(examples), balanced)

    def merit(self, outputs: Outputs, examples: Examples, balanced: bool) -> float:
        """The likelihood of the labels, which is finer than a count of mistakes."""
        from hwnas.tasks.classify.likelihood import best_factor

        return float(np.exp(-best_factor(*merged_logits(outputs, examples), balanced)[1]))

    def probe(self, features: Floats, examples: Examples, dataset: Dataset) -> Probe:
        from hwnas.tasks.classify.likelihood import best_factor

        labels, balanced, count = examples.labels, dataset.balanced_metric, len(dataset.class_names)
        wanted, weights = np.eye(count)[labels] - 1 / count, example_weights(labels, balanced)
        probe = ridge(features, wanted, examples.group_numbers, weights)
        return probe.times(best_factor(probe.left_out, labels, balanced)[0])

    def distance(self, exact: "Tensor", rounded: "Tensor") -> float:
        """Hellinger's distance between the classes' chances, squared."""
        first, second = (logits.double().softmax(1).sqrt() for logits in (exact, rounded))
        return float((first - second).square().sum(1).mean() / 2)

    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        from hwnas.tasks.classify.sureness import calibrated

        return calibrated(calibration, sure).for_card()

    def revise(
        self, stored: Assessment, calibration: Calibration, changes: Mapping[str, Any]
    ) -> Promise:
        from hwnas.tasks.classify.sureness import revised

        return revised(stored, calibration, changes).for_card()

    def recalibrate(self, promise: Promise, calibration: Calibration, sure: Sure) -> Promise:
        from hwnas.tasks.classify.recalibrating import recalibrated

        return recalibrated(Threshold.from_data(promise), calibration, sure).for_card()

    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[answers.Prediction]:
        return [answers.prediction(file, model, outputs, promise["margin"])]

    def stream_answer(
        self, file: str, model: QuantizedModel, stretches: Sequence[Played], promise: Promise
    ) -> Sequence[answers.Prediction]:
        """The events in a long recording, or one answer for the whole if it has none."""
        rules = Events.of(promise)
        found = [*answers.events(file, model, stretches, rules)] if rules else []
        return found or super().stream_answer(file, model, stretches, promise)

    def stream_figures(
        self, model: QuantizedModel, examples: Examples, quiet: Heard | None, promise: Promise
    ) -> Events | None:
        from hwnas.tasks.classify.trade_off import measured_again

        rules = Events.of(promise)
        return rules and measured_again(rules, model, examples, quiet)

    def contract(self) -> dict[str, Any]:
        return super().contract() | {"name": "classify"}  # for its subclasses too

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        events = [("Events", promise["events"]["promise"])] if promise.get("events") else []
        return [("Not sure", promise["promise"]), *events]

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        return asdict(assessing.measured(test, Threshold.from_data(promise)))

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        found = assessing.Measurements(**assessment.details)
        count, wrong = found.sure_at(assessment.threshold["margin"])
        return {"sure": count, "sure_and_wrong": wrong}

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        threshold = Threshold.from_data(assessment.threshold)
        answered = assessing.Measurements(**assessment.details).answered_text(threshold)
        events = [("Events", threshold.events.alarm_text())] if threshold.events else []
        return [("Not sure", f"{threshold} {answered}".strip()), *events]

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        from hwnas.tasks.classify.report import sections

        return sections(assessment)

"""A classifier that also knows when an example is like none that it was trained on."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.threshold import Events
from hwnas.support.errors import require
from hwnas.tasks.anomaly.baseline import STEPS, SUSPICIONS, Baseline, Integers
from hwnas.tasks.anomaly.detecting import Detecting
from hwnas.tasks.anomaly.threshold import baseline_of, calibrated_threshold
from hwnas.tasks.base import Heard, LossSettings, Outputs, Played
from hwnas.tasks.calibration import Calibration, Promise, Sure, TestRun
from hwnas.tasks.classify import Classify

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.support.sections import Section

CLASSES_WEIGHT = 0.3  # of their loss, beside that of the anomaly score
SMOOTHING = 0.05  # at least, which keeps the logits within the range of the other outputs


@dataclass(frozen=True)
class Recognition:
    """A classifier's answer with its anomaly score. An anomalous example is never `sure`."""

    file: str
    label: str
    confidence: float
    sure: bool
    score: float
    anomalous: bool
    seconds: float | None = None


class _Logits(QuantizedModel):
    """A model as a plain classifier. With a promise, an anomalous example's logits are level, so
    that no class leads."""

    def __init__(self, model: QuantizedModel, anomaly: Promise | None = None) -> None:
        vars(self).update(vars(model))
        self._anomaly = anomaly

    def run(self, images: NDArray[Any]) -> Integers:
        return self.of(super().run(images))

    def run_along(self, batches: Iterable[NDArray[Any]], step: int) -> Integers:
        return self.of(super().run_along(batches, step))

    def of(self, outputs: Integers) -> Integers:
        logits = outputs[:, : len(self.classes)]
        if self._anomaly is None:
            return logits
        is_known = baseline_of(self._anomaly).scores(outputs) <= self._anomaly["highest"]
        return np.where(is_known[:, None], logits, 0)


class OpenSet(Detecting):
    """Classifies sounds, sensors or arrays, and answers "not sure" for an example unlike any that
    it was trained on.

    Args:
        rejected: The share of ordinary examples that may be called anomalous.
        features: How many channels or bands get an output for their mean. Null is all, up to 64.
    """

    metric = "accuracy"

    def __init__(self, rejected: float = 0.02, features: int | None = None) -> None:
        require(0 < rejected < 1, f"task.rejected must lie in (0, 1), not {rejected}.")
        self.rejected, self.features = rejected, features

    def shape(self, dataset: Dataset) -> TaskShape:
        require(
            not self.is_grid,
            "The task OpenSet is for sounds, sensors and arrays of values. For pictures, build one "
            "model with --task=Classify and one with --task=Anomaly.",
        )
        return self._shape(dataset, len(dataset.class_names))

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        Classify().require_fit(dataset, sure)

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        logits, own = outputs[:, : -self._described - SUSPICIONS], SimpleNamespace()
        own.class_weights, own.quiet = settings.class_weights, settings.quiet
        own.quiet_draws = settings.quiet_draws
        own.label_smoothing = max(settings.label_smoothing, SMOOTHING)
        if truth.ndim == 1:  # of validation, which has only labels
            return Classify().loss(logits, truth, own)
        is_real = truth[:, 1] == 0
        classes = Classify().loss(logits[is_real], truth[is_real, 0].long(), own)
        return CLASSES_WEIGHT * classes + self._presented_loss(outputs, truth)

    def output_names(self, classes: Sequence[str], count: int) -> Sequence[object]:
        return classes

    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        return Classify().credits(outputs[:, : -self._described - SUSPICIONS], examples)

    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        baseline = self._baseline(calibration, len(calibration.model.classes))
        return self._calibrated(calibration, sure, baseline)

    def revise(
        self, stored: Assessment, calibration: Calibration, changes: Mapping[str, Any]
    ) -> Promise:
        sure = replace(Sure(**stored.sure), **changes)
        return self._calibrated(calibration, sure, baseline_of(stored.threshold["anomaly"]))

    def recalibrate(self, promise: Promise, calibration: Calibration, sure: Sure) -> Promise:
        """The anomaly's threshold stays, and the margins are set again behind it."""
        gated = _gated(calibration, promise["anomaly"])
        return {**Classify().recalibrate(promise, gated, sure), "anomaly": promise["anomaly"]}

    def _calibrated(self, calibration: Calibration, sure: Sure, baseline: Baseline) -> Promise:
        """The margins are those of the answers that the threshold lets through."""
        examples, model = calibration.examples, calibration.model
        scores = baseline.scores(model.raw_logits(examples))
        how = replace(sure, error=self.rejected), calibration.choices, calibration.is_held_out
        anomaly = calibrated_threshold(baseline, scores, examples, *how)
        return {**Classify().calibrate(_gated(calibration, anomaly), sure), "anomaly": anomaly}

    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[Recognition]:
        [found] = Classify().answer(file, model, outputs[: len(model.classes)], promise)
        score = baseline_of(promise["anomaly"]).scores(outputs[None])[0]
        return [_recognition(found, int(score), promise)]

    def stream_answer(
        self, file: str, model: QuantizedModel, stretches: Sequence[Played], promise: Promise
    ) -> Sequence[Recognition]:
        """The events, each with the score of its window. With none, it is one answer for the whole,
        with the median score."""
        gated, baseline = _Logits(model, promise["anomaly"]), baseline_of(promise["anomaly"])
        scores = {
            round(seconds(number), 2): score
            for outputs, seconds in stretches
            for number, score in enumerate(baseline.scores(outputs).tolist())
        }
        played = [Played(gated.of(outputs), seconds) for outputs, seconds in stretches]
        if events := [
            e for e in Classify().stream_answer(file, model, played, promise) if e.seconds
        ]:
            return [_recognition(one, scores[one.seconds or 0], promise) for one in events]
        logits = np.concatenate([one.outputs for one in stretches]).mean(0).round().astype(np.int64)
        [whole] = Classify().answer(file, model, logits[: len(model.classes)], promise)
        return [_recognition(whole, int(np.median([*scores.values()])), promise)]

    def stream_figures(
        self, model: QuantizedModel, examples: Examples, quiet: Heard | None, promise: Promise
    ) -> Events | None:
        gated = _Logits(model, promise["anomaly"])
        if quiet:
            streams = [Played(gated.of(outputs), seconds) for outputs, seconds in quiet.streams]
            quiet = quiet._replace(streams=streams)
        return Classify().stream_figures(gated, examples, quiet, promise)

    def contract(self) -> dict[str, Any]:
        return super().contract() | {"name": "openset"}  # for its subclasses too

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        return [*Classify().promise_facts(promise), ("Anomalous", promise["anomaly"]["promise"])]

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        """A classifier's measurements, in which no anomalous example counts as sure."""
        plain, gated = _Logits(test.model), _Logits(test.model, promise["anomaly"])
        found = Classify().assess(
            replace(test, model=plain, outputs=plain.of(test.outputs)), promise
        )
        test = replace(test, model=gated, outputs=gated.of(test.outputs), is_own=False)
        with_gate = Classify().assess(test, promise)
        return found | {key: with_gate[key] for key in ("answers", "blanks_unsure")}

    def labels_given(self, outputs: Outputs) -> NDArray[np.intp] | None:
        return Classify().labels_given(outputs[:, : -self._described - SUSPICIONS])

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        return Classify().figures(assessment)

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        anomaly = assessment.threshold["anomaly"]
        return [*Classify().facts(assessment), ("Anomalous", anomaly["promise"])]

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        return Classify().sections(assessment)


def _gated(calibration: Calibration, anomaly: Promise) -> Calibration:
    gated = copy.copy(cast(Any, calibration))
    gated.model = _Logits(calibration.model, anomaly)
    return cast(Calibration, gated)


def _recognition(answer: Any, score: int, promise: Promise) -> Recognition:
    is_odd = score > promise["anomaly"]["highest"]
    own = {"sure": answer.sure and not is_odd, "score": score / STEPS, "anomalous": is_odd}
    return Recognition(**asdict(answer) | own)

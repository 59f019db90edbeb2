"""The task of telling when an example is not normal. What needs torch, SciPy or matplotlib is
imported when it is used, since `predict` needs none of them."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import TaskShape
from hwnas.backends.integer_model import Affine
from hwnas.data.dataset import NORMAL, Dataset, Examples
from hwnas.data.scoring import mean_score
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import Score
from hwnas.runs.threshold import Events
from hwnas.support.errors import require
from hwnas.tasks.anomaly import assessing, description
from hwnas.tasks.anomaly.alarms import Alarms, alarms_in, calibrated_alarms, sustained
from hwnas.tasks.anomaly.baseline import STEPS, Baseline, Head, Integers
from hwnas.tasks.anomaly.detecting import Detecting
from hwnas.tasks.anomaly.ranking import auc, faults_in, placements
from hwnas.tasks.anomaly.threshold import as_threshold, baseline_of, calibrated_threshold
from hwnas.tasks.base import LossSettings, Outputs, Played
from hwnas.tasks.calibration import Calibration, Promise, Sure, TestRun
from hwnas.tasks.probing import Floats, Probe

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.support.sections import Section

REACH = 8.0  # standard deviations of a normal cell, and twice the range of a signal
UNROUNDED = Affine(1 / 30, 0)  # about the range that a network's outputs will get


@dataclass(frozen=True)
class Detection:
    """An alarm in a long recording has the `seconds` of the middle of the window that raised it."""

    file: str
    score: float
    anomalous: bool
    seconds: float | None = None


class Anomaly(Detecting):
    """Learns what is normal, and scores how far an example lies from that.

    Args:
        features: How many of a signal's channels or bands get an output for their mean. Null is
            all, up to 64. With 0, as for pictures, each place of an array is scored.
    """

    metric = "AUC on made-up faults"
    labelling = NORMAL
    _promise: Promise | None = None

    def __init__(self, features: int | None = None) -> None:
        self.features = features

    def promised(self, promise: Promise) -> Self:
        task = copy.copy(self)
        task._promise = promise
        return task

    def metric_on(self, examples: Examples) -> str:
        is_fault = faults_in(examples)
        return "recall" if is_fault.all() else "AUC" if is_fault.any() else "specificity"

    def shape(self, dataset: Dataset) -> TaskShape:
        return self._shape(dataset, classes=0)

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        require(
            dataset.labelling == NORMAL,
            "The task Anomaly needs a reader that tells normal examples from faults.",
        )
        require(
            sure.false_alarms is None or dataset.kind.is_stream,
            "sure.false_alarms is for a stream of sounds or sensors, and this data is neither. "
            "sure.error is the share of normal examples that may be called anomalous.",
        )
        require(sure.misses is None, "sure.misses needs events, and faults only test this task.")

    def judged(self, examples: Examples, dataset: Dataset) -> Examples:
        from hwnas.tasks.anomaly.made_up import half_faulty

        return half_faulty(examples, dataset, self.is_grid)

    def loss(self, outputs: "Tensor", truth: "Tensor", settings: LossSettings) -> "Tensor":
        if truth.ndim == 1:  # of validation, which only marks its faults
            return self._suspicion_loss(outputs, truth)
        return self._presented_loss(outputs, truth)

    @property
    def has_probe(self) -> bool:
        return self.is_grid

    def probe(self, features: Floats, examples: Examples, dataset: Dataset) -> Probe:
        return description.probe_of(features, faults_in(examples))

    def refit(self, features: Callable[[], Floats]) -> tuple[Floats, Floats] | None:
        return description.principal_rows(features()) if self.is_grid else None

    def distance(self, exact: "Tensor", rounded: "Tensor") -> float:
        """A blot can drive a cell's description hundreds of times further than a normal cell's. A
        range that held that would round every normal picture to zero, so it may be clipped."""
        return super().distance(*(outputs.clamp(-REACH, REACH) for outputs in (exact, rounded)))

    def credits(self, outputs: Outputs, examples: Examples) -> NDArray[Any]:
        """With both normal examples and faults, each one's part of the AUC. With only one sort,
        whether it is on its side of the threshold."""
        scores, is_fault = self._scores(outputs, examples), faults_in(examples)
        if is_fault.any() and not is_fault.all():
            return placements(scores, is_fault)
        if self._promise is None:
            return np.full(len(examples), 0.5)
        return np.asarray((scores > self._promise["highest"]) == is_fault)

    def score(self, outputs: Outputs, examples: Examples, balanced: bool) -> Score:
        if self.metric_on(examples) == "AUC":
            return auc(self._scores(outputs, examples), examples)
        return mean_score(self.credits(outputs, examples), examples, balanced)

    def score_note(self, outputs: Outputs, examples: Examples) -> str:
        return "" if faults_in(examples).any() else assessing.NO_FAULTS

    def _scores(self, outputs: Outputs, examples: Examples) -> Integers:
        """Before a model has its baseline, each half of the examples is scored against the normal
        ones of the other half."""
        if self._promise is not None:
            baseline = baseline_of(self._promise)
            return baseline.scores(baseline.head.levels(outputs))
        head = Head(outputs[0].size, self._described, self.is_grid, UNROUNDED)
        levels, scores = head.levels(np.nan_to_num(outputs)), np.zeros(len(examples), np.int64)
        is_first, is_normal = np.arange(len(examples)) // 2 % 2 == 0, ~faults_in(examples)
        for half in (is_first, ~is_first):
            if half.any() and (known := is_normal & ~half).any():
                scores[half] = Baseline.fitted(head, levels[known]).scores(levels[half])
        return scores

    def calibrate(self, calibration: Calibration, sure: Sure) -> Promise:
        """Sets the thresholds. The baseline is fitted too, unless the task has a promise."""
        baseline = baseline_of(self._promise) if self._promise else self._baseline(calibration)
        normal = calibration.examples.subset(~faults_in(calibration.examples))
        require(len(normal), "The threshold is calibrated on normal examples, and there are none.")
        scores = baseline.scores(calibration.model.raw_logits(normal))
        how = sure, calibration.choices, calibration.is_held_out
        promise = calibrated_threshold(baseline, scores, normal, *how)
        if calibration.has_known_sources:
            promise["promise"] += (
                " That is for machines that the model knows, and not for new ones."
            )
        if alarms := calibrated_alarms(calibration, normal, baseline, promise["highest"], sure):
            own = {"threshold": as_threshold(alarms.margin), "promise": str(alarms)}
            promise["events"] = asdict(alarms) | own
        return promise

    def revise(
        self, stored: Assessment, calibration: Calibration, changes: Mapping[str, Any]
    ) -> Promise:
        sure = replace(Sure(**stored.sure), **changes)
        return self.promised(stored.threshold).calibrate(calibration, sure)

    def answer(
        self, file: str, model: QuantizedModel, outputs: NDArray[np.int64], promise: Promise
    ) -> Sequence[Detection]:
        score = int(baseline_of(promise).scores(outputs[None])[0])
        return [Detection(file, score / STEPS, score > promise["highest"])]

    def stream_answer(
        self, file: str, model: QuantizedModel, stretches: Sequence[Played], promise: Promise
    ) -> Sequence[Detection]:
        """A row for each alarm, or else one with the highest score that was sustained."""
        rules, baseline = Events.of(promise), baseline_of(promise)
        assert rules is not None
        played = [(baseline.scores(outputs), seconds) for outputs, seconds in stretches]
        found = [
            Detection(file, alarm.score / STEPS, True, round(seconds(alarm.raised), 2))
            for scores, seconds in played
            for alarm in alarms_in(scores, rules)
        ]
        highest = max(int(sustained(scores, rules.patience).max()) for scores, _ in played)
        return found or [Detection(file, highest / STEPS, False)]

    def contract(self) -> dict[str, Any]:
        return super().contract() | {"name": "anomaly"}  # for its subclasses too

    def promise_facts(self, promise: Promise) -> list[tuple[str, str]]:
        parts = {"Threshold": promise, "Alarms": promise.get("events")}.items()
        return [(k, f"Above {one['threshold']:.2f}. {one['promise']}") for k, one in parts if one]

    def assess(self, test: TestRun, promise: Promise) -> dict[str, Any]:
        return asdict(assessing.measured(test, promise))

    def figures(self, assessment: Assessment) -> dict[str, Any]:
        found = assessing.Measurements(**assessment.details)
        counts = (
            n for is_fault in (False, True) for n in found.totals(is_fault, "examples", "flagged")
        )
        return dict(
            zip(("normal", "normal_flagged", "faults", "faults_flagged"), counts, strict=True)
        )

    def are_quiet(self, examples: Examples) -> NDArray[np.bool_]:
        return ~faults_in(examples)

    def facts(self, assessment: Assessment) -> list[tuple[str, str]]:
        promise, found = assessment.threshold, assessing.Measurements(**assessment.details)
        facts = [("Tested", str(found)), self.promise_facts(promise)[0]]
        if rules := Alarms.of(promise):
            above = f"Above {as_threshold(rules.margin):.2f}."
            facts.append(("Alarms", f"{above} {rules.alarm_text()}{found.alarm_text()}"))
        return facts

    def sections(self, assessment: Assessment) -> Sequence["Section"]:
        from hwnas.tasks.anomaly.report import sections

        found = assessing.Measurements(**assessment.details)
        return sections(found, assessment.threshold)

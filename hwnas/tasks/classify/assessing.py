"""Where an integer model goes wrong: by class, under a real camera's faults, and one by one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.data.kinds import InputKind
from hwnas.data.scoring import draws_in, mean_score
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.assessment import MAX_DISTORTED, MAX_EXAMINED
from hwnas.runs.threshold import Threshold
from hwnas.tasks.calibration import TestRun
from hwnas.tasks.classify.answers import margins
from hwnas.tasks.classify.merging import are_right, as_scored

EXHIBITS, MORE_EXHIBITS = 12, 36  # in the report, and on the page of an evaluation
DISPUTED = 0.1  # a label is suspect where its chance is below this share of another class's

Exhibit = Mapping[str, Any]
"""An example whose label is disputed: its `name` and `label`, the `answer` with its `confidence`,
the chance `of_label`, how many `ties` have that confidence, and in base 64 a JPEG `picture` and any
WAV `sound`."""


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What the report shows of a classifier.

    Attributes:
        confusions: Each true class, an answer that it got, and how often.
        conditions: The accuracy under each fault of a real device.
        draws: How many independent draws the examples behind `conditions` are worth.
        answers: For each margin that occurs, from the highest down: it, how many answers reach it,
            and how many of those are wrong.
        blanks_unsure: The share of blank frames that are not sure.
        mistakes: The test examples that it gets wrong with most confidence.
        suspects: Training and validation examples whose label is likely wrong.
    """

    confusions: Sequence[Sequence[int]]
    conditions: Mapping[str, float]
    draws: float
    answers: Sequence[Sequence[int]]
    blanks_unsure: float | None
    mistakes: Sequence[Exhibit]
    suspects: Sequence[Exhibit]

    def sure_at(self, margin: int) -> Sequence[int]:
        """How many answers reach this margin, and how many of those are wrong."""
        return next((row[1:] for row in reversed(self.answers) if row[0] >= margin), (0, 0))

    def answered_text(self, threshold: Threshold) -> str:
        (count, wrong), total = self.sure_at(threshold.margin), self.answers[-1][1]
        if not count:
            return ""
        return (
            f"It is sure of {count:,} of the {total:,} test examples, and wrong on {wrong:,} of "
            "those."
        )


def measured(test: TestRun, threshold: Threshold) -> Measurements:
    model, dataset, examples, logits = test.model, test.dataset, test.examples, test.outputs
    pairs = Counter(zip(examples.labels.tolist(), logits.argmax(1).tolist(), strict=True))
    leads, wrong = margins(logits), ~are_right(logits.argmax(1), examples)
    suspects, seen = [], [("train", dataset.train), ("validation", dataset.validation)]
    for split, whole in seen if test.is_own else ():
        described = whole if whole.beliefs is None else whole.subset(whole.beliefs.sum(axis=1) > 0)
        some = described.divide(MAX_EXAMINED, 0, "suspects")[0]
        beliefs = model.chances(model.raw_logits(some)) if some.beliefs is None else some.beliefs
        suspects += _disputes(some, beliefs, test.names(split, some), model.classes, DISPUTED)
    names = test.names("test", examples)
    shown = EXHIBITS if test.is_own else MORE_EXHIBITS
    mistakes = _disputes(examples, model.chances(logits), names, model.classes, 1, shown)
    return Measurements(
        confusions=[[*pair, count] for pair, count in sorted(pairs.items())],
        conditions=conditions(model, test.inputs, dataset.balanced_metric) if test.is_own else {},
        draws=min(draws_in(as_scored(examples), dataset.balanced_metric), MAX_DISTORTED),
        answers=[
            [lead, int((leads >= lead).sum()), int(wrong[leads >= lead].sum())]
            for lead in np.unique(leads)[::-1].tolist()
        ],
        blanks_unsure=_blanks_unsure(model, threshold, dataset.kind),
        mistakes=mistakes,
        suspects=sorted(suspects, key=lambda one: -one["confidence"])[:EXHIBITS],
    )


def conditions(model: QuantizedModel, test: Examples, balanced: bool) -> dict[str, float]:
    """The accuracy under each device fault that the kind of input can imitate."""
    test, found = test.divide(MAX_DISTORTED, 0, "conditions")[0].resized(model.input_shape), {}
    for name, changed in test.kind.faults(test):
        is_right = are_right(model.raw_logits(test.holding(changed)).argmax(1), test)
        found[name] = mean_score(is_right, as_scored(test), balanced).accuracy
    return found


def _blanks_unsure(model: QuantizedModel, threshold: Threshold, kind: InputKind) -> float | None:
    if (blanks := kind.blanks(model.input_shape)) is None:
        return None
    logits = model.raw_logits(Examples.of(blanks, np.zeros(len(blanks))))
    is_quiet = np.isin(logits.argmax(1), threshold.events.quiet if threshold.events else ())
    return float(np.mean((margins(logits) < threshold.margin) | is_quiet))


def _disputes(
    split: Examples,
    chances: NDArray[np.floating],
    names: Sequence[str],
    classes: Sequence[str],
    below: float,
    most: int = EXHIBITS,
) -> list[Exhibit]:
    answers, best = chances.argmax(1), chances.max(1)
    own, shown = chances[np.arange(len(split)), split.labels], best.round(3)
    is_wrong = ~are_right(answers, split)
    disputed = np.flatnonzero((own <= below * best) & is_wrong)
    return [
        split.kind.display(split, int(i)).encoded()
        | {"name": names[i], "label": classes[split.labels[i]], "answer": classes[answers[i]]}
        | {"confidence": round(float(shown[i]), 3), "of_label": round(float(own[i]), 3)}
        | {"ties": int((shown[disputed] == shown[i]).sum())}
        for i in disputed[np.argsort(-best[disputed], kind="stable")[:most]]
    ]

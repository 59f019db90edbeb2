"""Where an integer model goes wrong: by class, under a real camera's faults, and one by one."""

import base64
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.kinds import Display, InputKind
from hwnas.data.scoring import accuracy, draws_in
from hwnas.runs.assessment import MAX_DISTORTED, Exhibit
from hwnas.runs.threshold import Threshold
from hwnas.training.sureness import margins
from hwnas.training.trained import TrainedModel

MAX_EXAMINED = 5000
EXHIBITS = 12
DISPUTED = 0.1  # a label is suspect where its chance is below this share of another class's


class _Dispute(NamedTuple):
    odds: float  # of the label against the answer
    exhibit: Exhibit


def measurements(
    model: TrainedModel,
    threshold: Threshold,
    dataset: Dataset,
    test: Examples,
    inputs: Examples,
    logits: NDArray[np.int64],
    names: Callable[[str, Examples], Sequence[str]],
) -> dict[str, Any]:
    """Fields of an `Assessment`. `inputs` are the test examples as the device has them, and
    `logits` are theirs. `names` gives what the user calls some examples of a split."""
    pairs = Counter(zip(test.labels.tolist(), logits.argmax(1).tolist(), strict=True))
    leads, wrong = margins(logits), logits.argmax(1) != test.labels
    suspects = []
    for split, whole in (("train", dataset.train), ("validation", dataset.validation)):
        described = whole if whole.beliefs is None else whole.subset(whole.beliefs.sum(axis=1) > 0)
        some = described.divide(MAX_EXAMINED, 0, "suspects")[0]
        beliefs = model.chances(model.raw_logits(some)) if some.beliefs is None else some.beliefs
        suspects += _disputes(some, beliefs, names(split, some), model.classes, DISPUTED)
    mistakes = _disputes(test, model.chances(logits), names("test", test), model.classes, 1)
    return {
        "confusions": [[*pair, count] for pair, count in sorted(pairs.items())],
        "conditions": conditions(model, inputs, dataset.balanced_metric),
        "draws": min(draws_in(test, dataset.balanced_metric), MAX_DISTORTED),
        "answers": [
            [lead, int((leads >= lead).sum()), int(wrong[leads >= lead].sum())]
            for lead in np.unique(leads)[::-1].tolist()
        ],
        "blanks_unsure": _blanks_unsure(model, threshold, dataset.kind),
        "mistakes": _worst(mistakes),
        "suspects": _worst(suspects),
    }


def conditions(model: TrainedModel, test: Examples, balanced: bool) -> dict[str, float]:
    """The accuracy under each fault of its kind of input."""
    test = test.divide(MAX_DISTORTED, 0, "conditions")[0].resized(model.input_shape)
    return {
        name: accuracy(model.raw_logits(test.holding(changed)).argmax(1), test, balanced)
        for name, changed in test.kind.faults(test)
    }


def _blanks_unsure(model: TrainedModel, threshold: Threshold, kind: InputKind) -> float | None:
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
) -> list[_Dispute]:
    answers, best = chances.argmax(1), chances.max(1)
    odds = chances[np.arange(len(split)), split.labels] / best
    disputed = np.flatnonzero((odds <= below) & (answers != split.labels))
    return [
        _Dispute(
            odds[i],
            Exhibit(
                names[i], classes[split.labels[i]], classes[answers[i]], round(float(best[i]), 3),
                *_as_texts(split.kind.display(split, int(i))),
            ),
        )
        for i in disputed[np.argsort(odds[disputed], kind="stable")[:EXHIBITS]]
    ]  # fmt: skip


def _worst(disputes: Sequence[_Dispute]) -> list[Exhibit]:
    return [one.exhibit for one in sorted(disputes, key=lambda one: one.odds)[:EXHIBITS]]


def _as_texts(display: Display) -> tuple[str, str | None]:
    picture, sound = (base64.b64encode(file or b"").decode() for file in display)
    return picture, sound or None

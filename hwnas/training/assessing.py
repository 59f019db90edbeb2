"""Where an integer model goes wrong: by class, under a real camera's faults, and one by one."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.distortions import blurred, lit, noisy
from hwnas.runs.assessment import Exhibit, Threshold
from hwnas.training.sureness import margins
from hwnas.training.trained import TrainedModel, accuracy, raw_batches

MAX_DISTORTED, MAX_EXAMINED = 1000, 5000
EXHIBITS, EXHIBIT_SIDE, BLANKS = 12, 96, 50
DISPUTED = 0.1  # a label is suspect where its chance is below this share of another class's
UNCHANGED, CAST = "Unchanged", "Red +10%, blue -10%"


class _Dispute(NamedTuple):
    odds: float  # of the label against the answer
    exhibit: Exhibit


def measurements(
    model: TrainedModel,
    threshold: Threshold,
    dataset: Dataset,
    test: Examples,
    logits: NDArray[np.int64],
    names: Callable[[str, Examples], Sequence[str]],
) -> dict[str, Any]:
    """Fields of an `Assessment`. `logits` are the test's, and `names` gives what the user calls
    some examples of a split."""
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
        "conditions": conditions(model, test, dataset.balanced_metric) if dataset.resizable else {},
        "answers": [
            [lead, int((leads >= lead).sum()), int(wrong[leads >= lead].sum())]
            for lead in np.unique(leads)[::-1].tolist()
        ],
        "blanks_unsure": _blanks_unsure(model, threshold) if dataset.resizable else None,
        "mistakes": _worst(mistakes),
        "suspects": _worst(suspects),
    }


def conditions(model: TrainedModel, test: Examples, balanced: bool) -> dict[str, float]:
    """The accuracy under each fault, which acts on the model's input."""
    test, rng = test.divide(MAX_DISTORTED, 0, "conditions")[0], np.random.default_rng(0)
    test = test.resized(model.input_shape)
    faults: dict[str, Callable[[Tensor], Tensor]] = {
        UNCHANGED: lambda images: images,
        "0.7 times the light": lambda images: lit(images, np.array([[0.7]])),
        "1.3 times the light": lambda images: lit(images, np.array([[1.3]])),
        CAST: lambda images: lit(images, np.array([[1.1, 1, 0.9]])),
        "Blur of 0.7 pixels": lambda images: blurred(images, 0.7),
        "Noise of 8 levels": lambda images: noisy(images, np.array([8.0]), rng),
    }
    if test.shape.channels != 3:
        del faults[CAST]

    def under(fault: Callable[[Tensor], Tensor]) -> float:
        changed = torch.cat([fault(images.float()).round().byte() for images in raw_batches(test)])
        split = replace(test, source=changed.permute(0, 2, 3, 1).numpy(), rows=np.arange(len(test)))
        return accuracy(model.raw_logits(split).argmax(1), test, balanced)

    return {name: under(fault) for name, fault in faults.items()}


def _blanks_unsure(model: TrainedModel, threshold: Threshold) -> float:
    """Of flat frames, half of them grey and half of any colour."""
    colours = np.random.default_rng(0).integers(
        256, size=(BLANKS, 1, 1, model.input_shape.channels)
    )
    colours[::2] = np.linspace(0, 255, BLANKS // 2).reshape(-1, 1, 1, 1)
    frames = colours.astype(np.uint8) * np.ones(model.input_shape, np.uint8)
    blanks = Examples.of(frames, np.zeros(BLANKS))
    return float(np.mean(margins(model.raw_logits(blanks)) < threshold.margin))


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
                _thumbnail(split.images(slice(i, i + 1))[0]),
            ),
        )
        for i in disputed[np.argsort(odds[disputed], kind="stable")[:EXHIBITS]]
    ]  # fmt: skip


def _worst(disputes: Sequence[_Dispute]) -> list[Exhibit]:
    return [one.exhibit for one in sorted(disputes, key=lambda one: one.odds)[:EXHIBITS]]


def _thumbnail(values: NDArray[Any]) -> str:
    if values.dtype != np.uint8:
        values = np.interp(values, (values.min(), values.max()), (0, 255))
    pixels = values if values.shape[2] == 3 else values.mean(axis=2)
    image = Image.fromarray(pixels.astype(np.uint8))
    image.thumbnail((EXHIBIT_SIDE, EXHIBIT_SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()

"""Turns a classifier's outputs into the answers that a device would give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.data.signals.listening import events_in, leads_in
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.threshold import Events
from hwnas.tasks.base import Played


@dataclass(frozen=True)
class Prediction:
    """`confidence` is the model's own chance of `label`. Only `sure` is calibrated. An event in a
    long recording has the `seconds` of its window's middle."""

    file: str
    label: str
    confidence: float
    sure: bool
    seconds: float | None = None


def margins(logits: NDArray[np.int64]) -> NDArray[np.int64]:
    """By how much the largest of each row leads the next."""
    return np.asarray(np.diff(np.sort(logits)[:, -2:])[:, 0])


def prediction(
    file: str, model: QuantizedModel, logits: NDArray[np.int64], margin: int
) -> Prediction:
    chances, is_sure = model.chances(logits), bool(margins(logits[None])[0] >= margin)
    return Prediction(
        file, model.classes[chances.argmax()], round(float(chances.max()), 4), is_sure
    )


def events(
    file: str, model: QuantizedModel, stretches: Sequence[Played], rules: Events
) -> Iterator[Prediction]:
    for logits, seconds in stretches:
        for label, peak, _ in events_in(leads_in(logits), rules):
            chance = round(float(model.chances(logits[peak])[label]), 4)
            yield Prediction(file, model.classes[label], chance, True, round(seconds(peak), 2))

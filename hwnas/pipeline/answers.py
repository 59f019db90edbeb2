"""Turns a classifier's outputs into the answers that a device would give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.data.signals.listening import events_in, leads_in
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.threshold import Threshold
from hwnas.training.sureness import margins

Outputs = NDArray[np.int64]
"""A row of the integer model's outputs for each input."""


class Answer(NamedTuple):
    label: str
    confidence: float
    sure: bool
    seconds: float | None = None


def answers_of(model: QuantizedModel, logits: Outputs, threshold: Threshold) -> list[Answer]:
    pairs = zip(model.chances(logits), margins(logits) >= threshold.margin, strict=True)
    return [
        Answer(model.classes[chances.argmax()], round(float(chances.max()), 4), bool(is_sure))
        for chances, is_sure in pairs
    ]


def stream_answers(
    model: QuantizedModel,
    stretches: Sequence[tuple[Outputs, Callable[[int], float]]],
    threshold: Threshold,
) -> list[Answer]:
    """The events of a long recording, or if it has none, one answer for the whole. A stretch has
    the outputs of its decisions, and gives the seconds of each from its number."""
    assert threshold.events is not None
    events = []
    for logits, seconds in stretches:
        for label, peak, _ in events_in(leads_in(logits), threshold.events):
            chance = round(float(model.chances(logits[peak, None])[0, label]), 4)
            events.append(Answer(model.classes[label], chance, True, round(seconds(peak), 2)))
    mean = np.concatenate([logits for logits, _ in stretches]).mean(axis=0, keepdims=True)
    return events or answers_of(model, mean.round().astype(np.int64), threshold)

"""Scores that judge how well logits rank the classes, whatever their confidence."""

import math
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from hwnas.data.scoring import example_weights

Floats = NDArray[np.float64]
LOG_FACTORS = -3, 5


def best_factor(logits: Floats, labels: NDArray[np.int64], balanced: bool) -> tuple[float, float]:
    """The factor on the logits that gives the least cross-entropy, and that cross-entropy."""
    weights = example_weights(labels, balanced)

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * logits, axis=1)[np.arange(len(labels)), labels]
        return -float(np.average(logs, weights=weights))

    best = minimize_scalar(loss, bounds=LOG_FACTORS, method="bounded")
    return float(np.exp(best.x)), float(best.fun)


class Likelihood(Callback):
    """The geometric mean of the chances that a module gives the validation labels, at its best
    temperature. Without that, a network too weak to be confident would beat one that overfits."""

    def __init__(self, balanced: bool) -> None:
        self._balanced = balanced
        self._seen: list[tuple[torch.Tensor, torch.Tensor]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, *rest: Any
    ) -> None:
        self._seen.append((pl_module(batch.images).cpu().double(), batch.labels.cpu()))

    def value(self) -> float:
        logits, labels = (torch.cat(pieces).numpy() for pieces in zip(*self._seen, strict=True))
        return math.exp(-best_factor(logits, labels, self._balanced)[1])

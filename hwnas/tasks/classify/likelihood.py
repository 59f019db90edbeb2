"""Scores that judge how well logits rank the classes, whatever their confidence."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from hwnas.data.scoring import example_weights
from hwnas.runs.scores import ERRORS, Estimate, interval_of
from hwnas.tasks.probing import Floats

LOG_FACTORS = -3, 5


def best_factor(logits: Floats, labels: NDArray[np.int64], balanced: bool) -> tuple[float, float]:
    """The factor on the logits that gives the least cross-entropy, and that cross-entropy."""
    weights = example_weights(labels, balanced)

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * logits, axis=1)[np.arange(len(labels)), labels]
        return -float(np.average(logs, weights=weights))

    best = minimize_scalar(loss, bounds=LOG_FACTORS, method="bounded")
    return float(np.exp(best.x)), float(best.fun)


def likelihood(logits: Floats, labels: NDArray[np.int64], balanced: bool, draws: float) -> Estimate:
    """The geometric mean of the chances of the labels, at the best temperature. Without that, a
    network too weak to be confident would beat one that overfits. It is no share of successes, so
    its interval comes from the spread of the losses, over the `draws` that they are worth."""
    factor, mean = best_factor(logits, labels, balanced)
    losses = -log_softmax(factor * logits, axis=1)[np.arange(len(labels)), labels]
    variance = np.average((losses - mean) ** 2, weights=example_weights(labels, balanced))
    reach = ERRORS * math.sqrt(variance / draws)
    # Few examples may lack the rare hard ones, each of which would cost about a toss-up.
    unseen = math.log(logits.shape[1]) * (1 - interval_of(1, draws)[0])
    ends = math.exp(-mean - reach - unseen), math.exp(-max(0, mean - reach))
    return Estimate(round(math.exp(-mean), 6), [round(end, 6) for end in ends])

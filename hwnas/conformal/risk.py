"""Conformal risk control (Angelopoulos et al., 2022): a threshold at which the expected loss of a
new draw is at most a chosen share. Each draw's loss lies in [0, 1], and never rises as the
threshold falls."""

import math

import numpy as np
from numpy.typing import NDArray


def risk_bounds(mean_losses: NDArray[np.floating], draws: int) -> NDArray[np.floating]:
    """The mean loss at each threshold, had there been one more draw with the worst loss."""
    return np.asarray((draws * mean_losses + 1) / (draws + 1))


def fewest_draws(risk: float) -> int:
    """With fewer, not even draws with no loss can show this risk."""
    return math.ceil(1 / risk - 1 - 1e-9)


def controlled(bounds: NDArray[np.floating], risk: float) -> int:
    """Of thresholds from the lowest up, the highest whose bound is within `risk`. If there is
    none, it is the highest that does as well as the lowest."""
    return int(np.flatnonzero(bounds <= max(risk, bounds[0]) + 1e-12)[-1])


def confident_bound(bound: float, draws: int, confidence: float) -> float:
    """`bound` holds on average over the draws too. This holds for one threshold that came from
    them, with that confidence. It is the Clopper-Pearson limit of the loss that `bound` admits."""
    from scipy.special import betaincinv

    loss = bound * (draws + 1) - 1
    return float(betaincinv(loss + 1, draws - loss, confidence)) if loss < draws else 1.0

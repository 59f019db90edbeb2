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


def controlled(bounds: NDArray[np.floating], risk: float) -> tuple[int, float]:
    """Of thresholds from the lowest up, the highest whose bound is within `risk`, and that risk.
    If there is none, the lowest and its own bound, which then holds on average in its place."""
    within = np.flatnonzero(bounds <= risk + 1e-12)
    return (int(within[-1]), risk) if len(within) else (0, float(bounds[0]))

"""(epsilon, delta)-PAC elimination on a fixed frontier."""

import math
from collections.abc import Callable

import numpy as np

from hwnas.support.errors import require


def radius(samples: int, arms: int, delta: float, sigma: float) -> float:
    """How near every arm's mean stays to its expectation at every count, with chance 1 - delta."""
    return sigma * math.sqrt(2 * math.log(arms * math.pi**2 * samples**2 / (3 * delta)) / samples)


def eliminate(
    score: Callable[[int], float],
    arms: int,
    samples: int,
    *,
    bias: float,
    sigma: float,
    delta: float = 0.05,
    epsilon: float = 0.0,
) -> list[int]:
    """Prunes a fixed frontier with no calibration, given a bound L on the scorer's bias. It returns
    the arms that survive. With probability 1 - delta, they include all within `epsilon` of the
    best.

    After n scores of each of K arms, let r(n) = sigma √(2 ln(K π² n² / 3 delta) / n). An arm's mean
    misses its expectation by more than r(n) with probability at most 6 delta / (K π² n²), which
    sums to delta over all arms and all n. An arm is dropped when it trails the leader by more than
    2 r(n) + 2 L + epsilon, and it is then truly worse by more than epsilon.

    An arm whose true gap exceeds 4 L + epsilon is dropped, at the latest when 4 r(n) is below the
    excess. Bias can hide a gap of up to 2 L from any rule. Between those gaps, the better arm leads
    in the end, but the other may survive. These are the cases of Table 5 in Qian et al. (2026).

    Args:
        score: One observation of the arm with that index.
        arms: The number of arms.
        samples: The most observations of each.
        bias: L, the most by which an arm's expected score differs from its true value.
        sigma: The noise's sub-Gaussian scale. For scores between 0 and 1, 0.5 always holds.
        delta: The tolerated chance of failure.
        epsilon: Gaps in true value up to this do not matter.
    """
    require(arms > 0 and samples > 0, "Elimination needs arms and samples above 0.")
    require(0 < delta < 1, f"delta must lie strictly between 0 and 1, not {delta}.")
    require(min(bias, sigma, epsilon) >= 0, "bias, sigma and epsilon must be 0 or more.")
    alive, totals = np.arange(arms), np.zeros(arms)
    for count in range(1, samples + 1):
        if len(alive) == 1:
            break
        totals[alive] += [score(arm) for arm in alive.tolist()]
        means = totals[alive] / count
        require(np.isfinite(means).all(), "The scorer returned something that is not finite.")
        alive = alive[
            means.max() - means <= 2 * (radius(count, arms, delta, sigma) + bias) + epsilon
        ]
    return [int(arm) for arm in alive]

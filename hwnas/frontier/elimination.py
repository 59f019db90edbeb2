"""(epsilon, delta)-PAC elimination on a fixed frontier. docs/frontier.md has the derivation."""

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
    """The arms that survive. With chance 1 - delta they include all within `epsilon` of the best.

    Args:
        score: One observation of the arm with that index.
        arms: How many there are.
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

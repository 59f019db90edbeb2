"""Guided's optimistic bound on the reward."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal.base import Array
from hwnas.conformal.kernel import Kernel, Posterior, RankWarp
from hwnas.objectives import Objective
from hwnas.trials.trial import Costs

MAX_FITTED = 400
MAX_TUNED = 150
TUNING_STEPS = 25
PRIOR_RESIDUALS = 10  # how many residuals the model's own width counts for


@dataclass(frozen=True)
class Leaves:
    """Candidates to score: their encodings, and what is known of their rewards before training."""

    x: Array
    penalties: Array
    costs: Sequence[Costs]  # empty where the penalties tell all
    objective: Objective

    def __getitem__(self, rows: NDArray[np.intp]) -> "Leaves":
        costs = [self.costs[row] for row in rows] if self.costs else []
        return Leaves(self.x[rows], self.penalties[rows], costs, self.objective)

    def rewards(self, accuracies: Array) -> Array:
        pairs = zip(accuracies.tolist(), self.costs, strict=True)
        return np.array([self.objective.reward(*pair) for pair in pairs])


def tuning_size(observations: int) -> int:
    """The kernel is tuned on this many of the first observations. The steps widen as data grows,
    and depend on the count alone, so that a resumed run tunes the same kernel."""
    step = 1 << max(0, observations.bit_length() - 3)
    return observations - observations % step


def informative(accuracies: Array, most: int) -> Sequence[int]:
    """All rows if they are few enough; otherwise the best half, and an even spread of the rest."""
    order = np.argsort(-accuracies, kind="stable")
    if len(order) <= most:
        return list(range(len(order)))
    spread = np.linspace(most // 2, len(order) - 1, most - most // 2).astype(int)
    return [*order[: most // 2], *order[spread]]


def tuned_kernel(prior: Kernel, x: Array, accuracies: Array) -> Kernel:
    rows = informative(accuracies, MAX_TUNED)
    return prior.tuned(x[rows], RankWarp(accuracies).scores(accuracies)[rows], TUNING_STEPS)


class OptimisticBound:
    """The mean plus a multiple of the deviation, which leave-one-out residuals calibrate."""

    def __init__(
        self, kernel: Kernel, x: Array, accuracies: Array, pending: Array, optimism: float
    ) -> None:
        self._warp = RankWarp(accuracies)
        rows = informative(accuracies, MAX_FITTED)
        x, y = x[rows], self._warp.scores(accuracies)[rows]
        self._posterior = Posterior(kernel, x, y)
        means, deviations = self._posterior.leave_one_out()
        squares = np.square((y - means) / deviations).sum()
        self._multiplier = (
            optimism * ((squares + PRIOR_RESIDUALS) / (len(y) + PRIOR_RESIDUALS)) ** 0.5
        )
        if len(pending):
            # Expecting running trials to disappoint spreads a batch out.
            means, deviations = self._posterior.predict(pending)
            expected = np.minimum(means - deviations / 2, np.quantile(y, 0.75))
            x, y = np.vstack([x, pending]), np.r_[y, expected]
            self._posterior = Posterior(kernel, x, y, exact=len(pending))

    def __call__(self, leaves: Leaves) -> Array:
        means, deviations = self._posterior.predict(leaves.x)
        return best_rewards(leaves, self._warp, means, self._multiplier * deviations)


def best_rewards(leaves: Leaves, warp: RankWarp, means: Array, reach: Array) -> Array:
    """The most that each could earn with a normal score within `reach` of its mean."""
    if not leaves.costs:
        return warp.values(means + reach) - leaves.penalties
    # A user's reward may fall as accuracy rises, or be undefined outside 0 to 1.
    are_shares = warp.extent[0] >= 0 and warp.extent[1] <= 1
    limits = (1e-9, 1 - 1e-9) if are_shares else (-np.inf, np.inf)
    ends = (warp.values(means + sign * reach).clip(*limits) for sign in (1, -1))
    return np.asarray(np.maximum(*map(leaves.rewards, ends)))

"""Predicts final scores from first rungs, for the scouting that docs/methods.md describes."""

import numpy as np

from hwnas.conformal.base import Array
from hwnas.conformal.kernel import Kernel, Posterior, RankWarp
from hwnas.proposers.guided.model import Leaves, best_rewards, informative

MAX_FITTED = 200
FEWEST_FINALS = 3
# In normal scores of the first rung: the share that carries to the end, the spread of the finals,
# which are all of good candidates, and the spread of what the rung leaves unexplained.
CARRY, FINAL_SPREAD, REST_SPREAD = 0.7, 0.6, 0.7


class ScoutedBound:
    """One process models the first rung, and another what that leaves of the final score. The rows
    of `x` have `early` scores, and `finals` holds NaN for those that went no further."""

    def __init__(
        self, prior: Kernel, kernel: Kernel, x: Array, early: Array, finals: Array, optimism: float
    ) -> None:
        self._optimism, self._warp = optimism, RankWarp(early)
        scores, rows = self._warp.scores(early), informative(early, MAX_FITTED)
        self._early_warp, self._first = self._warp, Posterior(kernel, x[rows], scores[rows])
        self._rest: Posterior | None = None
        if (ended := np.flatnonzero(~np.isnan(finals))[-MAX_FITTED:]).size >= FEWEST_FINALS:
            self._warp = RankWarp(finals[ended])
            carried = CARRY * self._denoised(x[ended], early[ended])
            rest = FINAL_SPREAD * self._warp.scores(finals[ended]) - carried
            self._offset = rest.mean()
            self._rest = Posterior(prior, x[ended], (rest - self._offset) / REST_SPREAD)

    def __call__(self, leaves: Leaves) -> Array:
        """Bounds new candidates' rewards. It is optimistic only about their first rung."""
        means, deviations = self._first.predict(leaves.x)
        if self._rest:
            means = self._at_the_end(leaves, means)[0]
            deviations *= CARRY / FINAL_SPREAD
        return best_rewards(leaves, self._warp, means, self._optimism * deviations)

    def after_rung(self, leaves: Leaves, early: Array) -> Array:
        means, deviations = self._at_the_end(leaves, self._denoised(leaves.x, early))
        return best_rewards(leaves, self._warp, means, self._optimism * deviations)

    def _denoised(self, x: Array, early: Array) -> Array:
        return (self._early_warp.scores(early) + self._first.predict(x)[0]) / 2

    def _at_the_end(self, leaves: Leaves, early: Array) -> tuple[Array, Array]:
        """Predicts final scores from first rungs. Until a few have finished, they are the same."""
        if not self._rest:
            return early, np.zeros(len(early))
        rest, doubt = (REST_SPREAD * values for values in self._rest.predict(leaves.x))
        return (CARRY * early + rest + self._offset) / FINAL_SPREAD, doubt / FINAL_SPREAD

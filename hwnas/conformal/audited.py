"""ACI whose coverage holds over all proposals, and not only over those that it accepts."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from hwnas.conformal.accuracy_model import AuditedFilter
from hwnas.conformal.base import Array, Bound, Query, require


class AuditedACI(AuditedFilter):
    """Eq. 6 with audits, inverse-probability weights, and a step in units of the residuals' size.

    Args:
        delta: The long-run share of all proposals whose reward exceeds the bound.
        step: The step size, in predicted standard deviations.
    """

    default_audit_rate = 0.2

    def __init__(self, delta: float = 0.1, step: float = 0.05) -> None:
        super().__init__(delta)
        require(0 < step < np.inf, f"filter.step must be above 0, not {step}.")
        self.step = step

    def on_calibrate(self) -> None:
        super().on_calibrate()
        self.multiplier = float(ndtri(1 - self.delta))

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array]:
        means, deviations = self._model.predict(queries)
        scores = means + np.array([[self.multiplier], [0], [1]]) * deviations
        values, predictions, one_above = self._model.rewards(queries, scores)
        return values, predictions, one_above - predictions

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        self.multiplier += self.step * weight * ((reward > issued.value) - self.delta)
        self._model.refit(self.seen_queries, self.seen_rewards)

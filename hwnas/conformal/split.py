"""Split conformal bounds (section 3.3.3): the static baselines, and every other filter's start."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone

from hwnas.conformal.base import Array, Bound, Filter, Query, feature_matrix, require
from hwnas.conformal.mlp import Surrogate, fit_surrogate


class Split(Filter):
    """Eq. 5: the surrogate plus a quantile of held-out residuals, fixed after the warm-up.

    Args:
        delta: The tolerated failure rate of the bound.
        surrogate: Any scikit-learn regressor. Null is the paper's MLP.
        standardize: Fit it to rewards of mean 0 and deviation 1. Null means true.
    """

    def __init__(
        self,
        delta: float = 0.1,
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(delta)
        if hasattr(surrogate, "_parameter_constraints"):
            clone(surrogate)._validate_params()  # now, and not after the warm-up has been trained
        self.surrogate, self.standardize = surrogate, standardize

    def calibrate(
        self, candidates: Sequence[Query] | ArrayLike, rewards: ArrayLike, seed: int = 0
    ) -> None:
        self._fits_by_seed: dict[int, tuple[bytes, Surrogate]] = {}
        super().calibrate(candidates, rewards, seed)

    def on_calibrate(self) -> None:
        self.offset = self._quantile(self._fit_first_half())

    def _fit_first_half(self) -> Array:
        """Fits the surrogate, and returns its absolute residuals on the second half."""
        features, rewards = feature_matrix(self.seen_queries), np.array(self.seen_rewards)
        self._calibrated_at, half = len(rewards), len(rewards) // 2
        self._model = self._fitted_surrogate(features[:half], rewards[:half], self.calibration_seed)
        return np.asarray(abs(rewards[half:] - self._model.predict(features[half:])))

    def _fitted_surrogate(self, features: Array, targets: Array, seed: int) -> Surrogate:
        """Reuses a seed's last fit if it can: the first half grows only every second result."""
        data = features.tobytes() + targets.tobytes()
        if seed not in self._fits_by_seed or self._fits_by_seed[seed][0] != data:
            standardize = self.standardize is None or self.standardize
            model = fit_surrogate(self.surrogate, features, targets, seed, standardize)
            self._fits_by_seed[seed] = data, model
        return self._fits_by_seed[seed][1]

    def _quantile(self, scores: Array) -> float:
        return float(np.quantile(scores, 1 - self.delta))

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array | float]:
        predictions = self._model.predict(feature_matrix(queries))
        return predictions + self._offsets(queries), predictions, 1.0

    def _offsets(self, queries: Sequence[Query]) -> Array | float:
        return self.offset


class SplitRecal(Split):
    """`Split`, calibrated again on all data so far after every `period` evaluations.

    Args:
        delta: The tolerated failure rate of the bound.
        period: Evaluations between calibrations.
        surrogate: Any scikit-learn regressor. Null is the paper's MLP.
        standardize: Fit it to rewards of mean 0 and deviation 1. Null means true.
    """

    def __init__(
        self,
        delta: float = 0.1,
        period: int = 50,
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(delta, surrogate, standardize)
        require(period >= 1, f"filter.period must be 1 or more, not {period}.")
        self.period = period

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        if len(self.seen_rewards) - self._calibrated_at >= self.period:
            self.on_calibrate()

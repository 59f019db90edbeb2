"""The paper's Bayesian baseline (section 3.3.8)."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from hwnas.conformal.base import Array, Bound, Filter, Query, feature_matrix


class GaussianProcess(Filter):
    """Eq. 12: the upper confidence bound of a process with an RBF plus white-noise kernel.

    It is conditioned on every result as it arrives, and has no coverage guarantee.

    Args:
        delta: The nominal failure rate of the bound.
        period: Evaluations between fits of the kernel's parameters by marginal likelihood.
    """

    def __init__(self, delta: float = 0.1, period: int = 50) -> None:
        super().__init__(delta)
        if period < 1:
            raise ValueError(f"filter.period must be 1 or more, not {period}.")
        self.period = period

    @property
    def min_warmup(self) -> int:
        return 2

    def _calibrate(self) -> None:
        self._kernel = RBF() + WhiteKernel()
        self._tune()

    def _tune(self) -> None:
        self._model = self._fit(optimizer="fmin_l_bfgs_b")
        self._kernel, self._tuned_at = self._model.kernel_, len(self._rewards)

    def _fit(self, optimizer: str | None) -> GaussianProcessRegressor:
        model = GaussianProcessRegressor(self._kernel, optimizer=optimizer, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(feature_matrix(self._queries), self._rewards)

    def _bounds(self, queries: Sequence[Query], tau: float | None) -> tuple[Array, Array, Array]:
        if len(self._model.X_train_) < len(self._rewards):
            self._model = self._fit(optimizer=None)
        means, deviations = self._model.predict(feature_matrix(queries), return_std=True)
        return means + ndtri(1 - self.delta) * deviations, np.asarray(means), deviations

    def _update(self, issued: Bound, reward: float, weight: float) -> None:
        if len(self._rewards) - self._tuned_at >= self.period:
            self._tune()

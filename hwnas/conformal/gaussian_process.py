"""The paper's Bayesian baseline (section 3.3.8)."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from hwnas.conformal.base import Array, Bound, Filter, Query, feature_matrix, require


class GaussianProcess(Filter):
    """Eq. 12: the upper confidence bound of a process with an RBF plus white-noise kernel.

    It is conditioned on every result as it arrives, and has no coverage guarantee.

    Args:
        delta: The nominal failure rate of the bound.
        period: Evaluations between fits of the kernel's parameters by marginal likelihood.
    """

    def __init__(self, delta: float = 0.1, period: int = 50) -> None:
        super().__init__(delta)
        require(period >= 1, f"filter.period must be 1 or more, not {period}.")
        self.period = period

    @property
    def min_warmup(self) -> int:
        return 2

    def on_calibrate(self) -> None:
        self._kernel = RBF() + WhiteKernel()
        self._tune()

    def _tune(self) -> None:
        model = GaussianProcessRegressor(self._kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(feature_matrix(self.seen_queries), self.seen_rewards)
        self._kernel, self._tuned_at = model.kernel_, len(self.seen_rewards)
        self._x = model.X_train_
        self._whiten = solve_triangular(model.L_, np.eye(len(self._x)), lower=True)

    def _condition_on(self, row: Array) -> None:
        """Grows the inverse Cholesky factor by a row, which is far cheaper than factoring again."""
        [cross], [variance] = self._explain(row[None])
        self._whiten = np.pad(self._whiten, (0, 1))
        self._whiten[-1] = np.r_[-cross @ self._whiten[:-1, :-1], 1] / variance**0.5
        self._x = np.vstack([self._x, row])

    def _explain(self, rows: Array) -> tuple[Array, Array]:
        """Each row's whitened covariances with the data, and the variance that is left."""
        cross = self._kernel(rows, self._x) @ self._whiten.T
        return cross, np.maximum(self._kernel.diag(rows) - np.square(cross).sum(axis=1), 1e-10)

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array]:
        for query in self.seen_queries[len(self._x) :]:
            self._condition_on(query.features)
        rewards = np.array(self.seen_rewards)
        cross, variances = self._explain(feature_matrix(queries))
        means = rewards.mean() + cross @ (self._whiten @ (rewards - rewards.mean()))
        deviations = np.sqrt(variances) * (rewards.std() or 1)
        return means + ndtri(1 - self.delta) * deviations, means, deviations

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        if len(self.seen_rewards) - self._tuned_at >= self.period:
            self._tune()

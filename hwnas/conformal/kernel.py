"""A Gaussian process for few, noisy observations, on scores that are first made normal by rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special, stats

from hwnas.conformal.base import Array, Query, feature_matrix

BLOCK_ENTRIES = 16_000
PRIOR_SPREAD = 1.0  # of each parameter's logarithm
MIN_NOISE = 1e-4


class RankWarp:
    """A rising map from the values seen to normal scores, continued in a line beyond them.

    A few broken networks at chance accuracy would otherwise drown the differences near the top.
    """

    def __init__(self, values: Array) -> None:
        scores = special.ndtri(stats.rankdata(values) / (len(values) + 1))
        knots, first = np.unique(values, return_index=True)
        scores, self.extent = scores[first], (float(knots[0]), float(knots[-1]))
        middle = len(knots) // 2
        fallback = max(abs(knots[0]), 1.0) * 0.01  # all values are equal: any slope is a guess
        low, high = (
            (knots[b] - knots[a]) / (scores[b] - scores[a]) if b > a else fallback
            for a, b in ((0, middle), (min(middle, max(len(knots) - 2, 0)), len(knots) - 1))
        )
        far = 1e6
        self._values = np.r_[knots[0] - far * low, knots, knots[-1] + far * high]
        self._scores = np.r_[scores[0] - far, scores, scores[-1] + far]

    def scores(self, values: Array) -> Array:
        return np.interp(values, self._values, self._scores)

    def values(self, scores: Array) -> Array:
        return np.interp(scores, self._scores, self._values)


@dataclass(frozen=True)
class Kernel:
    """A Matérn-5/2 term, a linear term, a constant and noise.

    Columns in one group share a distance weight and a linear weight. `parameters` holds the
    distance weights, the linear weights, the Matérn amplitude and the noise variance.
    """

    groups: NDArray[np.intp]
    parameters: Array

    @classmethod
    def prior(cls, groups: NDArray[np.intp], distance: Array, linear: Array) -> "Kernel":
        return cls(groups, np.r_[distance, linear, 0.6, 0.03])

    @property
    def noise(self) -> float:
        return float(self.parameters[-1]) + MIN_NOISE

    def _weights(self) -> tuple[Array, Array]:
        distance, linear = self.parameters[:-2].reshape(2, -1)
        return distance[self.groups], linear[self.groups]

    def _radii(self, a: Array, b: Array) -> Array:
        """Weighted distances, times the square root of 5."""
        weights = 5 * self._weights()[0]
        squares = a @ (b * (-2 * weights)).T
        squares += ((a * a) @ weights)[:, None]
        squares += (b * b) @ weights
        return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))

    def _matern(self, radii: Array) -> Array:
        # In place: for thousands of candidates, temporaries would take most of the time.
        values = radii / 3
        values += 1
        values *= radii
        values += 1
        values *= np.exp(np.log(self.parameters[-2]) - radii)
        return values

    def _linear(self, a: Array, b: Array) -> Array:
        return np.asarray(a @ (b * self._weights()[1]).T + 1)

    def __call__(self, a: Array, b: Array) -> Array:
        return self._matern(self._radii(a, b)) + self._linear(a, b)

    def diagonal(self, x: Array) -> Array:
        return np.asarray(self.parameters[-2] + (x * x) @ self._weights()[1] + 1)

    def loss(self, x: Array, y: Array) -> tuple[float, Array]:
        """The negative log marginal likelihood, and its gradient in the parameters' logarithms."""
        radii = self._radii(x, x)
        matern = self._matern(radii)
        gram = matern + self._linear(x, x)
        slope = -5 / 6 * self.parameters[-2] * (1 + radii) * np.exp(-radii)  # in distance squared
        factor = linalg.cholesky(gram + self.noise * np.eye(len(y)), lower=True, check_finite=False)
        inverse = linalg.cho_solve((factor, True), np.eye(len(y)), check_finite=False)
        alpha = inverse @ y
        by_gram = (inverse - np.outer(alpha, alpha)) / 2
        by_square = by_gram * slope
        by_distance = 2 * (by_square.sum(1) @ (x * x) - np.sum(x * (by_square @ x), axis=0))
        by_linear = np.sum(x * (by_gram @ x), axis=0)
        count = len(self.parameters) // 2 - 1
        gradient = np.r_[
            np.bincount(self.groups, by_distance, count),
            np.bincount(self.groups, by_linear, count),
            np.sum(by_gram * matern) / self.parameters[-2],
            np.trace(by_gram),
        ]
        return float(y @ alpha / 2 + np.log(np.diag(factor)).sum()), gradient * self.parameters

    def tuned(self, x: Array, y: Array, steps: int = 20) -> "Kernel":
        """The most probable kernel, under a log-normal prior that is centred on this one."""
        centre = np.log(self.parameters)

        def objective(logs: Array) -> tuple[float, Array]:
            loss, gradient = Kernel(self.groups, np.exp(logs)).loss(x, y)
            pull = (logs - centre) / PRIOR_SPREAD**2
            return loss + float(pull @ (logs - centre)) / 2, gradient + pull

        bounds = [(value - 6, value + 6) for value in centre]
        options = {"maxfun": steps, "ftol": 1e-4}
        result = optimize.minimize(
            objective, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return Kernel(self.groups, np.exp(result.x))


class Posterior:
    """The process, given the targets `y` at the rows of `x`. The last `exact` have no noise."""

    def __init__(self, kernel: Kernel, x: Array, y: Array, exact: int = 0) -> None:
        self.kernel, self._x, self._y = kernel, x, y
        gram = kernel(x, x) + np.diag(np.repeat([kernel.noise, MIN_NOISE], [len(x) - exact, exact]))
        factor = linalg.cholesky(gram, lower=True, check_finite=False)
        self._whiten = linalg.lapack.dtrtri(factor, lower=True)[0]
        self._alpha = self._whiten.T @ (self._whiten @ y)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of a new observation at each row."""
        if len(x) > (step := max(64, BLOCK_ENTRIES // len(self._x))):  # blocks stay in the cache
            means, deviations = np.hstack(
                [self.predict(x[start : start + step]) for start in range(0, len(x), step)]
            )
            return means, deviations
        cross = self.kernel(x, self._x)
        explained = np.square(cross @ self._whiten.T).sum(axis=1)
        variance = np.maximum(self.kernel.diagonal(x) - explained, 0) + self.kernel.noise
        return cross @ self._alpha, np.sqrt(variance)

    def leave_one_out(self) -> tuple[Array, Array]:
        """What `predict` would give at each observed row, had that row been left out."""
        variances = 1 / np.square(self._whiten).sum(axis=0)
        return self._y - self._alpha * variances, np.sqrt(variances)


class CostScale:
    """Puts costs on a standardized log scale, on which zero and tiny outliers stay close."""

    def __init__(self, reference: Array) -> None:
        self._floor = np.median(np.abs(reference), axis=0) * 0.05 + 1e-12
        logs = np.arcsinh(reference / self._floor)
        self._centre, self._unit = logs.mean(axis=0), np.maximum(logs.std(axis=0), 0.1)

    def __call__(self, costs: Array) -> Array:
        return np.asarray((np.arcsinh(costs / self._floor) - self._centre) / self._unit)


class QueryScale:
    """Centres features and divides them by their ranges in `reference`, and scales costs by
    `CostScale`. With `shrink`, the features' variances add up to 1 at most."""

    def __init__(self, reference: Sequence[Query], shrink: bool = False) -> None:
        features = feature_matrix(reference)
        spans = np.ptp(features, axis=0)
        self._centre, self._unit = features.mean(axis=0), np.where(spans > 0, spans, 1)
        if shrink:
            self._unit = self._unit * max((features / self._unit).var(axis=0).sum(), 1.0) ** 0.5
        self._cost_scale = CostScale(np.array([query.costs for query in reference]))

    def __call__(self, queries: Sequence[Query]) -> tuple[Array, Array]:
        costs = self._cost_scale(np.array([query.costs for query in queries]))
        return (feature_matrix(queries) - self._centre) / self._unit, costs

"""The paper's online filters (sections 3.3.4 to 3.3.7), after Gibbs and Candès (2021).

Each step is multiplied by the inverse of the chance of evaluation. That is 1 without audits, which
leaves the paper's equations as they are.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
from sklearn.base import RegressorMixin

from hwnas.conformal.base import Array, Bound, Query, feature_matrix, require
from hwnas.conformal.split import Split

MIN_SCALE = 1e-3


class ACI(Split):
    """Eq. 6: the offset rises when a reward exceeds its bound, and sinks otherwise.

    Args:
        delta: The tolerated failure rate of the bound.
        gamma: The step size, in units of reward.
        surrogate: Any scikit-learn regressor. Null is the paper's MLP.
        standardize: Fit it to rewards of mean 0 and deviation 1. Null means true.
    """

    def __init__(
        self,
        delta: float = 0.1,
        gamma: float = 0.05,
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(delta, surrogate, standardize)
        require(0 < gamma < math.inf, f"filter.gamma must be above 0, not {gamma}.")
        self.gamma = gamma

    def _step(self, issued: Bound, reward: float, weight: float) -> float:
        return self.gamma * weight * ((reward > issued.value) - self.delta)

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        self.offset += self._step(issued, reward, weight)


class AgACI(Split):
    """Eq. 8: one ACI expert for each step size, averaged with Hedge weights (Zaffran et al., 2022).

    Args:
        delta: The tolerated failure rate of the bound.
        gammas: The experts' step sizes.
        surrogate: Any scikit-learn regressor. Null is the paper's MLP.
        standardize: Fit it to rewards of mean 0 and deviation 1. Null means true.
    """

    def __init__(
        self,
        delta: float = 0.1,
        gammas: Sequence[float] = (0.01, 0.02, 0.05, 0.1, 0.2),
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(delta, surrogate, standardize)
        if not gammas or not all(0 < gamma < math.inf for gamma in gammas):
            raise ValueError(f"filter.gammas must be one or more numbers above 0, not {gammas}.")
        self.gammas = gammas

    def on_calibrate(self) -> None:
        super().on_calibrate()
        self._experts = np.full(len(self.gammas), self.offset)
        self._log_weights = np.zeros(len(self.gammas))
        self._steps = 0

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        self._steps += 1
        excess = reward - issued.prediction - self._experts
        losses = np.where(excess >= 0, (1 - self.delta) * excess, -self.delta * excess)
        if spread := np.ptp(losses):
            rate = math.sqrt(8 * math.log(len(self.gammas)) / self._steps)
            self._log_weights -= weight * rate * (losses - losses.min()) / spread
        self._experts += weight * np.array(self.gammas) * ((excess > 0) - self.delta)
        weights = np.exp(self._log_weights - self._log_weights.max())
        self.offset = float(np.average(self._experts, weights=weights))


class Normalized(ACI):
    """Eqs. 9 and 10: ACI on the multiplier of a learned width, which differs by candidate.

    Args:
        delta: The tolerated failure rate of the bound.
        gamma: The step size of the multiplier.
        refit_period: Evaluations between fresh calibrations on all data. Null means never. The
            paper's directed searches use 1.
        surrogate: Any scikit-learn regressor, used for both the mean and the width. Null is the
            paper's MLP.
        standardize: Fit both to targets of mean 0 and deviation 1. Null means true.
        keep_steps: Add every ACI step so far to the multiplier that a refit gives, so that Eq. 7
            holds across refits. Null means true.
    """

    learns_widths = True

    def __init__(
        self,
        delta: float = 0.1,
        gamma: float = 0.05,
        refit_period: int | None = None,
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
        keep_steps: bool | None = None,
    ) -> None:
        super().__init__(delta, gamma, surrogate, standardize)
        if refit_period is not None and refit_period < 1:
            raise ValueError(f"filter.refit_period must be 1 or more, not {refit_period}.")
        self.refit_period, self.keep_steps = refit_period, keep_steps

    def on_calibrate(self) -> None:
        residuals = self._fit_first_half()
        features, half = feature_matrix(self.seen_queries), len(self.seen_rewards) // 2
        errors = self._width_targets(features[:half], np.array(self.seen_rewards[:half]))
        self._scale_model = self._fitted_surrogate(
            features[:half], errors, self.calibration_seed + 1
        )
        self.offset = self._quantile(residuals / self._scales(features[half:]))
        self._sum_of_steps = 0.0

    def _width_targets(self, features: Array, rewards: Array) -> Array:
        """Eq. 10's targets: the surrogate's absolute errors on the half that it was fitted to."""
        return np.abs(rewards - self._model.predict(features))

    def _scales(self, features: Array) -> Array:
        return np.maximum(self._scale_model.predict(features), MIN_SCALE)

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array]:
        features = feature_matrix(queries)
        predictions, scales = self._model.predict(features), self._scales(features)
        return predictions + self.offset * scales, predictions, scales

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        steps = self._sum_of_steps
        if self.refit_period and len(self.seen_rewards) - self._calibrated_at >= self.refit_period:
            self.on_calibrate()
            if self.keep_steps is None or self.keep_steps:
                self.offset += steps
        before = self.offset
        super().on_update(issued, reward, weight)
        self._sum_of_steps = steps + (self.offset - before)


class Mondrian(ACI):
    """Eq. 11: one ACI offset for each group, which in a search is the network's depth.

    Args:
        delta: The tolerated failure rate of the bound, in each group.
        gamma: The step size, in units of reward.
        min_group: A group with fewer held-out warm-up outcomes starts from the global offset.
        bins: Pools the groups: each number starts a new bin. Empty keeps every group apart.
        surrogate: Any scikit-learn regressor. Null is the paper's MLP.
        standardize: Fit it to rewards of mean 0 and deviation 1. Null means true.
    """

    def __init__(
        self,
        delta: float = 0.1,
        gamma: float = 0.05,
        min_group: int = 10,
        bins: Sequence[int] = (),
        surrogate: RegressorMixin | None = None,
        standardize: bool | None = None,
    ) -> None:
        super().__init__(delta, gamma, surrogate, standardize)
        require(
            list(bins) == sorted(set(bins)), f"filter.bins must rise strictly, not {list(bins)}."
        )
        self.min_group, self.bins = min_group, bins

    def _group(self, query: Query) -> int:
        return bisect_right(self.bins, query.group) if self.bins else query.group

    def on_calibrate(self) -> None:
        residuals = self._fit_first_half()
        groups = np.array([self._group(query) for query in self.seen_queries[-len(residuals) :]])
        self.offset = self._quantile(residuals)
        self._group_offsets = {
            int(group): self._quantile(residuals[groups == group])
            for group, count in zip(*np.unique(groups, return_counts=True), strict=True)
            if count >= self.min_group
        }

    def _offsets(self, queries: Sequence[Query]) -> Array:
        return np.array([self._group_offsets.get(self._group(q), self.offset) for q in queries])

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        group = self._group(issued.query)
        offset = self._group_offsets.get(group, self.offset)
        self._group_offsets[group] = offset + self._step(issued, reward, weight)

"""The surrogate of `AuditedACI` and `Recall`: it predicts accuracy only, and refits as it goes."""

from collections.abc import Sequence

import numpy as np

from hwnas.conformal.base import Array, Filter, Query, feature_matrix
from hwnas.conformal.kernel import CostScale, Kernel, Posterior, RankWarp

REFIT_GROWTH = 1.1
RETUNE_GROWTH = 2.0
MAX_FITTED = 300
MAX_TUNED = 120


class AccuracyModel:
    """A Gaussian process on rank-normal accuracy, from a candidate's features and log costs."""

    def __init__(self, queries: Sequence[Query], rewards: Sequence[float], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._tuned_at = 0
        self.refit(queries, rewards)

    def is_stale(self, observations: int) -> bool:
        return observations >= REFIT_GROWTH * self._fitted_at

    def refit(self, queries: Sequence[Query], rewards: Sequence[float]) -> None:
        self._fitted_at = len(queries)
        latest = {query_key(query): index for index, query in enumerate(queries)}
        rows = np.array(list(latest.values()))
        # Past the cap, the newest half keeps up with drift and a random half covers the rest.
        older = self._rng.permutation(rows[: -MAX_FITTED // 2])[: MAX_FITTED // 2]
        rows = self._rng.permutation(np.r_[older, rows[-MAX_FITTED // 2 :]])
        self._fitted = chosen = [queries[row] for row in rows]
        accuracies = np.array([rewards[row] + queries[row].penalty for row in rows])
        self._warp = RankWarp(accuracies)
        retune = len(queries) >= RETUNE_GROWTH * self._tuned_at
        if retune:
            self._fit_scaling(chosen)
        x, y = self._inputs(chosen), self._warp.scores(accuracies)
        if retune:
            self._kernel = self._prior(chosen[0], x).tuned(x[:MAX_TUNED], y[:MAX_TUNED])
            self._tuned_at = len(queries)
        self._posterior = Posterior(self._kernel, x, y)

    def held_out_forecasts(self) -> list[tuple[float, float]]:
        """For each fitted candidate, the reward and the scale that the others predict."""
        means, deviations = self._posterior.leave_one_out()
        predictions, above = self.rewards(self._fitted, np.array([means, means + deviations]))
        return list(zip(predictions, above - predictions, strict=True))

    def predict(self, queries: Sequence[Query]) -> tuple[Array, Array]:
        """Means and standard deviations, as normal scores."""
        return self._posterior.predict(self._inputs(queries))

    def rewards(self, queries: Sequence[Query], scores: Array) -> Array:
        return np.asarray(self._warp.values(scores) - [query.penalty for query in queries])

    def scores(self, queries: Sequence[Query], reward: float) -> Array:
        """The score that each candidate needs, to reach a reward."""
        return self._warp.scores(reward + np.array([query.penalty for query in queries]))

    def _fit_scaling(self, queries: Sequence[Query]) -> None:
        features = feature_matrix(queries)
        spans = np.ptp(features, axis=0)
        self._centre, self._unit = features.mean(axis=0), np.where(spans > 0, spans, 1)
        self._cost_scale = CostScale(np.array([query.costs for query in queries]))

    def _inputs(self, queries: Sequence[Query]) -> Array:
        costs = self._cost_scale(np.array([query.costs for query in queries]))
        return np.hstack([(feature_matrix(queries) - self._centre) / self._unit, costs])

    def _prior(self, query: Query, x: Array) -> Kernel:
        groups = np.repeat([0, 1], [len(query.features), len(query.costs)])
        variance = np.maximum(np.bincount(groups, x.var(axis=0), minlength=2), 0.1)
        return Kernel.prior(groups, np.array([0.25, 0.1]) / variance, 0.2 / variance)


def query_key(query: Query) -> tuple[bytes, tuple[float, ...], float]:
    return query.features.tobytes(), query.costs, query.penalty


class AuditedFilter(Filter):
    """What the filters that rely on audits share."""

    default_warmup = 15
    needs_audits = True

    @property
    def min_warmup(self) -> int:
        return 5

    def on_calibrate(self) -> None:
        self._model = AccuracyModel(self.seen_queries, self.seen_rewards, self.calibration_seed)

    def _refit_if_stale(self) -> None:
        if self._model.is_stale(len(self.seen_rewards)):
            self._model.refit(self.seen_queries, self.seen_rewards)

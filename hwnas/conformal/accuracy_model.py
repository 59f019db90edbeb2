"""The surrogate of `AuditedACI` and `Recall`: it predicts accuracy only, and refits as it goes."""

from collections.abc import Sequence

import numpy as np

from hwnas.conformal.base import Array, Filter, Query
from hwnas.conformal.kernel import Kernel, Posterior, QueryScale, RankWarp

REFIT_GROWTH = 1.1
RETUNE_GROWTH = 2.0
MAX_FITTED = 300
MAX_TUNED = 120


class AccuracyModel:
    """A Gaussian process on rank-normal accuracy, from a candidate's features and log costs."""

    def __init__(self, queries: Sequence[Query], rewards: Sequence[float], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._fitted_at = self._tuned_at = 0
        self.refit(queries, rewards)

    def refit(self, queries: Sequence[Query], rewards: Sequence[float]) -> None:
        """Fits again if the data has grown by a tenth, and tunes the kernel if it has doubled."""
        if len(queries) < REFIT_GROWTH * self._fitted_at:
            return
        self._fitted_at = len(queries)
        latest = {query_key(query): index for index, query in enumerate(queries)}
        rows = np.array(list(latest.values()))
        # Past the cap, the newest half keeps up with drift and a random half covers the rest.
        older = self._rng.permutation(rows[: -MAX_FITTED // 2])[: MAX_FITTED // 2]
        rows = self._rng.permutation(np.r_[older, rows[-MAX_FITTED // 2 :]])
        self._fitted = [queries[row] for row in rows]
        accuracies = np.array([rewards[row] + queries[row].penalty for row in rows])
        self._warp = RankWarp(accuracies)
        y = self._warp.scores(accuracies)
        if len(queries) >= RETUNE_GROWTH * self._tuned_at:
            self._tuned_at = len(queries)
            self._tune(y)
        self._posterior = Posterior(self._kernel, np.hstack(self._scale(self._fitted)), y)

    def _tune(self, y: Array) -> None:
        self._scale = QueryScale(self._fitted)
        x = np.hstack(parts := self._scale(self._fitted))
        groups = np.repeat([0, 1], [part.shape[1] for part in parts])
        variance = np.maximum(np.bincount(groups, x.var(axis=0), minlength=2), 0.1)
        prior = Kernel.prior(groups, np.array([0.25, 0.1]) / variance, 0.2 / variance)
        self._kernel = prior.tuned(x[:MAX_TUNED], y[:MAX_TUNED])

    def held_out_forecasts(self) -> list[tuple[float, float]]:
        """For each fitted candidate, the reward and the scale that the others predict."""
        means, deviations = self._posterior.leave_one_out()
        predictions, above = self.rewards(self._fitted, np.array([means, means + deviations]))
        return list(zip(predictions, above - predictions, strict=True))

    def predict(self, queries: Sequence[Query]) -> tuple[Array, Array]:
        """Each candidate's mean accuracy and its standard deviation, as normal scores."""
        return self._posterior.predict(np.hstack(self._scale(queries)))

    def rewards(self, queries: Sequence[Query], scores: Array) -> Array:
        return np.asarray(self._warp.values(scores) - [query.penalty for query in queries])

    def scores(self, queries: Sequence[Query], reward: float) -> Array:
        """The score that each candidate needs, to reach a reward."""
        return self._warp.scores(reward + np.array([query.penalty for query in queries]))


def query_key(query: Query) -> tuple[bytes, tuple[float, ...], float]:
    return query.features.tobytes(), query.costs, query.penalty


class AuditedFilter(Filter):
    """A filter that learns from audits, and predicts with an `AccuracyModel`."""

    default_warmup = 15
    needs_audits = True

    @property
    def min_warmup(self) -> int:
        return 5

    def on_calibrate(self) -> None:
        self._model = AccuracyModel(self.seen_queries, self.seen_rewards, self.calibration_seed)

"""A filter that limits the share of good candidates lost. docs/methods.md derives the guarantee."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from hwnas.conformal.accuracy_model import AuditedFilter, query_key
from hwnas.conformal.base import Array, Bound, Query
from hwnas.conformal.ledger import RECENT, Ledger

TINY = 1e-9


class Recall(AuditedFilter):
    """In the long run, prunes at most `delta` of the proposals that would have reached tau.

    A Gaussian process on rank-normalized accuracy sets the margin at which it expects to lose less
    than `delta` of the good candidates among the last 50 proposals. It aims lower while it has
    little data. Pruning is suspended whenever audits reveal more losses than `delta` allows. A new
    candidate that is predicted to reach tau is never pruned, and a repeat's bound is its known
    reward.

    Args:
        delta: The tolerated share of good proposals that are pruned.
    """

    default_audit_rate = 0.1
    delta_is_coverage = False

    def on_calibrate(self) -> None:
        super().on_calibrate()
        self.ledger = Ledger(self.delta)
        self._forecasts = deque(self._model.held_out_forecasts(), maxlen=RECENT)
        self._best_rewards: dict[object, float] = {}
        for query, reward in zip(self.seen_queries, self.seen_rewards, strict=True):
            self._remember(query, reward)

    def compute_bounds(
        self, queries: Sequence[Query], tau: float | None
    ) -> tuple[Array, Array, Array]:
        if tau is None:
            raise ValueError("Recall needs the threshold: call bound(features, tau=...).")
        means, deviations = self._model.predict(queries)
        shortfalls = (self._model.scores(queries, tau) - means) / deviations
        steps = np.where(np.abs(shortfalls) < 1e-6, 1.0, shortfalls)
        scores = means + deviations * np.array([0 * steps, steps, 0 * steps + self._margin(tau)])
        predictions, reached, values = self._model.rewards(queries, scores)
        # Measured towards tau, so that (tau - prediction) / scale gives the shortfall back.
        scales = np.maximum((reached - predictions) / steps, TINY)
        for index, query in enumerate(queries):
            if (known := self._best_rewards.get(query_key(query))) is not None:
                values[index], predictions[index], scales[index] = known, known, TINY
        if self.ledger.is_overdrawn:
            values = np.maximum(values, tau)
        return values, predictions, scales

    def _margin(self, tau: float) -> float:
        predictions, scales = np.array(self._forecasts).T
        return self.ledger.margin((tau - predictions) / scales, len(self.seen_rewards))

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        if issued.tau is not None and reward >= issued.tau:
            self.ledger.add_good(weight)
        if issued.tau is not None and issued.scale > TINY:
            shortfall = (issued.tau - issued.prediction) / issued.scale
            self.ledger.learn_odds(shortfall, reward >= issued.tau)
        self._forecasts.append((issued.prediction, issued.scale))
        self._remember(issued.query, reward)
        self._model.refit(self.seen_queries, self.seen_rewards)

    def skip(self, issued: Bound) -> None:
        self._forecasts.append((issued.prediction, issued.scale))

    def _remember(self, query: Query, reward: float) -> None:
        key = query_key(query)
        self._best_rewards[key] = max(reward, self._best_rewards.get(key, reward))

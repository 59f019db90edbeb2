"""A filter that limits the share of good candidates lost. docs/filters.md derives the guarantee."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from hwnas.conformal.accuracy_model import AuditedFilter, query_key
from hwnas.conformal.base import Array, Bound, Query

CREDIT = 10.0  # good candidates that may be lost before any is found: one audited find's worth
EVIDENCE = 5  # observations at which the model may plan to spend half of delta
RECENT = 50
MARGINS = (0.0, 6.0)  # a new candidate that is predicted to be good is never pruned
# The log-odds of being good, as an intercept and a slope in the shortfall. Before any evidence they
# give a logistic tail of unit variance: heavier than the model's own, which is never exact.
PRIOR_ODDS, PRIOR_SPREAD = np.array([0.0, -math.pi / math.sqrt(3)]), 1.0
TINY = 1e-9


class Recall(AuditedFilter):
    """In the long run, prunes at most `delta` of the proposals that would have reached tau.

    A cautious model picks the margin at which it expects to lose under `delta`. A ledger of the
    losses that audits reveal suspends pruning whenever they exceed the allowance. The guarantee
    rests on the ledger alone; the savings rest on the model.

    Args:
        delta: The tolerated share of good proposals that are pruned.
    """

    default_audit_rate = 0.1
    delta_is_coverage = False

    def on_calibrate(self) -> None:
        super().on_calibrate()
        self.found = 0.0
        self.lost = 0.0
        self._odds, self._odds_precision = PRIOR_ODDS, np.eye(2) / PRIOR_SPREAD**2
        self._forecasts = deque(self._model.held_out_forecasts(), maxlen=RECENT)
        self._seen: dict[object, float] = {}
        for query, reward in zip(self.seen_queries, self.seen_rewards, strict=True):
            self._remember(query, reward)

    @property
    def allowance(self) -> float:
        """Losses that keep lost / (lost + found) at delta, plus the opening credit."""
        return self.delta / (1 - self.delta) * self.found + CREDIT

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
            if (known := self._seen.get(query_key(query))) is not None:
                values[index], predictions[index], scales[index] = known, known, TINY
        if self.lost > self.allowance:
            values = np.maximum(values, tau)
        return values, predictions, scales

    def _margin(self, tau: float) -> float:
        """The smallest margin, in standard deviations, at which the recent proposals that it would
        have pruned hold no more than the planned share of their total chance of being good."""
        predictions, scales = np.array(self._forecasts).T
        shortfalls = -np.sort((predictions - tau) / scales)
        chances = np.cumsum(expit(self._odds[0] + min(self._odds[1], -1) * shortfalls))
        evidence = len(self.seen_rewards) / (len(self.seen_rewards) + EVIDENCE)
        caution = math.exp(-3 * max(0.0, self.lost / self.allowance - 0.5))
        planned = self.delta * evidence * caution * chances[-1]
        first_kept = shortfalls[np.searchsorted(chances, planned)]
        return float(np.clip(first_kept, *MARGINS))

    def on_update(self, issued: Bound, reward: float, weight: float) -> None:
        if issued.tau is not None and reward >= issued.tau:
            self.found += 1
            self.lost += weight - 1  # each audited find stands for this many that were pruned
        if issued.tau is not None and issued.scale > TINY:
            self._learn_odds((issued.tau - issued.prediction) / issued.scale, reward >= issued.tau)
        self._forecasts.append((issued.prediction, issued.scale))
        self._remember(issued.query, reward)
        self._refit_if_stale()

    def _learn_odds(self, shortfall: float, good: bool) -> None:
        """One step of Bayesian logistic regression. Given the shortfall, whether a candidate is
        trained says nothing of its reward, so audits need no weight here."""
        x = np.array([1.0, np.clip(shortfall, -MARGINS[1], MARGINS[1])])
        chance = expit(self._odds @ x)
        self._odds_precision = self._odds_precision + chance * (1 - chance) * np.outer(x, x)
        self._odds = self._odds + np.linalg.solve(self._odds_precision, (good - chance) * x)

    def skip(self, issued: Bound) -> None:
        self._forecasts.append((issued.prediction, issued.scale))

    def _remember(self, query: Query, reward: float) -> None:
        key = query_key(query)
        self._seen[key] = max(reward, self._seen.get(key, reward))

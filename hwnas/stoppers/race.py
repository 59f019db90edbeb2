"""A stopper that limits the share of good candidates lost. docs/methods.md has the guarantee."""

from collections import defaultdict

import numpy as np

from hwnas.conformal.base import Array
from hwnas.conformal.ledger import RECENT, Ledger
from hwnas.stoppers.base import Curve, Judgement, Stopper
from hwnas.stoppers.forecast import Forecaster, Partial
from hwnas.support.errors import require

LEAST_WARMUP = 3
# The finished curves at which it plans to spend half of delta. A filter needs fewer, but a stopper
# starts sooner, and learns little about the kinds of candidate that it stops early on.
EVIDENCE = 20


class Race(Stopper):
    """In the long run, stops at most `delta` of the candidates that would have reached tau.

    At each rung, a Gaussian process predicts the final score from the candidate's features, its
    costs and its last two rungs. All rungs share one margin, chosen on the last 50 candidates. As
    in `Recall`, stopping is suspended whenever audits reveal more losses than `delta` allows.

    Args:
        delta: The tolerated share of good candidates that are stopped, over all rungs together.
        top_k: Tau is the k-th best reward so far, unless `gate.tau` is a number.
        warmup: Trainings that run to their end before any is stopped.
        audit_rate: The probability that a candidate which would be stopped trains to its end. 1
            stops nothing, and records every curve.
    """

    def __init__(
        self, delta: float = 0.1, top_k: int = 3, warmup: int = 5, audit_rate: float = 0.1
    ) -> None:
        require(0 < delta < 1, f"stopper.delta must lie in (0, 1), not {delta}.")
        require(top_k > 0, f"stopper.top_k must be above 0, not {top_k}.")
        require(
            warmup >= LEAST_WARMUP, f"stopper.warmup must be {LEAST_WARMUP} or more, not {warmup}."
        )
        require(
            0 < audit_rate <= 1,
            f"Race learns of its losses only through audits: stopper.audit_rate must lie in "
            f"(0, 1], not {audit_rate}.",
        )
        self.delta, self.top_k, self.warmup, self.audit_rate = delta, top_k, warmup, audit_rate

    def start(self) -> None:
        self.ledger, self._forecaster = Ledger(self.delta, EVIDENCE), Forecaster()
        self._recent: dict[int, Curve] = {}
        self._finished: dict[int, list[int]] = defaultdict(list)

    def judge(self, curve: Curve) -> Judgement | None:
        rungs = len(curve.rewards)
        if curve.tau is None or (count := self._forecaster.count(rungs)) < self.warmup:
            return None
        model, penalty = self._forecaster.after(rungs), curve.query.penalty
        mean, deviation = model.predict([_partial(curve, rungs)])
        shortfall = (model.warp.scores(np.array([curve.tau + penalty])) - mean) / deviation
        margin = self.ledger.margin(self._worst_shortfalls(curve.tau), count)
        bound = float(model.warp.values(mean + margin * deviation)[0]) - penalty
        if self.ledger.is_overdrawn:
            bound = max(bound, curve.tau)
        return Judgement(bound < curve.tau, bound, float(shortfall[0]))

    def note(self, curve: Curve) -> None:
        self._recent[curve.number] = curve
        if len(self._recent) > RECENT:
            del self._recent[next(iter(self._recent))]

    def learn(self, curve: Curve, reward: float) -> None:
        self._forecaster.add(_partial(curve, len(curve.rewards)), reward + curve.query.penalty)
        for rungs in range(1, len(curve.rewards) + 1):
            self._finished[rungs].append(curve.number)
        if curve.tau is not None and curve.shortfall is not None:
            if reward >= curve.tau:
                self.ledger.add_good(1 / self.audit_rate if curve.audited else 1)
            self.ledger.learn_odds(curve.shortfall, reward >= curve.tau)

    def _worst_shortfalls(self, tau: float) -> Array:
        """Each recent candidate's largest shortfall over its rungs. Any rung can stop it, so a
        margin that is planned from these spends delta for all rungs together."""
        worst: dict[int, float] = defaultdict(lambda: -np.inf)
        for rungs in range(1, 1 + max(len(curve.rewards) for curve in self._recent.values())):
            if self._forecaster.count(rungs) < self.warmup:
                break
            model = self._forecaster.after(rungs)
            curves = [curve for curve in self._recent.values() if len(curve.rewards) >= rungs]
            forecasts = np.array(model.predict([_partial(curve, rungs) for curve in curves])).T
            held_out = np.array(model.held_out()).T
            fitted = dict(zip(self._finished[rungs][-len(held_out) :], held_out, strict=True))
            needed = model.warp.scores(tau + np.array([curve.query.penalty for curve in curves]))
            for curve, forecast, score in zip(curves, forecasts, needed, strict=True):
                mean, deviation = fitted.get(curve.number, forecast)
                worst[curve.number] = max((score - mean) / deviation, worst[curve.number])
        return np.array([*worst.values()])


def _partial(curve: Curve, rungs: int) -> Partial:
    """A curve's first rungs, without the cost penalty, which is known and needs no model."""
    return Partial(curve.query, [reward + curve.query.penalty for reward in curve.rewards[:rungs]])

"""Keeps the good candidates that are lost within delta. docs/methods.md derives the guarantee."""

import math

import numpy as np
from scipy.special import expit

from hwnas.conformal.base import Array

CREDIT = 10.0  # good candidates that may be lost before any is found: one audited find's worth
EVIDENCE = 5  # observations at which the model may plan to spend half of delta
RECENT = 50  # candidates from which the margin is planned
MARGINS = (0.0, 6.0)  # a new candidate that is predicted to be good is never given up
# The log-odds of being good, as an intercept and a slope in the shortfall. Before any evidence they
# give a logistic tail of unit variance: heavier than the model's own, which is never exact.
PRIOR_ODDS, PRIOR_SPREAD = np.array([0.0, -math.pi / math.sqrt(3)]), 1.0


class Ledger:
    """Counts the good candidates found and lost, and plans the margin at which to give one up.
    A shortfall is how far a prediction lies below tau, in its own standard deviations."""

    def __init__(self, delta: float, evidence: int = EVIDENCE) -> None:
        self.delta, self.found, self.lost = delta, 0.0, 0.0
        self._evidence = evidence
        self._odds, self._odds_precision = PRIOR_ODDS, np.eye(2) / PRIOR_SPREAD**2

    @property
    def allowance(self) -> float:
        """The losses that keep lost / (lost + found) at delta, plus the opening credit."""
        return self.delta / (1 - self.delta) * self.found + CREDIT

    @property
    def is_overdrawn(self) -> bool:
        return self.lost > self.allowance

    def margin(self, shortfalls: Array, observations: int) -> float:
        """The smallest shortfall beyond which these recent candidates hold no more than the
        planned share of their total chance of being good."""
        shortfalls = -np.sort(-shortfalls)
        chances = np.cumsum(expit(self._odds[0] + min(self._odds[1], -1) * shortfalls))
        evidence = observations / (observations + self._evidence)
        caution = math.exp(-3 * max(0.0, self.lost / self.allowance - 0.5))
        planned = self.delta * evidence * caution * chances[-1]
        first_kept = shortfalls[np.searchsorted(chances, planned)]
        return float(np.clip(first_kept, *MARGINS))

    def add_good(self, weight: float) -> None:
        """Counts a good candidate. `weight` is the inverse of its chance of being found."""
        self.found += 1
        self.lost += weight - 1  # each audited find stands for this many that were given up

    def learn_odds(self, shortfall: float, good: bool) -> None:
        """One step of Bayesian logistic regression. Given the shortfall, whether a candidate is
        trained says nothing of its reward, so audits need no weight here."""
        x = np.array([1.0, np.clip(shortfall, -MARGINS[1], MARGINS[1])])
        chance = expit(self._odds @ x)
        self._odds_precision = self._odds_precision + chance * (1 - chance) * np.outer(x, x)
        self._odds = self._odds + np.linalg.solve(self._odds_precision, (good - chance) * x)

"""Train or prune: the warm-up, the threshold and the audits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hwnas.conformal import Bound, Filter, Query
from hwnas.support.errors import HwnasError, require
from hwnas.support.parts import Part
from hwnas.support.seeding import derive_seed, generator


@dataclass(frozen=True)
class Verdict:
    """The gate's decision on a candidate, and the `probability` that it had of evaluation."""

    query: Query
    bound: Bound | None = None
    probability: float = 1.0
    audited: bool = False
    pruned: bool = False


class Gate(Part):
    """Evaluates a candidate if the filter's bound on its reward reaches tau.

    Args:
        tau: The reward that makes a candidate good. `auto` fixes it at a quantile of the warm-up
            rewards. `top` starts there, and then rises with the `top_k`-th best distinct reward.
        tau_quantile: The quantile of the warm-up rewards that `auto` takes.
        top_k: The rank that `top` follows.
        warmup: Evaluations before anything is pruned. Null is 100 for the paper's filters (40 under
            `Acquisition` and `MCTS`), and 15 for `Recall` and `AuditedACI`.
        audit_rate: The chance of training a candidate that would have been pruned. 1 prunes nothing
            and records every bound. Null takes the filter's own: 0 for the paper's filters, 0.1 for
            `Recall`, 0.2 for `AuditedACI`.
    """

    def __init__(
        self,
        tau: float | Literal["auto", "top"] = "auto",
        tau_quantile: float = 0.5,
        top_k: int = 10,
        warmup: int | None = None,
        audit_rate: float | None = None,
    ) -> None:
        require(
            tau in ("auto", "top") if isinstance(tau, str) else math.isfinite(tau),
            f"gate.tau must be a reward, auto or top, not {tau}.",
        )
        require(0 <= tau_quantile <= 1, f"gate.tau_quantile must lie in [0, 1]: {tau_quantile}.")
        require(top_k > 0, f"gate.top_k must be above 0, not {top_k}.")
        require(0 <= (audit_rate or 0) <= 1, f"gate.audit_rate must lie in [0, 1]: {audit_rate}.")
        self.tau, self.tau_quantile, self.top_k = tau, tau_quantile, top_k
        self.warmup, self.audit_rate = warmup, audit_rate

    def start(self, filter: Filter, seed: int, usual_warmup: int | None = None) -> "RunningGate":
        warmup = filter.default_warmup
        if usual_warmup is not None:
            warmup = max(min(warmup, usual_warmup), filter.min_warmup)
        return RunningGate(self, filter, seed, warmup if self.warmup is None else self.warmup)


class RunningGate:
    """The gate of one search. Only `note` and `learn` change it, and a resume replays those."""

    def __init__(self, gate: Gate, filter: Filter, seed: int, warmup: int) -> None:
        self._gate, self.filter, self._seed, self.warmup = gate, filter, seed, warmup
        self.audit_rate = filter.default_audit_rate if gate.audit_rate is None else gate.audit_rate
        name = type(filter).__name__
        require(
            self.warmup >= filter.min_warmup,
            f"A warm-up of {self.warmup} is too short for {name} at delta {filter.delta}: set "
            f"gate.warmup to {filter.min_warmup} or more"
            + ("." if filter.min_warmup <= 5 else ", or raise filter.delta."),
        )
        require(
            self.audit_rate > 0 or not filter.needs_audits,
            f"{name} learns of its losses only through audits: set gate.audit_rate above 0, or to "
            f"null for {filter.default_audit_rate}.",
        )
        self.tau = None if isinstance(gate.tau, str) else float(gate.tau)
        self._calibrated = False
        self._warmup_outcomes: list[tuple[Query, float]] = []
        self._unlearned = 0
        self._top: list[float] = []

    @property
    def ready(self) -> bool:
        """False while the results that would complete the warm-up are outstanding."""
        return self._calibrated or len(self._warmup_outcomes) + self._unlearned < self.warmup

    def bounds(self, queries: Sequence[Query]) -> list[Bound] | None:
        if not self._calibrated:
            return None
        bounds = self.filter.bounds(queries, self.tau)
        return bounds if all(bound.value < math.inf for bound in bounds) else None

    def decide(self, query: Query, number: int, may_prune: bool = True) -> Verdict:
        bounds = self.bounds([query])
        if bounds is None:
            return Verdict(query)
        assert self.tau is not None
        if bounds[0].value >= self.tau or not may_prune:
            return Verdict(query, bounds[0])
        audited = bool(generator(self._seed, "audit", number).random() < self.audit_rate)
        return Verdict(query, bounds[0], self.audit_rate, audited, pruned=not audited)

    def note(self, verdict: Verdict) -> None:
        if verdict.pruned and verdict.bound:
            self.filter.skip(verdict.bound)
        else:
            self._unlearned += 1

    def learn(self, verdict: Verdict, reward: float | None) -> None:
        """Takes the result of a candidate that was not pruned. None means that it failed."""
        self._unlearned -= 1
        if reward is None:
            return
        self._top = sorted({*self._top, reward})[-self._gate.top_k :]
        if verdict.bound:
            self.filter.update(verdict.bound, reward, verdict.probability)
        elif self._calibrated:
            self.filter.observe(verdict.query, reward)
        else:
            self._warmup_outcomes.append((verdict.query, reward))
            if len(self._warmup_outcomes) == self.warmup:
                self._calibrate()
        if self._gate.tau == "top" and self.tau is not None and len(self._top) == self._gate.top_k:
            self.tau = max(self.tau, self._top[0])

    def _calibrate(self) -> None:
        queries, rewards = zip(*self._warmup_outcomes, strict=True)
        try:
            self.filter.calibrate(queries, rewards, derive_seed(self._seed, "surrogate"))
            self.filter.bounds(queries[:1], rewards[0])
        except ValueError as error:
            raise HwnasError(
                f"The filter cannot learn from a warm-up of {self.warmup}: {error}"
            ) from error
        if self.tau is None:
            self.tau = float(np.quantile(rewards, self._gate.tau_quantile))
        self._calibrated = True

"""Directed search by the filter's bound (section 3.4)."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from hwnas.conformal import Filter
from hwnas.proposers.base import Proposer, View
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Trial

Optimism = Literal["calibrated", "fixed", "mean"]
_NO_WIDTH = (
    "{} follows the bound of {}, and is random without one. The paper's method has "
    "--filter=Normalized --filter.refit_period=1."
)


class BoundSeeker(Proposer):
    """Values candidates by the bound g + q u, under one of the paper's three settings of q."""

    directed = True
    default_warmup = 40

    def __init__(self, optimism: Optimism) -> None:
        require(
            optimism in ("calibrated", "fixed", "mean"),
            f"proposer.optimism must be calibrated, fixed or mean, not {optimism}.",
        )
        self.optimism = optimism

    def advice(self, filter: Filter) -> str | None:
        if filter.learns_widths:
            return None
        return _NO_WIDTH.format(type(self).__name__, type(filter).__name__)

    def start(self, view: View) -> None:
        super().start(view)
        self._first_multiplier: float | None = None

    def tell(self, trial: Trial) -> None:
        if self._first_multiplier is None and trial.scale:
            assert trial.bound is not None and trial.prediction is not None
            self._first_multiplier = (trial.bound - trial.prediction) / trial.scale

    def _values(self, candidates: Sequence[Choices]) -> list[float] | None:
        """Each candidate's optimistic value, or None until the filter is calibrated."""
        bounds = self.view.bounds(candidates)
        if bounds is None:
            return None
        fixed = {"mean": 0.0, "fixed": self._first_multiplier}.get(self.optimism)
        return [b.value if fixed is None else b.prediction + fixed * b.scale for b in bounds]


class Acquisition(BoundSeeker):
    """Eq. 13: the highest bound in a pool of random feasible candidates. Until the filter's warm-up
    ends, one random feasible candidate.

    Args:
        pool: Candidates drawn for each proposal.
        optimism: `calibrated` follows the filter's multiplier, `fixed` keeps the one that the
            warm-up gave, and `mean` uses the prediction alone.
    """

    def __init__(self, pool: int = 64, optimism: Optimism = "calibrated") -> None:
        super().__init__(optimism)
        require(pool > 0, f"proposer.pool must be above 0, not {pool}.")
        self.pool = pool

    def ask(self, rng: np.random.Generator) -> Choices:
        pool = [self.problem.feasible_sample(rng)]
        if self._values(pool) is not None:
            pool += [self.problem.feasible_sample(rng) for _ in range(self.pool - 1)]
        return pool[int(np.argmax(self._values(pool) or [0]))]

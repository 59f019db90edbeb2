"""Gates any Optuna study with a conformal filter."""

import copy
from collections.abc import Callable, Mapping

import numpy as np

from hwnas.conformal import Filter, Query, Recall
from hwnas.objectives import Accuracy
from hwnas.proposers.problem import Problem
from hwnas.search.budget import Budget
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.search.sequence import InOrder, Numbered
from hwnas.support.errors import missing_extra, require
from hwnas.trials.evaluator import checked
from hwnas.trials.trial import Choices, Outcome, Trial

try:
    import optuna
    from optuna.distributions import (
        BaseDistribution,
        CategoricalDistribution,
        FloatDistribution,
        IntDistribution,
    )
    from optuna.trial import TrialState
except ImportError as error:
    raise missing_extra("Gating an Optuna study", "optuna") from error

__all__ = ["optimize"]


def optimize(
    study: optuna.Study,
    objective: Callable[[optuna.Trial], float],
    distributions: Mapping[str, BaseDistribution],
    n_trials: int,
    *,
    filter: Filter | None = None,
    gate: Gate | None = None,
    seed: int = 0,
) -> None:
    """Like `study.optimize`, but hopeless trials end as PRUNED without running `objective`.

    Args:
        study: Has one objective, in either direction. The trials that it has already completed
            count towards the warm-up.
        objective: Reads `trial.params`, or suggests the same parameters again.
        distributions: The parameters that the filter sees. They are drawn before the objective.
        n_trials: Proposals, pruned ones included.
        filter: `Recall` by default.
        gate: A numeric `tau` is in the objective's own units and direction.
        seed: Seeds the audits and the surrogate.
    """
    require(
        len(study.directions) == 1, "A filter bounds one objective, but this study has several."
    )
    sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
    gate = copy.copy(gate or Gate())
    if not isinstance(gate.tau, str):
        gate.tau *= sign
    earlier, proposer = study.get_trials(deepcopy=False), _Study(study, distributions, sign)
    problem = Problem(Numbered(proposer.describe), Accuracy())
    budget = Budget(len(earlier) + max(n_trials, 0) or None, max_idle=None)
    loop = Loop(problem, proposer, filter or Recall(), gate, seed, budget)

    def outcome(value: float | None) -> Outcome:
        return checked(Outcome(None if value is None else sign * value))

    for index, old in enumerate(earlier):  # all of them, so that no audit's coin is used twice
        same = all(old.distributions.get(name) == d for name, d in distributions.items())
        usable = same and old.state == TrialState.COMPLETE
        proposer.params[index] = old.params if usable else {}
        chance = old.user_attrs.get("hwnas_probability", 1.0)
        loop.adopt({"index": index}, outcome(old.value if usable else None), chance)
    for proposal in iter(loop.ask, None) if n_trials > 0 else ():
        trial, value = proposer.annotated(proposal), None
        try:
            value = float(objective(trial))
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
        except BaseException:
            study.tell(trial, state=TrialState.FAIL)
            raise
        else:
            study.tell(trial, value)
        loop.tell(proposal.number, outcome(value))


class _Study(InOrder):
    """Proposes what the study's sampler draws, and tells the study what the gate pruned."""

    def __init__(
        self, study: optuna.Study, distributions: Mapping[str, BaseDistribution], sign: int
    ) -> None:
        self._study, self._distributions, self._sign = study, dict(distributions), sign
        self.params: dict[int, Mapping[str, object]] = {}

    def describe(self, index: int) -> Query:
        params = self.params.get(index, {})
        encoded = (_encode(d, params, name) for name, d in self._distributions.items())
        return Query(np.concatenate([*encoded]))

    def ask(self, rng: np.random.Generator) -> Choices:
        self._latest = self._study.ask(self._distributions)
        self.params[self._count] = self._latest.params
        return super().ask(rng)

    def tell(self, trial: Trial) -> None:
        if trial.status == "pruned":
            self._study.tell(self.annotated(trial), state=TrialState.PRUNED)

    def annotated(self, proposal: Trial) -> optuna.Trial:
        if proposal.bound is not None:
            self._latest.set_user_attr("hwnas_bound", self._sign * proposal.bound)
            self._latest.set_user_attr("hwnas_probability", proposal.probability)
        return self._latest


def _encode(distribution: BaseDistribution, params: Mapping[str, object], name: str) -> list[float]:
    """A parameter that a trial lacks is all zeros."""
    position = distribution.to_internal_repr(params[name]) if name in params else None
    if isinstance(distribution, CategoricalDistribution):
        return [float(index == position) for index in range(len(distribution.choices))]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    points = np.array([distribution.low, distribution.high, position], dtype=np.float64)
    low, high, point = np.log(points) if distribution.log else points
    return [(point - low) / (high - low) if high > low and position is not None else 0.0]

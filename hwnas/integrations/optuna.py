"""Gates any Optuna study with a conformal filter."""

import copy
from collections.abc import Callable, Mapping

import numpy as np

from hwnas.conformal import Filter, Query, Recall
from hwnas.objectives import Accuracy
from hwnas.proposers.problem import Problem
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.search.sequence import InOrder, Numbered
from hwnas.support.errors import missing_extra, require
from hwnas.trials.evaluator import checked
from hwnas.trials.trial import Outcome, Trial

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
        n_trials: Proposals, pruned ones included. A sampler that runs out, or `study.stop()`, ends
            them sooner.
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
    drawn: list[Mapping[str, object]] = []

    def describe(index: int) -> Query:
        params = drawn[index] if index < len(drawn) else {}
        return Query(np.concatenate([_encode(d, params, n) for n, d in distributions.items()]))

    def offer(params: Mapping[str, object], probability: float | None = None) -> Trial:
        drawn.append(params)
        return loop.offer({"index": len(drawn) - 1}, probability)

    def tell(proposal: Trial, value: float | None) -> None:
        loop.tell(proposal.number, checked(Outcome(None if value is None else sign * value)))

    def gated(trial: optuna.Trial) -> float:
        proposal = offer({name: _suggest(trial, name, d) for name, d in distributions.items()})
        if proposal.bound is not None:
            trial.set_user_attr("hwnas_bound", sign * proposal.bound)
            trial.set_user_attr("hwnas_probability", proposal.probability)
        if proposal.status == "pruned":
            raise optuna.TrialPruned("Its bound misses tau.")
        value = None
        try:
            return (value := float(objective(trial)))
        finally:
            tell(proposal, value)

    loop = Loop(Problem(Numbered(describe), Accuracy()), InOrder(), filter or Recall(), gate, seed)
    for old in study.get_trials(deepcopy=False):  # all, so that no audit's coin is used twice
        same = all(old.distributions.get(name) == d for name, d in distributions.items())
        usable = same and old.state == TrialState.COMPLETE
        chance = old.user_attrs.get("hwnas_probability", 1.0)
        tell(offer(old.params if usable else {}, chance), old.value if usable else None)
    study.optimize(gated, n_trials)


def _suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> object:
    match distribution:
        case CategoricalDistribution(choices=choices):
            return trial.suggest_categorical(name, choices)
        case IntDistribution(low=low, high=high, step=step, log=log):
            return trial.suggest_int(name, low, high, step=step, log=log)
    assert isinstance(distribution, FloatDistribution)
    d = distribution
    return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)


def _encode(distribution: BaseDistribution, params: Mapping[str, object], name: str) -> list[float]:
    """A parameter that a trial lacks is all zeros."""
    position = distribution.to_internal_repr(params[name]) if name in params else None
    if isinstance(distribution, CategoricalDistribution):
        return [float(index == position) for index in range(len(distribution.choices))]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    points = np.array([distribution.low, distribution.high, position], dtype=np.float64)
    low, high, point = np.log(points) if distribution.log else points
    return [(point - low) / (high - low) if high > low and position is not None else 0.0]

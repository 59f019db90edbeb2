"""Gates any Optuna study with a conformal filter."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from hwnas.conformal import Filter, Query, Recall
from hwnas.search.gate import Gate
from hwnas.support.errors import missing_extra, require

try:
    import optuna
    from optuna.distributions import (
        BaseDistribution,
        CategoricalDistribution,
        FloatDistribution,
        IntDistribution,
    )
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
    running = (gate or Gate()).start(filter or Recall(), seed)
    if running.tau is not None:
        running.tau *= sign

    def query(params: Mapping[str, object]) -> Query:
        return Query(np.concatenate([_encode(d, params[n]) for n, d in distributions.items()]))

    def reward(value: float | None) -> float | None:
        return sign * value if value is not None and math.isfinite(value) else None

    for old in study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]):
        if all(old.distributions.get(name) == d for name, d in distributions.items()):
            verdict = running.decide(query(old.params), old.number, may_prune=False)
            verdict = replace(verdict, probability=old.user_attrs.get("hwnas_probability", 1.0))
            running.note(verdict)
            running.learn(verdict, reward(old.value))

    for _ in range(n_trials):
        trial = study.ask(dict(distributions))
        verdict = running.decide(query(trial.params), trial.number)
        running.note(verdict)
        if verdict.bound:
            trial.set_user_attr("hwnas_bound", sign * verdict.bound.value)
            trial.set_user_attr("hwnas_probability", verdict.probability)
        if verdict.pruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            continue
        value = None
        try:
            value = float(objective(trial))
        except optuna.TrialPruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        except BaseException:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            raise
        else:
            study.tell(trial, value)
        running.learn(verdict, reward(value))


def _encode(distribution: BaseDistribution, value: object) -> list[float]:
    position = distribution.to_internal_repr(value)
    if isinstance(distribution, CategoricalDistribution):
        return [float(index == position) for index in range(len(distribution.choices))]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    points = np.array([distribution.low, distribution.high, position], dtype=np.float64)
    low, high, point = np.log(points) if distribution.log else points
    return [(point - low) / (high - low) if high > low else 0.0]

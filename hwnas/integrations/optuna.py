"""Gates any Optuna study with a conformal filter, or stops its trials early with `Race`."""

import copy
import math
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from hwnas.conformal import Filter, Query, Recall
from hwnas.objectives import Accuracy
from hwnas.proposers.problem import Problem
from hwnas.runs.events import Rung
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.search.racing import Racing
from hwnas.search.sequence import InOrder, Numbered
from hwnas.stoppers import Race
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
    from optuna.trial import FrozenTrial, TrialState
except ImportError as error:
    raise missing_extra("Gating an Optuna study", "optuna") from error

__all__ = ["RacePruner", "optimize"]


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
    sign, gate = _sign(study), copy.copy(gate or Gate())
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


class RacePruner(optuna.pruners.BasePruner):
    """An Optuna pruner that, in the long run, prunes at most `delta` of the trials that would have
    reached `tau`. A trial that reports an infinite value or NaN is pruned at once.

    Its model sees the parameters of the first trial that reports. All its state is in the study, so
    it also works with a loaded study and with other processes' trials.

    Args:
        delta: The tolerated share of good trials that are pruned.
        tau: The final value that makes a trial good, in the objective's own units and direction.
            None follows the third best value so far.
        seed: Seeds the audits.
    """

    def __init__(self, delta: float = 0.1, tau: float | None = None, *, seed: int = 0) -> None:
        require(tau is None or math.isfinite(tau), f"tau must be a number or None, not {tau}.")
        self.delta, self.tau, self.seed = Race(delta).delta, tau, seed
        self._lock = threading.Lock()
        self._race: _StudyRace | None = None

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        with self._lock:
            if self._race is None or not self._race.follows(study):
                self._race = _StudyRace(study, Race(self.delta), self.tau, self.seed)
            return self._race.prunes(study, trial)

    def __reduce__(self) -> tuple[Any, ...]:
        """All that it knows is in the study, so a copy catches up by itself."""
        return partial(RacePruner, seed=self.seed), (self.delta, self.tau)


class _StudyRace:
    """Also takes in the trials that ended earlier, or in another process."""

    def __init__(self, study: optuna.Study, race: Race, tau: float | None, seed: int) -> None:
        self._sign, (self._first, *_) = _sign(study), study.get_trials(deepcopy=False)
        self._racing = Racing(race, None if tau is None else self._sign * tau, seed)
        self._distributions: Mapping[str, BaseDistribution] | None = None
        self._entered: set[int] = set()
        self._stopped: set[int] = set()
        self._ended: set[int] = set()

    def follows(self, study: optuna.Study) -> bool:
        return study.get_trials(deepcopy=False)[0].datetime_start == self._first.datetime_start

    def prunes(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        for old in study.get_trials(deepcopy=False):
            if old.state.is_finished() and old.number not in self._ended:
                self._ended.add(old.number)
                self._report(old, may_stop=False)
                is_known = old.state == TrialState.COMPLETE and math.isfinite(old.values[0])
                value = self._sign * old.values[0] if is_known else None
                self._racing.learn(old.number, value, value)
        self._report(trial, may_stop=True)
        has_diverged = not all(map(math.isfinite, trial.intermediate_values.values()))
        return has_diverged or trial.number in self._stopped

    def _report(self, trial: FrozenTrial, may_stop: bool) -> None:
        if trial.intermediate_values and trial.number not in self._entered:
            self._entered.add(trial.number)
            self._racing.enter(trial.number, self._query(trial))
        for step, value in sorted(trial.intermediate_values.items()):
            is_due = math.isfinite(value) and self._racing.is_rung(trial.number, step)
            if is_due and trial.number not in self._stopped:
                rung = Rung(trial.number, step, self._sign * value, self._sign * value)
                self._racing.note(rung, ruling := self._racing.rule(rung))
                if ruling.stop and may_stop:
                    self._stopped.add(trial.number)

    def _query(self, trial: FrozenTrial) -> Query:
        """By the parameters of the first trial that reports."""
        if self._distributions is None:
            self._distributions = dict(trial.distributions)
        same = {
            n: trial.params[n]
            for n, d in trial.distributions.items()
            if d == self._distributions.get(n)
        }
        parts = [_encode(d, same, name) for name, d in self._distributions.items()]
        return Query(np.concatenate([[0.0], *parts]))


def _sign(study: optuna.Study) -> int:
    require(len(study.directions) == 1, "hwnas bounds one objective, but this study has several.")
    return 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1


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

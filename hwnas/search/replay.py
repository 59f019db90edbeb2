"""Runs the loop again over a fully evaluated run, so that what a part gives up is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from hwnas.conformal import Filter, Query
from hwnas.events import listening
from hwnas.objectives import Objective
from hwnas.proposers.problem import Problem
from hwnas.runs.journal import History
from hwnas.search.budget import Budget
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.search.sequence import InOrder, Numbered
from hwnas.stoppers import NoStopper, Stopper
from hwnas.support.errors import require
from hwnas.support.wording import counted
from hwnas.trials.course import UNBROKEN, Course
from hwnas.trials.trial import Costs, Outcome, Trial


@dataclass(frozen=True)
class Replay:
    """What a filter or stopper would have done. Each of its `trials` has its true reward, even if
    it would have been pruned or stopped."""

    trials: Sequence[Trial]
    tau: float | None
    course: Course = UNBROKEN
    stalled: bool = False  # as in a run's summary

    @property
    def stop_rate(self) -> float:
        return sum(trial.status == "stopped" for trial in self.trials) / len(self.trials)

    @property
    def cost(self) -> float | None:
        """The work that was done, as a share of training every candidate to its end."""
        spent = sum(map(self.course.spent_on, self.trials))
        return spent / len(self.trials) if self.course.length else None

    @property
    def good_stopped(self) -> float | None:
        """The share of good candidates, among those that the stopper judged, that it stopped."""
        judged = [t for t in self.trials if t.stop_tau is not None and t.reward is not None]
        return _share([t.status == "stopped" for t in judged if t.reward >= t.stop_tau])  # type: ignore[operator]

    @property
    def prune_rate(self) -> float:
        """The share of all proposals that were pruned."""
        return sum(trial.status == "pruned" for trial in self.trials) / len(self.trials)

    @property
    def false_discard_rate(self) -> float | None:
        """The share of pruned candidates whose reward reached tau, as in the paper's Table 4."""
        return _share([trial.good for trial in self._gated if trial.status == "pruned"])

    @property
    def good_lost(self) -> float | None:
        """The share of good candidates after the warm-up that were pruned."""
        return _share([trial.status == "pruned" for trial in self._gated if trial.good])

    @property
    def coverage(self) -> float | None:
        """The share of accepted candidates whose bound held, as the paper measures it."""
        return _share([trial.covered for trial in self._gated if trial.status != "pruned"])

    @property
    def coverage_all_proposals(self) -> float | None:
        """The share of all proposals after the warm-up whose bound held."""
        return _share([trial.covered for trial in self._gated])

    @property
    def best_kept(self) -> bool:
        complete = [t for t in self.trials if t.complete and t.reward is not None]
        best = max((trial.reward or 0.0 for trial in complete), default=None)
        return best is None or any(t.reward == best and t.status == "evaluated" for t in complete)

    @property
    def _gated(self) -> list[Trial]:
        return [t for t in self.trials if t.covered is not None]


def _share(flags: Sequence[bool | None]) -> float | None:
    return sum(map(bool, flags)) / len(flags) if flags else None


def replay(history: History, filter: Filter, gate: Gate, stopper: Stopper | None = None) -> Replay:
    """Replays a run's proposals as they were, though a proposer would have reacted to pruning."""
    stopper = stopper or NoStopper()
    pruned = sum(trial.status == "pruned" for trial in history.trials)
    require(
        not pruned,
        f"This run pruned {counted(pruned, 'proposal')}, so some rewards are unknown. Replay needs "
        "a run made with --filter=NoFilter or --gate.audit_rate=1.",
    )
    stopped = sum(trial.status in ("stopped", "scouted") for trial in history.trials)
    require(
        not stopped,
        f"This run stopped {counted(stopped, 'training')} early, so some rewards are unknown. "
        "Replay needs a run made with --stopper=NoStopper or --stopper.audit_rate=1.",
    )
    require(
        not stopper.stops or any(trial.curve for trial in history.trials),
        "This run has no rungs. Record them with --stopper=Race --stopper.audit_rate=1.",
    )
    recorded = [t for t in history.trials if t.status in ("evaluated", "failed")]
    require(recorded, "This run has no finished evaluation to replay.")

    @lru_cache(maxsize=1)
    def describe(index: int) -> Query:
        features, trial = np.zeros(history.header.features), recorded[index]
        for position, value in history.proposals[trial.number].features:
            features[position] = value
        return Query(features, tuple(trial.costs.values()), group=trial.depth)

    problem = Problem(Numbered(describe), _RecordedObjective(history, recorded))
    budget = Budget(len(recorded), max_idle=None)
    loop = Loop(problem, InOrder(), filter, gate, history.header.seed, budget, stopper=stopper)
    evaluated = sum(trial.reward is not None for trial in recorded)
    require(
        evaluated > loop.gate.warmup or stopper.stops,
        f"This run has {counted(evaluated, 'evaluation')}, and a warm-up of {loop.gate.warmup} "
        f"leaves none for {type(filter).__name__} to judge. Pass a lower --warmup, or search for "
        "longer.",
    )
    with listening(None):  # a long stretch of pruning is a result here, and needs no warning
        for trial in iter(loop.ask, None):
            curve = recorded[trial.number].curve
            if not any(loop.report(trial.number, step, Outcome(curve[step])) for step in curve):
                loop.tell(trial.number, Outcome(recorded[trial.number].accuracy))
    trials = [
        replace(trial, costs=original.costs, complete=original.complete, reward=original.reward)
        for trial, original in zip(loop.trials, recorded, strict=True)
    ]
    tau = loop.racing.tau if stopper.stops else loop.gate.tau
    return Replay(trials, tau, history.header.course, loop.tally.stalled)


class _RecordedObjective(Objective):
    def __init__(self, history: History, trials: Sequence[Trial]) -> None:
        scored = [(*t.costs.values(), t.accuracy, t.reward) for t in trials if t.reward is not None]
        self._rewards: dict[object, Any] = {row[:-1]: row[-1] for row in scored}
        self._penalties = {row[:-2]: (row[-2] or 0.0) - (row[-1] or 0.0) for row in scored}
        for rung, _ in history.rulings:
            self._rewards[*history.trials[rung.number].costs.values(), rung.accuracy] = rung.reward

    def penalty(self, costs: Costs) -> float:
        return self._penalties.get(tuple(costs.values()), 0.0)

    def reward(self, accuracy: float, costs: Costs) -> float:
        known = self._rewards.get((*costs.values(), accuracy))  # an estimate is not among them
        return accuracy - self.penalty(costs) if known is None else float(known)

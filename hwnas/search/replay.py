"""Runs the loop again over a fully evaluated run, so that what a filter prunes is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal import Filter
from hwnas.objectives import Objective
from hwnas.proposers.base import Proposer
from hwnas.proposers.problem import Problem
from hwnas.runs.journal import History
from hwnas.search.gate import Gate
from hwnas.search.loop import Loop
from hwnas.spaces.base import Knob, Space
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Costs, Outcome, Trial


@dataclass(frozen=True)
class Replay:
    """`trials` are the replay's decisions, each with its true reward, pruned or not."""

    trials: Sequence[Trial]
    tau: float | None

    @property
    def prune_rate(self) -> float:
        return sum(trial.status == "pruned" for trial in self.trials) / len(self.trials)

    @property
    def false_discard_rate(self) -> float | None:
        """Table 4's: the share of pruned candidates whose reward reached tau."""
        return _share([trial.good for trial in self._gated if trial.status == "pruned"])

    @property
    def good_lost(self) -> float | None:
        """The share of good candidates after the warm-up that were pruned."""
        return _share([trial.status == "pruned" for trial in self._gated if trial.good])

    @property
    def coverage(self) -> float | None:
        """On the candidates that the filter accepted, as the paper measures it."""
        return _share([trial.covered for trial in self._gated if trial.status != "pruned"])

    @property
    def coverage_all_proposals(self) -> float | None:
        return _share([trial.covered for trial in self._gated])

    @property
    def best_kept(self) -> bool:
        complete = [t for t in self.trials if t.complete and t.reward is not None]
        best = max((trial.reward or 0.0 for trial in complete), default=None)
        return best is None or any(t.reward == best and t.status != "pruned" for t in complete)

    @property
    def _gated(self) -> list[Trial]:
        return [t for t in self.trials if t.covered is not None]


def _share(flags: Sequence[bool | None]) -> float | None:
    return sum(map(bool, flags)) / len(flags) if flags else None


def replay(history: History, filter: Filter, gate: Gate) -> Replay:
    """The proposals stay as they were: a controller would have reacted to the pruning."""
    pruned = sum(trial.status == "pruned" for trial in history.trials)
    require(
        not pruned,
        f"This run pruned {pruned} proposals, so their rewards are unknown. Replay needs a run "
        "made with --filter=NoFilter or --gate.audit_rate=1.",
    )
    record = _Record(history)
    problem = Problem(record, _RecordedObjective(record.trials))
    loop = Loop(problem, _InOrder(), filter, gate, history.header.seed)
    evaluated = sum(trial.reward is not None for trial in record.trials)
    require(
        evaluated > loop.gate.warmup,
        f"This run has {evaluated} evaluations, and a warm-up of {loop.gate.warmup} leaves none "
        f"for {type(filter).__name__} to judge. Pass a lower --warmup, or search for longer.",
    )
    trials = []
    for original in record.trials:
        trial = loop.propose()
        assert trial is not None
        if trial.status == "pending":
            loop.record(trial.number, Outcome(original.accuracy))
            loop.feed_finished()
        trials.append(replace(trial, complete=original.complete, reward=original.reward))
    return Replay(trials, loop.gate.tau)


class _Record(Space):
    """A leaf for each finished proposal, with the features, costs and depth that it had."""

    def __init__(self, history: History) -> None:
        self.trials = [t for t in history.trials if t.status in ("evaluated", "failed")]
        require(self.trials, "This run has no finished evaluation to replay.")
        self._history = history
        self.knobs = (Knob("index", tuple(range(len(self.trials)))),)

    def next_knob(self, prefix: Choices) -> Knob | None:
        return None if prefix else self.knobs[0]

    def features(self, prefix: Choices) -> NDArray[np.float64]:
        features = np.zeros(self._history.header.features)
        for index, value in self._history.features[self._trial(prefix).number]:
            features[index] = value
        return features

    def costs(self, knobs: Choices) -> Costs:
        return self._trial(knobs).costs

    def depth(self, knobs: Choices) -> int:
        return self._trial(knobs).depth

    def _trial(self, knobs: Choices) -> Trial:
        return self.trials[int(knobs["index"])]


class _RecordedObjective(Objective):
    def __init__(self, trials: Sequence[Trial]) -> None:
        self._penalties = {
            tuple(trial.costs.values()): trial.accuracy - trial.reward
            for trial in trials
            if trial.accuracy is not None and trial.reward is not None
        }

    def penalty(self, costs: Costs) -> float:
        return self._penalties.get(tuple(costs.values()), 0.0)


class _InOrder(Proposer):
    _count = 0

    def ask(self, rng: np.random.Generator) -> Choices:
        return {"index": self._count}

    def note(self, knobs: Choices) -> None:
        self._count += 1

"""Predicts where a learning curve will end, from the candidate and the curve so far."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hwnas.conformal import Query
from hwnas.conformal.base import Array
from hwnas.conformal.kernel import Kernel, Posterior, QueryScale, RankWarp

MAX_FITTED = 200
MAX_TUNED = 64
# Before any evidence, a rung's score has this correlation with the final one. The prior's terms
# make up the remaining three quarters of the variance, and leave room for no correlation at all.
CARRY = 0.5
FARTHEST = 5.0  # a broken network's score, as a normal score, would swamp the linear terms
# Prior weights for the features, the costs, the last rung and the rung before it.
DISTANCE, LINEAR = np.array([0.25, 0.1, 0.1, 0.05]), np.array([0.08, 0.08, 0.15, 0.02])
AMPLITUDE, NOISE = 0.15, 0.5


class Partial(NamedTuple):
    """A candidate with its values up to one rung."""

    query: Query
    values: Sequence[float]


class Forecaster:
    """Keeps a model for each rung, fitted to the finished curves that passed it. A model depends
    on those curves alone, and not on when it is asked for, so a resumed search gets the same."""

    def __init__(self) -> None:
        self._finished: dict[int, list[tuple[Partial, float]]] = defaultdict(list)
        self._models: dict[int, RungModel] = {}
        self._kernels: dict[tuple[int, int], Kernel] = {}

    def add(self, curve: Partial, final: float) -> None:
        for rungs in range(1, len(curve.values) + 1):
            self._finished[rungs].append((Partial(curve.query, curve.values[:rungs]), final))
            self._models.pop(rungs, None)

    def count(self, rungs: int) -> int:
        return len(self._finished[rungs])

    def after(self, rungs: int) -> "RungModel":
        if rungs not in self._models:
            rows = self._finished[rungs]
            tuned_on = 1 << (len(rows).bit_length() - 1)  # so it is tuned as the data doubles
            if (rungs, tuned_on) not in self._kernels:
                self._kernels[rungs, tuned_on] = RungModel(rows[:tuned_on][-MAX_TUNED:]).kernel
            self._models[rungs] = RungModel(rows[-MAX_FITTED:], self._kernels[rungs, tuned_on])
        return self._models[rungs]


class RungModel:
    """A Gaussian process on normal scores, for what the rung's own score leaves unexplained.
    `warp` maps final values to those scores. Without a `kernel`, it tunes one."""

    def __init__(self, rows: Sequence[tuple[Partial, float]], kernel: Kernel | None = None) -> None:
        curves, finals = [curve for curve, _ in rows], np.array([final for _, final in rows])
        self.warp = RankWarp(finals)
        self._rung_warps = [RankWarp(column) for column in _last_two(curves).T]
        self._scale = QueryScale([curve.query for curve in curves], shrink=True)
        x = self._inputs(curves)
        self._carried = CARRY * x[:, -2]
        rest = self.warp.scores(finals) - self._carried
        query = curves[0].query
        groups = np.repeat(range(4), [len(query.features), len(query.costs), 1, 1])
        prior = Kernel(groups, np.r_[DISTANCE, LINEAR, AMPLITUDE, NOISE])
        self.kernel = kernel or prior.tuned(x, rest)
        self._posterior = Posterior(self.kernel, x, rest)

    def predict(self, curves: Sequence[Partial]) -> tuple[Array, Array]:
        """The mean and the standard deviation of each curve's end, as normal scores."""
        means, deviations = self._posterior.predict(x := self._inputs(curves))
        return means + CARRY * x[:, -2], deviations

    def held_out(self) -> tuple[Array, Array]:
        """What `predict` would give for each fitted curve, had that one been left out."""
        means, deviations = self._posterior.leave_one_out()
        return means + self._carried, deviations

    def _inputs(self, curves: Sequence[Partial]) -> Array:
        features, costs = self._scale([curve.query for curve in curves])
        costs /= max(costs.shape[1], 1) ** 0.5
        pairs = zip(self._rung_warps, _last_two(curves).T, strict=True)
        last, before = (warp.scores(values).clip(-FARTHEST, FARTHEST) for warp, values in pairs)
        return np.column_stack([features, costs, last, last - before])


def _last_two(curves: Sequence[Partial]) -> Array:
    return np.array([[curve.values[-1], curve.values[-2:][0]] for curve in curves])

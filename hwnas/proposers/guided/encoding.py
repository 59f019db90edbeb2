"""Turns leaves into the inputs of Guided's Gaussian process, with a prior for their weights."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hwnas.conformal.base import Array
from hwnas.conformal.kernel import CostScale, Kernel
from hwnas.proposers.problem import Problem
from hwnas.spaces.base import Knob
from hwnas.trials.trial import Choices

# Prior weights of (distance, linear), for each kind of input as a whole.
KNOB_PRIOR = (0.25, 0.2)
TALLY_PRIOR = (0.1, 0.2)
COST_PRIOR = (0.1, 0.2)


class Encoding:
    """Three kinds of input: each knob; for knobs with the same values, such as a cell's edges, how
    often each value is taken; and the log costs. `reference` sets their scales."""

    def __init__(self, problem: Problem, reference: Sequence[Choices]) -> None:
        self._problem, self._knobs = problem, problem.space.knobs
        self._positions = [{value: i for i, value in enumerate(k.values)} for k in self._knobs]
        self._codes = [_codes(knob) for knob in self._knobs]
        alike = defaultdict(list)
        for index, knob in enumerate(self._knobs):
            alike[knob.values].append(index)
        self._families = [members for members in alike.values() if len(members) > 2]
        self._cost_scale = CostScale(self._costs(reference))
        parts = self._parts(reference)
        counts = len(self._knobs), len(self._families), len(problem.cost_names)
        weights = np.repeat([KNOB_PRIOR, TALLY_PRIOR, COST_PRIOR], counts, axis=0)
        weights /= np.repeat(counts, counts)[:, None]
        self._centre = np.hstack(parts).mean(axis=0)
        spreads = [max(part.var(axis=0).sum(), 0.1) ** 0.5 for part in parts]
        groups = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        self._unit = np.array(spreads)[groups]
        self.prior = Kernel.prior(groups, weights[:, 0], weights[:, 1])

    def __call__(self, leaves: Sequence[Choices]) -> Array:
        return np.asarray((np.hstack(self._parts(leaves)) - self._centre) / self._unit)

    def _parts(self, leaves: Sequence[Choices]) -> list[Array]:
        parts = [
            codes[[positions.get(leaf.get(knob.name), -1) for leaf in leaves]]  # type: ignore[arg-type]
            for knob, positions, codes in zip(
                self._knobs, self._positions, self._codes, strict=True
            )
        ]
        tallies = [np.sum([parts[i] for i in members], axis=0) for members in self._families]
        return [*parts, *tallies, *self._cost_scale(self._costs(leaves)).T[:, :, None]]

    def _costs(self, leaves: Sequence[Choices]) -> Array:
        costs = (self._problem.candidate(leaf).costs for leaf in leaves)
        return np.array([[row[name] for name in self._problem.cost_names] for row in costs])


def _codes(knob: Knob) -> Array:
    """A row for each value, and a last one for a knob that the leaf does not have."""
    count = len(knob.values)
    if not knob.ordered or count < 3:
        return np.vstack([np.eye(count), np.full(count, 1 / count)])
    ranks = np.linspace(0, 1, count)[:, None]
    bends = np.cos(np.pi * ranks * np.arange(2, min(count, 4))) * 0.15
    return np.vstack([np.hstack([ranks, bends]), np.zeros(1 + bends.shape[1])])

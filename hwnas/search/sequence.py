"""Lets the loop gate candidates that something else chose: a finished run, or an Optuna study."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hwnas.conformal import Query
from hwnas.proposers.base import Proposer
from hwnas.spaces.base import Knob, Space
from hwnas.trials.trial import Choices, Costs


class Numbered(Space):
    """Leaf n is the nth candidate, which `describe` gives the features, costs and group of."""

    knobs = (Knob("index", (0,)),)

    def __init__(self, describe: Callable[[int], Query]) -> None:
        self._describe = describe

    def next_knob(self, prefix: Choices) -> Knob | None:
        return None if prefix else self.knobs[0]

    def features(self, prefix: Choices) -> NDArray[np.float64]:
        return self._describe(int(prefix["index"])).features

    def costs(self, knobs: Choices) -> Costs:
        return {str(i): cost for i, cost in enumerate(self._describe(int(knobs["index"])).costs)}

    def depth(self, knobs: Choices) -> int:
        return self._describe(int(knobs["index"])).group


class InOrder(Proposer):
    _count = 0

    def ask(self, rng: np.random.Generator) -> Choices:
        return {"index": self._count}

    def note(self, knobs: Choices) -> None:
        self._count += 1

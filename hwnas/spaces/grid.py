"""A space of the user's own knobs, for the Python API."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from hwnas.spaces.base import Knob, Space, checked_values
from hwnas.support.errors import require
from hwnas.trials.trial import Choices, Costs, Value


class Grid(Space):
    """Every combination of the given values.

    Args:
        values: The values of each knob: strings, numbers or booleans.
        cost_function: Knobs to named costs, which `limits` and the objective can then use.
    """

    def __init__(
        self,
        values: Mapping[str, Sequence[Value]],
        cost_function: Callable[[Choices], Costs] | None = None,
    ) -> None:
        require(values, "A Grid needs at least one knob.")
        self.values = {name: _plain_values(name, options) for name, options in values.items()}
        self.cost_function = cost_function
        self.knobs = tuple(_knob(name, options) for name, options in self.values.items())

    def next_knob(self, prefix: Choices) -> Knob | None:
        return self.knobs[len(prefix)] if len(prefix) < len(self.knobs) else None

    def costs(self, knobs: Choices) -> Costs:
        costs = self.cost_function(dict(knobs)) if self.cost_function else {}
        require(
            not any(math.isnan(value) for value in costs.values()),
            f"Costs must be numbers, but the cost function gave {costs} for {dict(knobs)}.",
        )
        return {name: float(value) for name, value in costs.items()}


def _plain_values(name: str, values: Sequence[Value]) -> tuple[Value, ...]:
    listed = isinstance(values, Iterable) and not isinstance(values, str)
    plain = [v.item() if isinstance(v, np.generic) else v for v in values] if listed else []
    require(
        listed and all(isinstance(value, Value) for value in plain),
        f"Knob '{name}' must be a list of strings, numbers or booleans, not {values!r}.",
    )
    return checked_values(f"Knob '{name}'", plain)


def _knob(name: str, values: tuple[Value, ...]) -> Knob:
    if any(isinstance(value, str) for value in values):
        return Knob(name, values)
    return Knob(name, tuple(sorted(values)), ordered=True)

"""Hard upper limits by cost name: the one definition of what fits."""

import math
from collections.abc import Collection, Iterable

from hwnas.support.errors import require
from hwnas.trials.trial import Costs


class Limits(dict[str, float]):
    def tightened(self, own: Costs | None) -> "Limits":
        """These limits with a user's `own`, which can tighten them and never loosen them."""
        limits = Limits(self)
        for name, limit in (own or {}).items():
            is_number = not (isinstance(limit, str) or math.isnan(limit))
            require(is_number, f"limits: {name} is no number.")
            limits[name] = min(float(limit), self.get(name, math.inf))
        return limits

    def broken_by(self, costs: Costs) -> dict[str, float]:
        """The limits that the costs break. A cost that equals its limit fits, and NaN does not."""
        return {name: limit for name, limit in self.items() if not costs[name] <= limit}

    def admit(self, costs: Costs) -> bool:
        return not self.broken_by(costs)

    def excess(self, costs: Costs) -> float:
        """How far past the limits the costs lie, as a sum of shares."""
        broken = self.broken_by(costs)
        return sum((costs[name] - limit) / (abs(limit) or 1) for name, limit in broken.items())


def same_costs(first: Costs, second: Costs) -> bool:
    return first.keys() == second.keys() and all(is_close(first[k], second[k]) for k in first)


def is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-12)


def require_costs(
    user: str, names: Iterable[str], known: Collection[str], advice: str = ""
) -> None:
    for name in names:
        require(
            name in known,
            f"{user}: there is no cost named '{name}'. This search's costs are: "
            f"{', '.join(known) or 'none'}.{advice}",
        )

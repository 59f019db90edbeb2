"""The baseline: asynchronous successive halving (Li et al., 2020), in its stopping form."""

from collections import defaultdict

from hwnas.stoppers.base import Curve, Judgement, Stopper
from hwnas.support.errors import require


class Halving(Stopper):
    """Asynchronous successive halving (ASHA): only the best candidates at each rung continue. It
    gives no guarantee.

    Args:
        factor: One candidate in this many continues, and each rung is this many times as late as
            the one before.
    """

    def __init__(self, factor: float = 3) -> None:
        require(factor > 1, f"stopper.factor must be above 1, not {factor}.")
        self.factor = factor

    def start(self) -> None:
        self._rewards: dict[int, list[float]] = defaultdict(list)

    def judge(self, curve: Curve) -> Judgement:
        rivals = self._rewards[len(curve.rewards)]
        places = max(1, (len(rivals) + 1) // self.factor)
        return Judgement(sum(rival > curve.rewards[-1] for rival in rivals) >= places)

    def note(self, curve: Curve) -> None:
        self._rewards[len(curve.rewards)].append(curve.rewards[-1])

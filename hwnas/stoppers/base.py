"""The contract of a stopper."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from hwnas.conformal import Query
from hwnas.support.parts import Part


@dataclass(frozen=True)
class Curve:
    """A candidate, and what it has scored at each rung so far.

    Attributes:
        tau: The reward that makes it good. It is fixed once the candidate has been judged.
        shortfall: The largest shortfall among its judgements so far.
        audited: It would have been stopped, and trains to the end to show whether that was right.
    """

    number: int
    query: Query
    steps: tuple[float, ...] = ()
    accuracies: tuple[float, ...] = ()
    rewards: tuple[float, ...] = ()
    tau: float | None = None
    shortfall: float | None = None
    audited: bool = False


@dataclass(frozen=True)
class Judgement:
    """Whether to stop, a bound on the final reward, and how far its prediction lies below tau."""

    hopeless: bool
    bound: float | None = None
    shortfall: float | None = None


class Stopper(Part, ABC):
    """Judges a training at each rung. Its state must follow from `start`, `note` and `learn`, which
    a resumed run replays.

    In `fit`, the rungs lie between a ninth and a half of the proxy's epochs. The filter's audits,
    partial networks and repeats of a finished candidate are never stopped. The proposer learns from
    a stopped trial's estimated reward, and the filter learns nothing from it.
    """

    stops = True
    """False if it never stops a training, which then need not pause at rungs."""

    factor: float = 2
    """Each rung comes at least this many times as late as the one before."""

    top_k = 3
    """Unless the gate has a fixed tau, a good candidate is one of the k best so far."""

    audit_rate = 0.0

    def start(self) -> None:
        """Forgets any earlier search."""

    @abstractmethod
    def judge(self, curve: Curve) -> Judgement | None:
        """Judges a curve at its last rung, or gives None if it is too early. Changes no state."""

    def note(self, curve: Curve) -> None:
        """Hears of each rung after its judgement."""

    def learn(self, curve: Curve, reward: float) -> None:
        """Hears of each candidate with rungs that trained to the end."""


class NoStopper(Stopper):
    """Every training runs to its end."""

    stops = False

    def judge(self, curve: Curve) -> None:
        return None

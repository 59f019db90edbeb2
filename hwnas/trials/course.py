"""Where an evaluation can pause for a score, and what stopping it there costs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hwnas.trials.trial import Trial

FIRST_PAUSE, LAST_PAUSE = 1 / 9, 1 / 2  # earlier says too little, and later saves too little


@dataclass(frozen=True)
class Course:
    """The epochs at which an evaluation can pause.

    Attributes:
        length: The epochs of a whole evaluation, where they are known.
        apart: Each rung is a training of its own, which the next does not go on from.
        contents: A digest of the rungs' scores, where a table holds them.
    """

    pauses: Sequence[int] = ()
    length: int | None = None
    apart: bool = False
    contents: str = ""

    @classmethod
    def of_training(cls, epochs: int) -> "Course":
        first, last = max(1, round(epochs * FIRST_PAUSE)), int(epochs * LAST_PAUSE)
        return cls(tuple(range(first, last + 1)), epochs)

    def cost(self, rungs: Collection[float], stopped: bool) -> float:
        """The cost in whole evaluations. Without a length, a stopped one counts as whole."""
        if self.length is None:
            return 1.0
        if self.apart:
            return sum(rungs) / self.length + (not stopped)
        return max(rungs) / self.length if stopped else 1.0

    @property
    def first_rung_cost(self) -> float:
        """The cost of reaching the first rung: 0 without one, and a guess without a length."""
        if not self.pauses:
            return 0.0
        return self.pauses[0] / self.length if self.length else FIRST_PAUSE

    def spent_on(self, trial: Trial) -> float:
        return self.cost(trial.curve, trial.status in ("stopped", "scouted"))


UNBROKEN = Course()

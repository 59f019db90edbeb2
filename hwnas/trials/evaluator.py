"""The contract between the loop and whatever measures accuracy."""

import math
import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hwnas.support.errors import HwnasError, require
from hwnas.support.full_disk import full_disk_explained
from hwnas.trials.course import UNBROKEN, Course
from hwnas.trials.trial import Candidate, Choices, Outcome, Value, key_of

Scores = Mapping[tuple[Value, ...], float]


@dataclass(frozen=True)
class GpuWish:
    """What an evaluator asks of any machine. `index` names one of that machine's GPUs."""

    allowed: bool = True
    required: bool = False
    index: int | None = None


class Evaluator(ABC):
    """Candidate in, accuracy out. It is pickled and sent to each worker once."""

    instant = False
    """True where a look-up stands in for training, so that workers would only add delay."""

    course = UNBROKEN
    """Its pauses are the values that a candidate's `step` may have."""

    lack_of_rungs = "Train in a loop over the search, and give each score to search.report."
    """The advice to give where a stopper needs rungs, and it has none."""

    notes: Sequence[str] = ()
    """What a user should know of how it evaluates."""

    @property
    def gpu_wish(self) -> GpuWish:
        return GpuWish()

    @property
    def gpus(self) -> int:
        """How many CUDA devices it would use on this machine, or an error if one is lacking."""
        return 0

    @abstractmethod
    def evaluate(self, candidate: Candidate, threads: int) -> Outcome: ...

    def known_outcome(self, candidate: Candidate, threads: int) -> Outcome | None:
        """The outcome that `evaluate` would give, if it is known without any work."""
        return None

    def shared_work(self, candidate: Candidate) -> Hashable | None:
        """Candidates with the same key reuse each other's work, so they never run at once."""
        return None


class FunctionEvaluator(Evaluator):
    """A user's own training function, from knobs to accuracy."""

    def __init__(self, train: Callable[[Choices], float]) -> None:
        self.train = train

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        return Outcome(float(self.train(dict(candidate.knobs))), trained=True)


class Lookup(Evaluator):
    """Reads the scores that a space already knows, at the end and at each of `rungs`."""

    instant = True
    lack_of_rungs = "A table's rungs are columns with names such as accuracy_12epochs."

    def __init__(
        self, scores: Scores, rungs: Mapping[int, Scores] | None = None, course: Course = UNBROKEN
    ) -> None:
        self.scores, self.rungs, self.course = scores, rungs or {}, course

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        scores = self.scores if candidate.step is None else self.rungs[candidate.step]
        return Outcome(scores[key_of(candidate.knobs)])


class InSharedFolder(Evaluator):
    """Wraps an evaluator that writes files, and runs it only where the `token` file is visible."""

    def __init__(self, evaluator: Evaluator, token: Path) -> None:
        self._evaluator, self._token = evaluator, token

    @property
    def gpu_wish(self) -> GpuWish:
        return self._evaluator.gpu_wish

    @property
    def gpus(self) -> int:
        return self._evaluator.gpus

    def evaluate(self, candidate: Candidate, threads: int) -> Outcome:
        require(
            self._token.exists(),
            f"A worker on {platform.node()} cannot see {self._token.parent}, where it would keep "
            "its model. Put the run on a file system that every node has at the same path, or "
            "train on this machine with --executor=Processes.",
        )
        return self._evaluator.evaluate(candidate, threads)


def attempt(evaluator: Evaluator, candidate: Candidate, threads: int) -> Outcome:
    """Evaluates and times one candidate. What goes wrong with that candidate alone is a failure."""
    started = time.perf_counter()
    try:
        with full_disk_explained():
            outcome = evaluator.evaluate(candidate, threads)
    except HwnasError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        outcome = Outcome(failure=f"{type(error).__name__}: {reason}")
    return replace(checked(outcome), seconds=time.perf_counter() - started)


def checked(outcome: Outcome) -> Outcome:
    if outcome.accuracy is None or math.isfinite(outcome.accuracy):
        return outcome
    return replace(outcome, accuracy=None, failure=f"the accuracy is {outcome.accuracy}")

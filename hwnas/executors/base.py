"""Executors decide where evaluations run, and nothing about which ones do."""

import copy
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Self

from hwnas.support.cores import cores, threads_within
from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.trials.evaluator import Evaluator, attempt

Job = Any
"""What an evaluator takes: a `Candidate` in a search. An executor never looks into it."""
Result = Any
"""What `attempt` returns for a job, or an `Outcome` that says why its worker was lost."""


class Executor(Part, ABC):
    """Runs evaluations, and has no say in which ones run."""

    window = 1
    """How many trainings may begin before the oldest one's result is needed."""

    @abstractmethod
    def start(self, evaluator: Evaluator) -> None:
        """Prepares the workers. Each job's result is `attempt(evaluator, candidate, threads)`."""

    @abstractmethod
    def submit(self, number: int, candidate: Job) -> None:
        """Queues a job. `number` is the trial's number, or negative for a candidate that trains
        ahead. With a stopper, a number is submitted again for each rung."""

    @abstractmethod
    def collect(self) -> tuple[int, Result]:
        """Waits for any submitted job to end, and returns its number and result. Meanwhile it emits
        the events of its workers."""

    @abstractmethod
    def close(self) -> None:
        """Abandons whatever is still running."""

    def wants_work(self, submitted: int) -> bool:
        """Whether to give it a speculative job now, beside the `submitted` ones that are still to
        be collected."""
        return submitted < self.window

    def for_serial_order(self) -> Self:
        """The executor for a search whose trials must not depend on the number of workers. Threads
        change a training's digits, so each training takes one unless the user chose otherwise."""
        return self

    def for_full_training(self, trainings: int, data_bytes: int) -> "Executor":
        """The executor for a few long trainings. This one was set up for many short ones."""
        return self


class Serial(Executor):
    """One evaluation at a time in this process.

    Args:
        workers: Always 1.
        threads: Threads for each training. Null is 1, so that results do not depend on the
            machine's cores. For `Guided` and for full trainings, null is every core, up to
            OMP_NUM_THREADS.
    """

    def __init__(self, workers: int | None = 1, threads: int | None = None) -> None:
        require(
            workers in (1, None),
            f"Serial has one worker, not {workers}. Add --executor=Processes for more.",
        )
        require(threads is None or threads > 0, "executor.threads must be above 0.")
        self.workers, self.threads = 1, threads or threads_within(cores())
        self._chosen_threads = threads
        self._queue: deque[tuple[int, Job]] = deque()

    def for_serial_order(self) -> Self:
        (executor := copy.copy(self)).threads = self._chosen_threads or 1
        return executor

    def start(self, evaluator: Evaluator) -> None:
        self._evaluator, _ = evaluator, evaluator.gpus  # refuses a GPU that is not here

    def submit(self, number: int, candidate: Job) -> None:
        self._queue.append((number, candidate))

    def collect(self) -> tuple[int, Result]:
        number, candidate = self._queue.popleft()
        return number, attempt(self._evaluator, candidate, self.threads)

    def close(self) -> None:
        self._queue.clear()

"""Connects the loop to an executor."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import count

from hwnas.executors.base import Executor
from hwnas.search.jobs import EarlyResults, Job
from hwnas.search.loop import Loop
from hwnas.search.speculation import Speculator
from hwnas.trials.trial import Outcome, Trial

Ending = Callable[[Sequence[Trial]], str | None]
"""The reason why these trials end a search before its budget does, if there is one."""


def drive(loop: Loop, executor: Executor, reuse: bool = True, ending: Ending | None = None) -> None:
    """Asks and tells to the end, with a started executor.

    The loop rules as it would with one worker, and the others train ahead on speculation. Only a
    proposer that is `out_of_order` is asked while results are outstanding.

    With `reuse`, a repeat takes the outcome of the same candidate, and waits for it if that is
    still running. What runs when the time is up, or at an `ending`, stays pending for a resume."""
    loop.restart()
    driver = _Driver(loop, executor, reuse)
    driver.run(ending)
    driver.abandon_speculation()


class _Driver:
    def __init__(self, loop: Loop, executor: Executor, reuse: bool) -> None:
        self._loop, self._executor, self._reuse = loop, executor, reuse
        out_of_order = loop.proposer.out_of_order
        self._window, lead = (executor.window, 1) if out_of_order else (1, executor.window)
        self._early = EarlyResults(loop, reuse)
        self._speculator = Speculator(loop, self._early, lead, reuse)
        self._running: dict[int, Job] = {}  # by the number that the executor knows it under
        self._running_keys: set[Hashable] = set()
        self._waiting: dict[Hashable, list[Trial]] = defaultdict(list)
        self._spare_numbers = count(-1, -1)  # two guesses may be for the same trial

    def run(self, ending: Ending | None) -> None:
        loop = self._loop
        while not loop.is_out_of_time():
            if ending and (reason := ending(loop.trials)):
                loop.stopped = reason
                return
            while trial := loop.ask(self._window):
                self._send(trial)
                if not self._waiting and loop.is_out_of_time():  # repeats could go on for ever
                    return
            if not self._waiting:
                return
            self._train_ahead()
            self._collect()

    def abandon_speculation(self) -> None:
        for job in self._running.values():
            if job.key not in self._waiting:
                self._early.record(job, Outcome())

    def _send(self, trial: Trial) -> None:
        job = Job.of(self._loop, trial, self._reuse)
        if outcome := job.as_repeat(self._loop):
            self._loop.tell(trial.number, outcome, job.candidate.step)
        elif outcome := self._early.get(job):
            self._early.deliver(job, outcome)
        else:
            self._waiting[job.key].append(trial)
            if job.key not in self._running_keys:
                self._submit(trial.number, job)
                self._speculator.forget()  # it did not foresee this one

    def _train_ahead(self) -> None:
        while self._speculator.has_more and self._executor.wants_work(len(self._running)):
            if (job := self._speculator.step()) and job.key not in self._running_keys:
                self._submit(next(self._spare_numbers), job)

    def _submit(self, number: int, job: Job) -> None:
        self._running[number] = job
        self._running_keys.add(job.key)
        self._executor.submit(number, job.candidate)

    def _collect(self) -> None:
        number, outcome = self._executor.collect()
        job = self._running.pop(number)
        self._running_keys.remove(job.key)
        self._speculator.hear(job, outcome)
        if trials := self._waiting.pop(job.key, None):
            self._early.deliver(Job.of(self._loop, trials[0], self._reuse), outcome)
            for repeat in trials[1:]:
                self._send(repeat)
        else:
            self._early.add(job, outcome)

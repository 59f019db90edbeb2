"""Connects the loop to an executor."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from hwnas.executors.base import Executor
from hwnas.search.loop import Loop
from hwnas.trials.trial import Outcome, Trial


def drive(loop: Loop, executor: Executor, reuse: bool = True) -> None:
    """Asks and tells to the end, with a started executor.

    With `reuse`, a repeat takes the outcome of the same candidate, and waits for it if that is
    still running. What runs when the time is up stays pending, for a resume."""
    loop.restart()
    repeats: dict[Hashable, list[Trial]] = defaultdict(list)
    running: dict[int, tuple[Hashable, int | None]] = {}

    def send(trial: Trial) -> None:
        candidate = loop.next_evaluation(trial)
        key = candidate.key if reuse else trial.number, candidate.step
        if reuse and (known := _known_at(candidate.step, loop.known_outcomes(trial))):
            loop.tell(trial.number, known, candidate.step)
        elif key in running.values():
            repeats[key].append(trial)
        else:
            running[trial.number] = key
            executor.submit(trial.number, candidate)

    while not loop.is_out_of_time():
        while trial := loop.ask(executor.window):
            send(trial)
            if not running and loop.is_out_of_time():  # repeats alone could go on for ever
                return
        if not running:
            return
        number, outcome = executor.collect()
        _, step = key = running.pop(number)
        loop.tell(number, outcome, step)
        for repeat in repeats.pop(key, ()):
            send(repeat)


def _known_at(step: int | None, outcomes: Mapping[float | None, Outcome]) -> Outcome | None:
    """The known outcome at a step. A failure also holds for every rung that was not reached."""
    end = outcomes.get(None)
    return outcomes.get(step) or (end if end and end.failure else None)

"""Connects the loop to an executor."""

from collections import defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING

from hwnas.executors.base import Executor
from hwnas.trials.trial import Trial

if TYPE_CHECKING:
    from hwnas.search.loop import Loop


def drive(loop: "Loop", executor: Executor, reuse: bool) -> None:
    """With `reuse`, a repeat takes the outcome of the same candidate, and waits for it if that is
    still running. What runs when the time is up stays pending, for a resume."""
    repeats: dict[Hashable, list[Trial]] = defaultdict(list)
    running: dict[int, tuple[Hashable, int | None]] = {}

    def send(trial: Trial) -> None:
        leg = loop.next_leg(trial)
        key = leg.key if reuse else trial.number, leg.step
        if reuse and (known := loop.known_outcomes(trial).get(leg.step)):
            loop.tell(trial.number, known, leg.step)
        elif key in running.values():
            repeats[key].append(trial)
        else:
            running[trial.number] = key
            executor.submit(trial.number, leg)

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

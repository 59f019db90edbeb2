"""What a job emits in a worker reaches the caller, and jobs need not be candidates."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass

import pytest

from hwnas.events import Event, emit, listening
from hwnas.executors import Processes, Ray, Serial
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Outcome


@pytest.mark.parametrize("kind", [Serial, Processes, Ray])
def test_events_arrive_in_the_callers_thread_while_the_job_runs(kind, tmp_path, capfd):
    @dataclass(frozen=True)
    class Began(Event):
        job: int

    class WaitsToBeHeard(Evaluator):
        def evaluate(self, job, threads):
            emit(Began("a job began", job))
            deadline = time.monotonic() + 30
            while not (tmp_path / str(job)).exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            return Outcome(float((tmp_path / str(job)).exists()))

    def listener(event):
        assert threading.current_thread() is threading.main_thread()
        (tmp_path / str(event.job)).touch()

    with closing(kind(workers=1)) as executor, listening(listener):
        executor.start(WaitsToBeHeard())
        for number in range(3):
            executor.submit(number, number)
        results = dict(executor.collect() for _ in range(3))
    assert [results[number].accuracy for number in range(3)] == [1, 1, 1]
    assert "a job began" not in "".join(capfd.readouterr())

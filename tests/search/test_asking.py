"""Repeats, rewards of one's own, and proposers that cannot be asked ahead."""

from itertools import islice
from pathlib import Path

import pytest

from hwnas import Accuracy, Gate, HwnasError, Objective, Search
from hwnas.architecture import Block
from hwnas.conformal import NoFilter
from hwnas.executors import Processes, Serial
from hwnas.proposers import Frontier, Random
from hwnas.proposers.problem import Problem
from hwnas.search.budget import Budget
from hwnas.search.driver import drive
from hwnas.search.loop import Loop
from hwnas.spaces import Grid
from hwnas.stoppers import Race
from hwnas.trials.course import Course
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Outcome
from tests.helpers import KNOBS, landscape, size

TWELVE = {"a": range(4), "b": range(3)}


def logged(log):
    def train(knobs):
        with log.open("a") as file:
            print(*knobs.values(), file=file)
        return knobs["a"] / 4 + knobs["b"] / 100

    return train


@pytest.mark.parametrize("workers", [1, 2])
def test_a_known_outcome_is_not_computed_again_even_after_a_resume(tmp_path, workers):
    for budget in (20, 50):
        search = Search(TWELVE, proposer=Random(), max_proposals=budget, run_dir="run")
        summary = search.run(logged(tmp_path / "log"), Processes(2) if workers == 2 else None)
    calls = Path("log").read_text().splitlines()
    assert len(calls) == len(set(calls)) == summary.trainings <= 12
    assert summary.proposed == 50
    assert summary.evaluated == summary.trainings + summary.cache_hits > 12
    assert all(t.accuracy in (None, t.knobs["a"] / 4 + t.knobs["b"] / 100) for t in search.trials)


def test_a_noisy_function_is_called_for_every_repeat(tmp_path):
    search = Search(TWELVE, proposer=Random(), max_evaluations=14, noisy=True)
    assert search.run(logged(tmp_path / "log")).trainings == 14
    assert len(Path("log").read_text().splitlines()) == 14


def test_iterating_skips_repeats_and_asking_marks_them():
    search, asked = Search(TWELVE, proposer=Random()), []
    for trial in search:  # it has no budget, and ends all the same
        asked.append(trial.description)
        search.tell(trial, 0.5)
    assert len(asked) == len(set(asked)) == 12
    search = Search({"a": [1]}, proposer=Random())
    search.tell(search.ask(), 0.5)
    search.tell(repeat := search.ask(), 0.6)
    assert repeat.accuracy == 0.5


@pytest.mark.parametrize("error", [MemoryError, RuntimeError, OSError])
def test_a_setting_that_failed_is_not_run_again_even_after_a_resume(error):
    tried = []

    def train(knobs):
        tried.append(knobs["a"])
        if knobs["a"] == 2:
            raise error
        return 0.5

    for count in (25, 50):
        search = Search({"a": range(4)}, proposer=Random(), max_evaluations=count, run_dir="run")
        search.run(train)
    failures = [trial.failure for trial in search.trials if trial.knobs["a"] == 2]
    assert sorted(tried) == [0, 1, 2, 3]
    assert len(failures) > 4 and {*failures} == {f"{error.__name__}: "}


@pytest.mark.parametrize("reports", [[], [0.5], [0.5, float("inf")]])
def test_a_loop_does_not_hand_out_a_failed_setting_again(reports):
    search, asked = Search({"a": [1]}, proposer=Random(), max_proposals=4), 0
    for trial in search:
        asked += 1
        for step, value in enumerate(reports, 1):
            search.report(trial, step, value)
        search.tell(trial, None)
    assert (asked, [trial.status for trial in search.trials]) == (1, ["failed"] * 4)


def test_a_training_that_failed_between_two_rungs_is_not_run_again():
    class Fails(Evaluator):
        course = Course.of_training(27)

        def evaluate(self, candidate, threads):
            legs.append(candidate.step)
            if len(legs) > 1:
                raise MemoryError
            return Outcome(0.5, trained=True)

    parts = Problem(Grid({"a": [1]}), Accuracy()), Random(), NoFilter(), Gate()
    loop, legs = Loop(*parts, budget=Budget(4), stopper=Race(), course=Fails.course), []
    (executor := Serial()).start(Fails())
    drive(loop, executor)
    assert len(legs) == 2 and None not in legs
    assert [trial.status for trial in loop.trials] == ["failed"] * 4


@pytest.mark.parametrize("size_of_space", ["listed", "climbed"])
def test_guided_follows_an_overridden_reward(size_of_space):
    class PerKilobyte(Objective):
        def penalty(self, costs):
            return 0.0

        def reward(self, accuracy, costs):
            return accuracy / costs["size_kb"]

    knobs = KNOBS | ({name: range(30) for name in "xyz"} if size_of_space == "climbed" else {})
    space = Grid(knobs, lambda k: size({name: k[name] for name in "abcd"}))
    search = Search(space, objective=PerKilobyte(), max_evaluations=12)
    assert search.run(landscape).best.costs == {"size_kb": 1}
    assert max(trial.costs["size_kb"] for trial in search.trials[5:]) <= 3


def test_frontier_can_be_asked_in_batches():
    one_by_one = Search(KNOBS, proposer=Frontier(budget=40))
    one_by_one.run(landscape)
    search = Search(KNOBS, proposer=Frontier(budget=40))
    while batch := list(islice(iter(search.ask, None), 7)):
        assert not search.finished
        for trial in reversed(batch):
            search.tell(trial, landscape(trial.knobs))
    assert search.finished
    assert [t.knobs for t in search.trials] == [t.knobs for t in one_by_one.trials]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kind": "conv"}, "one of plain, residual, separable, inverted, not 'conv'"),
        ({"pool": "mean"}, "max, avg or None"),
        ({"stride": 0}, "1 or more"),
    ],
)
def test_a_block_that_cannot_be_built_is_refused(arguments, cause):
    with pytest.raises(HwnasError, match=cause):
        Block(**{"kind": "plain", "channels": 8} | arguments)


def test_the_surrogates_error_by_hand():
    from hwnas.runs.events import Header
    from hwnas.runs.summary import SurrogateError, Tally
    from hwnas.trials.trial import Trial

    rows = [
        ("a", None, 0.25),
        ("b", None, 0.75),
        ("c", 0.5, 1.0),
        ("c", 1.0, 1.0),
        ("d", 0.25, 0.0),
    ]
    trials = [
        Trial(i, {}, {}, "evaluated", name, prediction=prediction, accuracy=reward, reward=reward)
        for i, (name, prediction, reward) in enumerate(rows)
    ]
    summary = Tally(Header([], [], {}, 0.1, None, 2, 0, 0, 0), trials).summary()
    # The repeat is left out. The medians before c and d are 0.5 and 0.75.
    assert summary.surrogate == SurrogateError((0.5 + 0.25) / 2, (0.5 + 0.75) / 2, 2)
    assert "off by 0.375 on 2 new candidates, and a constant by 0.625" in repr(summary)

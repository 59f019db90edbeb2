"""Workers train ahead on speculation, and never change a ruling."""

import threading
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from statistics import median

import pytest

import hwnas
from hwnas import Accuracy, Gate, Search, conformal
from hwnas.architecture import Shape, TaskShape
from hwnas.conformal import ACI, MLP, NoFilter
from hwnas.executors import Processes, Serial
from hwnas.proposers import MCTS, Acquisition, Evolution, Frontier, Guided, Random
from hwnas.proposers.ppo import PPO, SequentialPPO
from hwnas.proposers.problem import Problem
from hwnas.runs.folder import load_history
from hwnas.search.budget import Budget
from hwnas.search.driver import drive
from hwnas.search.loop import Loop
from hwnas.spaces import Grid, LeNet, Table
from hwnas.stoppers import Halving
from hwnas.targets import Analytical
from hwnas.trials.evaluator import Evaluator, FunctionEvaluator
from hwnas.trials.trial import Outcome
from tests.helpers import KNOBS, events, landscape, size, summary_of
from tests.stoppers.curves import EPOCHS, write_curves
from tools.benchmarks.testbeds.simulated_workers import SimulatedWorkers

SMALL = {"surrogate": MLP(hidden=4, epochs=8, lr=0.1)}
FILTERS = {
    "Split": SMALL,
    "SplitRecal": SMALL | {"period": 3},
    "ACI": SMALL,
    "AgACI": SMALL,
    "Normalized": SMALL | {"refit_period": 2},
    "Mondrian": SMALL,
    "GaussianProcess": {},
}
PROPOSERS = {
    "Random": Random,
    "Evolution": lambda: Evolution(4, 2),
    "PPO": lambda: PPO(batch_size=8, lr=0.05, epochs=1),
    "SequentialPPO": lambda: SequentialPPO(episodes=8, lr=0.05, epochs=1),
    "shaped": lambda: SequentialPPO(beta=0.1, episodes=8, lr=0.05, epochs=1),
    "Acquisition": lambda: Acquisition(pool=3),
    "MCTS": lambda: MCTS(simulations=2, priors="uniform"),
}


def timeless(trials):
    return [replace(trial, seconds=0) for trial in trials]


def run(workers, train=landscape, **arguments):
    parts = {"proposer": Evolution(4, 2), "filter": ACI(0.3, **SMALL), "max_proposals": 40}
    parts |= {"gate": Gate(warmup=6, tau_quantile=0.7), "listener": lambda _: None}
    search = Search(Grid(KNOBS, size), **parts | arguments)
    search.run(train, pool := SimulatedWorkers(workers))
    return search, pool


@pytest.mark.parametrize(
    ("proposer", "filter"),
    [
        pair
        for pair in product(PROPOSERS, FILTERS)
        if pair[0] != "shaped" or pair[1] == "Normalized"
    ],
)
def test_1_2_and_8_workers_give_the_same_trials(proposer, filter):
    def trials(workers, seed, tau):
        parts = {"proposer": PROPOSERS[proposer](), "gate": Gate(tau, warmup=6), "seed": seed}
        parts["filter"] = getattr(conformal, filter)(0.3, **FILTERS[filter])
        search, pool = run(workers, **parts, max_proposals=12)
        return timeless(search.trials), pool.now

    rulings = {"evaluated"} if PROPOSERS[proposer]().directed else {"evaluated", "pruned"}
    for seed in range(10):  # in so short a search, a gate often gives only one of its rulings
        tau = median(trial.bound for trial in trials(1, seed, -9.0)[0][6:])
        one, slow = trials(1, seed, tau)
        if has_each := {trial.status for trial in one[6:]} == rulings:
            break
    (two, _), (eight, fast) = trials(2, seed, tau), trials(8, seed, tau)
    assert has_each and one == two == eight and fast < slow


def test_every_evaluation_is_taken_by_a_trial_or_counted_as_wasted():
    def flaky(knobs):
        return 1 / 0 if knobs["a"] == knobs["b"] else landscape(knobs)

    for noisy in (False, True):
        keys = {"train": flaky, "limits": {"size_kb": 8}, "noisy": noisy}
        (one, alone), (eight, pool) = run(1, **keys), run(8, **keys, run_dir=f"{noisy}")
        assert timeless(one.trials) == timeless(eight.trials)
        assert {t.status for t in one.trials} == {"evaluated", "pruned", "failed", "infeasible"}
        wasted = pool.evaluations - alone.evaluations
        assert eight.summary == replace(one.summary, wasted=wasted)
        assert summary_of(f"{noisy}")["wasted"] == wasted > 0 == one.summary.wasted
        assert f"wasted {wasted} evaluations" in repr(eight.summary)


def test_a_resume_on_any_number_of_workers_goes_on_alike_and_keeps_what_ran_ahead():
    whole = timeless(run(8, run_dir="whole")[0].trials)
    lines = Path("whole/journal.jsonl").read_text().splitlines(keepends=True)
    kept = 0
    for cut, workers in zip(range(5, len(lines), 19), cycle((1, 2, 8))):
        Path(folder := f"cut{cut}").mkdir()
        Path(folder, "journal.jsonl").write_text("".join(lines[:cut]))
        done = [one["knobs"] for one in events(folder, "speculation") if one["accuracy"]]
        trained = []
        search, _ = run(
            workers, lambda k, log=trained: log.append(k) or landscape(k), run_dir=folder
        )
        assert timeless(search.trials) == whole
        assert not [knobs for knobs in trained if knobs in done]
        kept += len(done)
    assert kept


def test_a_run_that_had_a_window_keeps_its_trials_and_goes_on_in_the_serial_order():
    (windowed := Random()).out_of_order = True
    run(8, proposer=windowed, run_dir="whole")
    lines = Path("whole/journal.jsonl").read_text().splitlines(keepends=True)
    cut = next(i for i, line in enumerate(lines) if '"proposal","number":25' in line) + 1
    resumed = []
    for workers in (1, 8):
        Path(folder := f"on{workers}").mkdir()
        Path(folder, "journal.jsonl").write_text("".join(lines[:cut]))
        stored = load_history(folder).trials
        assert sum(trial.status == "pending" for trial in stored) > 1
        resumed.append(timeless(run(workers, proposer=Random(), run_dir=folder)[0].trials))
        assert [(t.knobs, t.bound) for t in resumed[-1][: len(stored)]] == [
            (t.knobs, t.bound) for t in stored
        ]
    assert resumed[0] == resumed[1] and len(resumed[0]) == 40


def test_rungs_are_ruled_on_in_the_serial_order(tmp_path):
    table = Table(write_curves(tmp_path / "curves.csv"), epochs=EPOCHS)

    def trials(workers):
        parts = {"proposer": Random(), "filter": NoFilter(), "stopper": Halving()}
        search = Search(table, **parts, max_proposals=12)
        search.run(executor=(pool := SimulatedWorkers(workers)))
        return timeless(search.trials), pool.now

    (one, slow), (eight, fast) = trials(1), trials(8)
    assert one == eight and fast < slow / 2
    assert {trial.status for trial in one} == {"evaluated", "stopped"}


def test_a_training_that_ran_ahead_counts_for_the_first_trial_that_uses_its_weights():
    class Sharing(Evaluator):
        def __init__(self):
            self.trained = set()

        def shared_work(self, candidate):
            return candidate.architecture.topology

        def evaluate(self, candidate, threads):
            is_cached = (topology := self.shared_work(candidate)) in self.trained
            self.trained.add(topology)
            return Outcome(candidate.costs["memory_kb"] % 1, cached=is_cached)

    def search(workers):
        space, task = LeNet(depths=[2], widths=[4, 8]), TaskShape(Shape(8, 8, 1), 2)
        problem = Problem(space, Accuracy(), None, Analytical(), task)
        loop = Loop(problem, Evolution(2, 2), NoFilter(), Gate(), 1, Budget(20))
        (pool := SimulatedWorkers(workers)).start(evaluator := Sharing())
        drive(loop, pool)
        return loop, len(evaluator.trained)

    (one, needed), (eight, ran) = search(1), search(8)
    assert timeless(one.trials) == timeless(eight.trials)
    unused = sum(speculation.trained for speculation in eight.history.unused.values())
    assert eight.summary().trainings == needed <= ran - unused


@pytest.mark.parametrize("proposer", [Guided, lambda: Frontier(budget=24)])
def test_guided_and_frontier_keep_two_workers_busy_and_waste_nothing(proposer):
    search, pool = run(2, proposer=proposer(), max_proposals=12)
    assert (search.summary.wasted, pool.evaluations) == (0, 12)
    assert sum(trial.seconds for trial in search.trials) > 1.5 * pool.now


def test_a_part_that_cannot_be_copied_trains_one_at_a_time_and_says_so():
    (proposer := Evolution(4, 2)).lock, heard = threading.Lock(), []
    search, _ = run(8, proposer=proposer, listener=heard.append)
    assert timeless(search.trials) == timeless(run(1)[0].trials)
    assert sum("train one at a time" in event.text for event in heard) == 1


@pytest.mark.parametrize(
    ("proposer", "threads"), [("Random", [1, 1, 1, 3]), ("Guided", [8, 8, 4, 3])]
)
def test_threads_follow_the_workers_only_out_of_order(monkeypatch, table_csv, proposer, threads):
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    taken = []

    def note_threads(loop, executor, ending):
        executor.start(FunctionEvaluator(len))
        taken.append(executor.threads)
        raise KeyboardInterrupt

    monkeypatch.setattr("hwnas.pipeline.search.drive", note_threads)
    keys = {"space.path": str(table_csv), "proposer": proposer, "wandb.mode": "disabled"}
    for executor in (Serial(), Processes(1), Processes(2), Processes(2, threads=3)):
        with pytest.raises(KeyboardInterrupt):
            hwnas.fit("table", keys | {"executor": executor})
    assert taken == threads

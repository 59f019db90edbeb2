"""Real worker processes and a real local Ray cluster, killed at random points."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hwnas import HwnasError, Search
from hwnas.executors import Processes, Ray
from hwnas.proposers import Random
from tests.helpers import all_dead, events, trial_rows, wait_until

DRIVER = Path(__file__).with_name("driver.py")


def drive(kind, folder, *address):
    return subprocess.Popen(
        [sys.executable, DRIVER, kind, folder, *address], stderr=subprocess.PIPE
    )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    assert drive("Serial", folder).wait() == 0
    rows = trial_rows(folder)
    assert {row["status"] for row in rows} == {"evaluated", "pruned"}
    return rows


@pytest.mark.parametrize("kind", ["Processes", "Ray"])
def test_killing_workers_and_the_driver_changes_nothing(kind, unbroken, tmp_path):
    rng, driver = random.Random(0), drive(kind, "run")
    # Each new driver of Ray's starts a cluster, which takes ten seconds.
    for victim in ("worker", "driver", "worker", "driver")[: 3 if kind == "Ray" else 4]:
        goal = len(events("run", "result")) + rng.randint(3, 12)
        wait_until(lambda goal=goal: len(events("run", "result")) >= goal, driver)
        time.sleep(rng.uniform(0, 0.05))
        family = psutil.Process(driver.pid).children(recursive=True)
        workers = [p for p in family if (tmp_path / "run.workers" / str(p.pid)).exists()]
        if victim == "worker":
            rng.choice(workers).kill()
            continue
        driver.kill()
        driver.wait()
        finished = events("run", "result")
        wait_until(lambda workers=workers: all_dead(workers), seconds=30)
        for daemon in family:  # Ray's own would take a minute to notice that the cluster is gone
            with suppress(psutil.NoSuchProcess):
                daemon.kill()
        driver = drive(kind, "run")
    assert driver.wait() == 0, driver.stderr.read()
    assert trial_rows("run") == unbroken
    results = events("run", "result")
    assert results[: len(finished)] == finished
    assert len(results) == len({event["number"] for event in results}) == 80


def test_an_existing_cluster_by_address(unbroken):
    code = (
        "import sys, ray; from hwnas.executors.ray import connect; connect(None, 2); "
        "print(ray.get_runtime_context().gcs_address, flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        names = [" ".join(p.cmdline()) for p in psutil.Process(cluster.pid).children()]
        assert not any("dashboard.py" in name for name in names)  # it would call out
        assert drive("Ray", "run", address).wait() == 0
    assert trial_rows("run") == unbroken


@pytest.mark.parametrize("kind", [Processes, Ray])
def test_a_hang_or_a_crash_costs_that_trial_only(kind):
    def train(knobs):
        print("noise that must not reach the replies")
        if knobs["x"] == "hangs":
            time.sleep(600)
        if knobs["x"] == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        return 0.5

    search = Search({"x": ["hangs", "crashes", "works", "works too"]})
    search.run(train, kind(workers=2, timeout_s=2, retries=0))
    failures = {trial.knobs["x"]: trial.failure for trial in search.trials}
    assert "past the limit of 2 s" in failures.pop("hangs")
    assert "worker died" in failures.pop("crashes")
    assert failures == {"works": None, "works too": None}


def test_a_larger_budget_goes_on_as_one_long_parallel_run():
    def run(folder, budget):
        search = Search({"x": list(range(30))}, max_evaluations=budget, run_dir=folder)
        search.run(lambda knobs: -((knobs["x"] - 9) ** 2), Processes(workers=2, lookahead=2))

    run("extended", 11)
    run("extended", 20)
    run("whole", 20)
    assert trial_rows("extended") == trial_rows("whole")


def test_a_fatal_error_in_a_worker_stops_the_run_and_its_workers():
    def train(knobs):
        raise HwnasError("the cache is full")

    before = set(psutil.Process().children())
    with pytest.raises(HwnasError, match="cache is full"):
        Search({"x": [1, 2]}, proposer=Random(), max_proposals=9).run(train, Processes(workers=2))
    with suppress(psutil.NoSuchProcess):
        assert all_dead(set(psutil.Process().children()) - before)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(HwnasError, match=r"pip install '\.\[ray\]'"):
        Ray()

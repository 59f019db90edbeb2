"""Where workers go, and how many threads they take."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hwnas import HwnasError, Search
from hwnas.executors import Processes, Ray, Serial, ray
from hwnas.trials.evaluator import FunctionEvaluator, GpuWish
from tests.helpers import events


@pytest.mark.parametrize(("variable", "threads"), [("1", 1), ("3,1", 3), ("64", 8), ("", 8)])
def test_omp_num_threads_and_the_cpu_quota_both_hold(monkeypatch, variable, threads):
    monkeypatch.setattr("joblib.cpu_count", lambda **_: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert (Serial().threads, Serial(threads=5).threads) == (threads, 5)
    with closing(Processes(workers=2)) as pool:
        pool.start(FunctionEvaluator(len))
        assert pool.threads == min(threads, 4)


@pytest.mark.parametrize(
    ("nodes", "threads", "share", "expected"),
    [
        ([(3, 0), (1, 0)], 2, 0, 1),
        ([(16, 0), (2, 2)], 1, 0.25, 2),
        ([(16, 2)], 1, 0.4, 4),
        ([(16, 1)], 1, 0.1, 10),
    ],
)
def test_a_worker_spans_neither_nodes_nor_gpus(nodes, threads, share, expected):
    assert ray.places(nodes, threads, share) == expected


def test_unequal_nodes_of_which_one_dies(monkeypatch):
    pytest.importorskip("ray")
    command = [sys.executable, Path(__file__).with_name("cluster.py"), "3", "1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")

        class NeedsGpu(FunctionEvaluator):
            gpu_wish = GpuWish(required=True)

        with closing(pair := Ray(address, workers=2)):
            monkeypatch.delenv("OMP_NUM_THREADS")
            pair.start(FunctionEvaluator(len))
            assert pair.threads == 1  # four cores, but two a worker would leave one with no node
            with pytest.raises(HwnasError, match=r"3 cores .* room for 1 worker\."):
                Ray(address, workers=2, threads=2).start(FunctionEvaluator(len))
            with pytest.raises(HwnasError, match="cluster has none"):
                Ray(address).start(NeedsGpu(len))

            class Losing(Ray):
                def collect(self):
                    if len(events("run", "result")) == 8:
                        print(file=cluster.stdin, flush=True)
                    return super().collect()

            def train(knobs):
                __import__("time").sleep(0.4)
                return knobs["x"] / 100

            heard = []
            search = Search({"x": range(60)}, run_dir="run", listener=heard.append)
            assert search.run(train, Losing(address)).evaluated == 60
            assert any("Going on with 3 of 4 workers" in event.text for event in heard)

            monkeypatch.setattr(ray, "PLACEMENT_S", 1.0)
            hog = sys.modules["ray"].remote(ray._Actor).options(num_cpus=3).remote()
            sys.modules["ray"].get(hog.placed.remote())
            with pytest.raises(HwnasError, match="no node had room for a worker within 1 s"):
                Search({"x": [1, 2]}).run(train, Ray(address, workers=1))

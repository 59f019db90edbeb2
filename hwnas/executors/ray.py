"""Workers as Ray actors, on this machine or on a cluster."""

import gc
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from hwnas.events import Event, Listener, listening
from hwnas.executors.base import Job, Result
from hwnas.executors.pool import LOOKAHEAD, NoRoomError, Pool, Worker, WorkerLostError
from hwnas.support.cores import cores, threads_within
from hwnas.support.environment import environment
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.support.process import replaced, settings_kept
from hwnas.support.wording import counted
from hwnas.trials.evaluator import Evaluator, attempt

PLACEMENT_S = 120.0


class Ray(Pool):
    """Ray actors. The data goes to the object store once, and each actor reads it from there. If a
    node dies, or no node has room for a worker for two minutes, the search continues with fewer
    workers. With none left it stops, and can be resumed.

    Args:
        address: An existing cluster, such as `auto` or `head:6379`. Null starts a private one on
            the loopback interface, with no dashboard or usage reports.
        gpus_per_worker: Each worker's share of a GPU. Null is a quarter where the cluster has GPUs.
        workers: Evaluations that run at once. Null fills the cluster.
        threads: Cores for each worker. Null is 1. For `Guided` and for full trainings, null is as
            many as the cluster has room for, up to 4.
        lookahead: How many trainings each worker may run ahead of the oldest outstanding result.
        timeout_s: The time limit of one attempt. Null means none.
        retries: Further attempts after a worker dies or runs out of time.
    """

    def __init__(
        self,
        address: str | None = None,
        gpus_per_worker: float | None = None,
        workers: int | None = None,
        threads: int | None = None,
        lookahead: int = LOOKAHEAD,
        timeout_s: float | None = None,
        retries: int = 2,
    ) -> None:
        super().__init__(workers, threads, lookahead, timeout_s, retries)
        require(0 <= (gpus_per_worker or 0) <= 1, "executor.gpus_per_worker must lie in [0, 1].")
        self.address, self.gpus_per_worker = address, gpus_per_worker
        self._owns_connection = False
        self._ray = import_ray(local=address is None)

    def _plan(self, evaluator: Evaluator) -> tuple[int, int]:
        ray = self._ray
        if not ray.is_initialized():
            connect(self.address, cpus=max(cores(), (self.workers or 1) * (self.threads or 1)))
            self._owns_connection = True
        wish, nodes = evaluator.gpu_wish, self._nodes()
        has_gpus = any(gpus for _, gpus in nodes)
        if self.gpus_per_worker is None:
            self.gpus_per_worker = 0.25 if has_gpus and wish.allowed else 0.0
        require(
            wish.index is None,
            "Ray gives each worker its GPU, so trainer.devices must be 1 and not name one.",
        )
        require(
            self.gpus_per_worker or not wish.required,
            "trainer.accelerator asks for a GPU, but the cluster has none or "
            "executor.gpus_per_worker is 0.",
        )
        self._trains_here = self.address is None and not has_gpus
        room = places(nodes, self.threads or 1, self.gpus_per_worker)
        workers = self.workers or room
        sizes = ", ".join(
            f"{counted(cpus, 'core')} with {counted(gpus, 'GPU')}" for cpus, gpus in nodes
        )
        require(
            0 < workers <= room,
            f"The cluster's nodes ({sizes}) have room for {counted(room, 'worker')}. Lower "
            "executor.workers, executor.threads or executor.gpus_per_worker, or add nodes.",
        )
        self._shipment = ray.put(evaluator)
        fitting = (n for n in range(1, 5) if places(nodes, n, self.gpus_per_worker) >= workers)
        return workers, self.threads or threads_within(max(fitting))

    def _nodes(self) -> list[tuple[int, int]]:
        resources = (node["Resources"] for node in self._ray.nodes() if node["Alive"])
        return [(int(one.get("CPU", 0)), int(one.get("GPU", 0))) for one in resources]

    def _capacity(self) -> int:
        return places(self._nodes(), self._threads, self.gpus_per_worker or 0.0)

    def _new_worker(self, slot: int) -> Worker:
        actors = self._ray.remote(_Actor).options(
            num_cpus=self._threads,
            num_gpus=self.gpus_per_worker,
            runtime_env={"env_vars": environment(self._threads)},
        )
        return _Remote(self._ray, actors.remote(), self._start_up, self.timeout_s)

    def _start_up(self, actor: Any) -> None:
        placed, deadline = actor.placed.remote(), time.monotonic() + PLACEMENT_S
        while not self._ray.wait([placed], timeout=1)[0]:
            if self._capacity() < len(self._slots):  # Ray notices a dead node some seconds late
                raise NoRoomError("a node has left the cluster")
            if time.monotonic() > deadline:
                raise NoRoomError(f"no node had room for a worker within {PLACEMENT_S:g} s")
        self._ray.get(actor.load.remote(self._shipment, self._threads))

    def close(self) -> None:
        super().close()
        if self._owns_connection:
            self._ray.shutdown()
            self._owns_connection = False


def places(nodes: Sequence[tuple[int, int]], threads: int, gpu_share: float) -> int:
    """How many workers nodes of these cores and GPUs hold. None spans two nodes or GPUs."""
    if not gpu_share:
        return sum(cpus // threads for cpus, _ in nodes)
    return sum(min(cpus // threads, gpus * int(1 / gpu_share + 1e-9)) for cpus, gpus in nodes)


def _variables(local: bool) -> dict[str, str]:
    """Turns usage reports off, and keeps a private cluster's services on loopback. Ray reads
    these variables on import and as it starts."""
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if local else {}
    return {"RAY_USAGE_STATS_ENABLED": "0", **loopback}


def import_ray(local: bool) -> Any:
    try:
        with settings_kept(_variables(local)):
            import ray
    except ImportError as error:
        raise missing_extra("The Ray executor", "ray") from error
    return ray


def connect(address: str | None, cpus: int) -> None:
    ray = import_ray(local=address is None)
    private = {"address": "local", "num_cpus": cpus, "include_dashboard": False}
    try:
        with (
            settings_kept(_variables(local=address is None)),
            # Even with the dashboard and usage statistics off, Ray's API server asks cloud metadata
            # services where it runs. Actors do not need that server, and no option turns it off.
            replaced(import_module("ray._private.node").Node, "start_api_server", _do_nothing),
            warnings.catch_warnings(action="ignore", category=FutureWarning),
        ):
            options = {"address": address} if address else private
            ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise HwnasError(f"No Ray cluster answers at '{address}': {error}") from error


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass


class _Actor:
    """Runs each job in a thread, so that it can answer with the job's events meanwhile."""

    def placed(self) -> None:
        """Answers as soon as a node has room for it."""

    def load(self, evaluator: Evaluator, threads: int) -> None:
        self.evaluator, self.threads = evaluator, threads
        self.thread = ThreadPoolExecutor(1)
        self.outbox: SimpleQueue[Event | Future[Result]] = SimpleQueue()
        gc.freeze()

    def begin(self, job: Job) -> Event | Result:
        attempt_aloud = listening(self.outbox.put)(attempt)
        future = self.thread.submit(attempt_aloud, self.evaluator, job, self.threads)
        future.add_done_callback(self.outbox.put)
        return self.next_message()

    def next_message(self) -> Event | Result:
        message = self.outbox.get()
        return message.result() if isinstance(message, Future) else message


class _Remote(Worker):
    def __init__(
        self, ray: Any, actor: Any, start_up: Callable[[Any], None], timeout_s: float | None
    ) -> None:
        self._ray, self._actor, self._start_up, self._timeout_s = ray, actor, start_up, timeout_s
        self._is_ready = False

    def run(self, job: Job, listener: Listener) -> Result:
        ray = self._ray
        try:
            if not self._is_ready:  # start-up is outside the time limit
                self._start_up(self._actor)
                self._is_ready = True
            call, began = self._actor.begin.remote(job), time.monotonic()
            while True:
                left = self._timeout_s and max(0, began + self._timeout_s - time.monotonic())
                if not isinstance(message := ray.get(call, timeout=left), Event):
                    return message
                listener(message)
                call = self._actor.next_message.remote()
        except ray.exceptions.GetTimeoutError as error:
            raise WorkerLostError(f"it ran past the limit of {self._timeout_s} s") from error
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), HwnasError):
                raise cause from None
            last_line = str(error).strip().splitlines()[-1]
            raise WorkerLostError(f"its worker died: {last_line[:200]}") from error

    def kill(self) -> None:
        self._ray.kill(self._actor)

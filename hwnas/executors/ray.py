"""Workers as Ray actors, on this machine or on a cluster."""

import gc
import logging
import warnings
from importlib import import_module
from typing import Any, cast

from hwnas.executors.base import cores
from hwnas.executors.pool import LOOKAHEAD, Pool, Worker, WorkerLostError
from hwnas.support.environment import environment
from hwnas.support.errors import HwnasError, missing_extra, require
from hwnas.support.process import replaced, settings_kept
from hwnas.trials.evaluator import Evaluator, attempt
from hwnas.trials.trial import Candidate, Outcome


class Ray(Pool):
    """Ray actors. The data goes to the object store once, and each actor reads it from there.

    Args:
        address: An existing cluster, such as `auto` or `head:6379`. Null starts a private one
            on the loopback interface.
        gpus_per_worker: Each worker's share of a GPU. Null is a quarter where the cluster has GPUs.
        workers: Evaluations that run at once. Null fills the cluster.
        threads: Cores for each worker. Null divides the cluster's cores, up to 4 each.
        lookahead: Candidates sent out for each worker before the oldest result is needed.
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
        resources = ray.cluster_resources()
        cpus, gpus = int(resources.get("CPU", 0)), resources.get("GPU", 0)
        if self.gpus_per_worker is None:
            self.gpus_per_worker = 0.25 if gpus else 0.0
        room = cpus // (self.threads or 1)
        if self.gpus_per_worker:
            room = min(room, int(gpus / self.gpus_per_worker))
        workers = self.workers or room
        require(
            0 < workers <= room,
            f"The cluster's {cpus} cores and {gpus:g} GPUs have room for {room} workers. Lower "
            "executor.workers, executor.threads or executor.gpus_per_worker, or add nodes.",
        )
        self._shipment = ray.put(evaluator)
        return workers, self.threads or min(4, cpus // workers)

    def _new_worker(self, slot: int) -> Worker:
        actors = self._ray.remote(_Actor).options(
            num_cpus=self._threads,
            num_gpus=self.gpus_per_worker,
            runtime_env={"env_vars": environment(self._threads)},
        )
        return _Remote(self._ray, actors.remote(self._shipment, self._threads), self.timeout_s)

    def close(self) -> None:
        super().close()
        if self._owns_connection:
            self._ray.shutdown()
            self._owns_connection = False


def _variables(local: bool) -> dict[str, str]:
    """Ray reads them on import and as it starts. The second keeps every service on loopback."""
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
    def __init__(self, evaluator: Evaluator, threads: int) -> None:
        self.evaluator, self.threads = evaluator, threads
        gc.freeze()

    def ready(self) -> None:
        """Answers once the evaluator is loaded, so that start-up is outside the time limit."""

    def evaluate(self, candidate: Candidate) -> Outcome:
        return attempt(self.evaluator, candidate, self.threads)


class _Remote(Worker):
    def __init__(self, ray: Any, actor: Any, timeout_s: float | None) -> None:
        self._ray, self._actor, self._timeout_s = ray, actor, timeout_s

    def evaluate(self, candidate: Candidate) -> Outcome:
        ray = self._ray
        try:
            ray.get(self._actor.ready.remote())
            result = self._actor.evaluate.remote(candidate)
            return cast(Outcome, ray.get(result, timeout=self._timeout_s))
        except ray.exceptions.GetTimeoutError as error:
            raise WorkerLostError(f"it ran past the limit of {self._timeout_s} s") from error
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), HwnasError):
                raise cause from None
            last_line = str(error).strip().splitlines()[-1]
            raise WorkerLostError(f"its worker died: {last_line[:200]}") from error

    def kill(self) -> None:
        self._ray.kill(self._actor)

"""Scheduling and retries that every parallel executor shares."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Self

from hwnas.events import Event, Listener, emit, notify
from hwnas.executors.base import Executor, Job, Result
from hwnas.support.errors import require
from hwnas.trials.evaluator import Evaluator
from hwnas.trials.trial import Outcome

LOOKAHEAD = 4


class WorkerLostError(Exception):
    """A worker died or ran out of time. Its job may or may not be the cause."""


class NoRoomError(Exception):
    """A worker could not be placed, so its job never began."""


class Worker(ABC):
    @abstractmethod
    def run(self, job: Job, listener: Listener) -> Result:
        """Hands on the job's events until it has a result, or raises `WorkerLostError`."""

    @abstractmethod
    def kill(self) -> None:
        """Ends the worker. It is safe to call from any thread, and more than once."""


@dataclass(eq=False)
class _Submission:
    number: int
    job: Job
    shared_work: Hashable | None
    losses: int = 0


class Pool(Executor):
    """Runs jobs on workers. They start when first needed, so a run served by the cache starts none.
    If there is no longer room for all of them, the rest go on, and the window stays as it was."""

    _trains_here = True  # so this process knows which cached results a worker would find

    def __init__(
        self,
        workers: int | None = None,
        threads: int | None = None,
        lookahead: int = LOOKAHEAD,
        timeout_s: float | None = None,
        retries: int = 2,
    ) -> None:
        """
        Args:
            workers: Evaluations that run at once. Null is one for each core, up to 32 (8 for
                `Guided`), or four for each GPU.
            threads: Threads for each worker. Null is 1, so that results do not depend on the number
                of workers. For `Guided` and for full trainings, null divides the cores, up to
                OMP_NUM_THREADS each.
            lookahead: How many trainings each worker may run ahead of the oldest outstanding
                result. More keeps workers busier. Fewer wastes less, or gives `Guided` fresher
                results.
            timeout_s: The time limit of one attempt. Null means none.
            retries: Further attempts after a worker dies or runs out of time.
        """
        for name, value in (("workers", workers), ("threads", threads), ("timeout_s", timeout_s)):
            require(value is None or value > 0, f"executor.{name} must be above 0, not {value}.")
        require(lookahead > 0, f"executor.lookahead must be above 0, not {lookahead}.")
        require(retries >= 0, f"executor.retries must be 0 or more, not {retries}.")
        self.workers, self.threads, self.lookahead = workers, threads, lookahead
        self.timeout_s, self.retries = timeout_s, retries
        self._queue: list[_Submission] = []
        self._done: deque[tuple[int, Result]] = deque()
        self._running: dict[Future[Result], tuple[int, _Submission]] = {}
        self._slots: dict[int, Worker] = {}
        self._waiters: ThreadPoolExecutor | None = None

    @abstractmethod
    def _plan(self, evaluator: Evaluator) -> tuple[int, int]:
        """The number of workers, and of threads in each."""

    @abstractmethod
    def _new_worker(self, slot: int) -> Worker: ...

    def _capacity(self) -> int:
        """How many workers there is room for now."""
        return self._size

    def wants_work(self, submitted: int) -> bool:
        # A result that has come goes first: it may show the next guess to be wrong.
        has_result = self._done or any(future.done() for future in self._running)
        return len(self._running) < self._size and not has_result

    def for_serial_order(self) -> Self:
        self.threads = self.threads or 1
        return self

    def for_full_training(self, trainings: int, data_bytes: int) -> Executor:
        self.workers, self.timeout_s = min(trainings, self.workers or 1), None
        return self

    def start(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._size, self._threads = self._plan(evaluator)
        self.workers, self.threads = self._size, self._threads
        self.window = 1 if self._size == 1 else self._size * self.lookahead
        self._waiters = ThreadPoolExecutor(self._size)
        self._inbox: SimpleQueue[Event | Future[Result]] = SimpleQueue()

    def submit(self, number: int, candidate: Job) -> None:
        if self._trains_here and (known := self._evaluator.known_outcome(candidate, self._threads)):
            self._done.append((number, known))
        else:
            shared_work = self._evaluator.shared_work(candidate)
            self._queue.append(_Submission(number, candidate, shared_work))
            self._dispatch()

    def collect(self) -> tuple[int, Result]:
        while not self._done:
            future = self._next_finished()
            slot, sent = self._running.pop(future)
            try:
                self._done.append((sent.number, future.result()))
            except NoRoomError as error:
                self._slots.pop(slot).kill()
                self._queue.insert(0, sent)
                self._shrink(len(self._slots), error)
            except WorkerLostError as loss:
                self._slots.pop(slot).kill()
                self._shrink(self._capacity(), loss)
                sent.losses += 1
                if sent.losses <= self.retries:
                    self._queue.insert(0, sent)
                else:
                    failure = f"{loss} (attempts: {sent.losses})"
                    self._done.append((sent.number, Outcome(failure=failure)))
            self._dispatch()
        return self._done.popleft()

    def close(self) -> None:
        for worker in self._slots.values():
            worker.kill()
        if self._waiters:
            self._waiters.shutdown()
        for state in (self._slots, self._queue, self._done, self._running):
            state.clear()

    def _shrink(self, size: int, cause: Exception) -> None:
        require(size > 0, f"No worker is left, and there is no room for another: {cause}.")
        if size < self._size:
            notify(f"Going on with {size} of {self.workers} workers: {cause}.")
            self._size = size

    def _dispatch(self) -> None:
        while len(self._running) < self._size:
            busy = {sent.shared_work for _, sent in self._running.values()} - {None}
            free = next(
                (waiting for waiting in self._queue if waiting.shared_work not in busy), None
            )
            if free is None:
                return
            self._queue.remove(free)
            taken = {slot for slot, _ in self._running.values()}
            slot = min(self._slots.keys() - taken or {*range(len(taken) + 1)} - taken)
            future = self._launch(slot, free.job)
            self._running[future] = slot, free
            future.add_done_callback(self._inbox.put)

    def _launch(self, slot: int, job: Job) -> Future[Result]:
        assert self._waiters is not None
        if slot not in self._slots:
            self._slots[slot] = self._new_worker(slot)
        return self._waiters.submit(self._slots[slot].run, job, self._inbox.put)

    def _next_finished(self) -> Future[Result]:
        """Emits workers' events until a job ends, so a listener runs in the caller's thread."""
        while True:
            try:
                message = self._inbox.get(timeout=1)
            except Empty:
                continue  # on Windows, Ctrl-C cannot end a wait that has no limit
            if isinstance(message, Future):
                return message
            emit(message)

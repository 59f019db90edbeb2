"""How much of this machine's processor is ours."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")


def cores() -> int:
    """Physical cores that this process may use, container quotas included."""
    import joblib  # a fifth of a second, which most commands need not pay

    return int(joblib.cpu_count(only_physical_cores=True))


def one_blas_thread() -> AbstractContextManager[object]:
    """Limits BLAS to one thread, so that its threads and torch's do not wait for each other."""
    limited: AbstractContextManager[object] = _blas().limit(limits=1)
    return limited


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part], threads: int) -> list[Result]:
    """The results of NumPy's `work` on each part, in order."""
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list((pool.map if min(threads, len(parts)) > 1 else map)(work, parts))


@contextmanager
def short_buffers() -> Iterator[None]:
    """For many passes over small arrays. With its usual buffers, NumPy copies every operand whose
    rows are shorter than thousands of values."""
    with np.errstate():
        np.setbufsize(256)
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def threads_within(share: int) -> int:
    """The threads for a process with `share` cores, at most the user's OMP_NUM_THREADS."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(share, int(wanted)) if wanted.isdigit() and int(wanted) else share)

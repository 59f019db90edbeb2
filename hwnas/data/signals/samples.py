"""Hours of samples, kept in a temporary file, and cut or resampled a stretch at a time."""

import math
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.support.errors import require
from hwnas.support.full_disk import full_disk_explained

MAX_BYTES = 2 << 30
GAP_STEPS = 5  # a pause of more usual steps ends a stretch
LONG_CLIPS = 2  # a recording of more windows is cut into several, or played as a stream
BLOCK_SAMPLES = 1 << 20
FLAT_START = 256  # samples, among which nearly every recording has two values
IN_MEMORY_SAMPLES = 48 << 20  # 52 minutes at 16 kHz


class SampleFile:
    """A temporary file of 16-bit samples, which lasts as long as anything refers to it."""

    def __init__(self) -> None:
        self._file, self._length = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self._lock, self._in_memory = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    def add(self, blocks: Iterable[NDArray[np.int16]]) -> "StoredSamples":
        start = self._length
        for block in blocks:
            with full_disk_explained(), self._lock:
                self._file.seek(2 * self._length)
                self._file.write(np.ascontiguousarray(block, np.int16).data)
                self._file.flush()
            self._length += len(block)
        return StoredSamples(self, start, self._length - start)

    def keep(self, blocks: Iterable[NDArray[np.int16]]) -> "Samples":
        """As `add`, but the first clips stay in memory, where they are far faster to look at."""
        first = [*islice(blocks := iter(blocks), 2)]
        if len(first) != 1 or self._in_memory + len(first[0]) > IN_MEMORY_SAMPLES:
            return self.add(chain(first, blocks))
        self._in_memory += len(first[0])
        return first[0]

    def read(self, start: int, length: int) -> NDArray[np.int16]:
        """It is not mapped, since the pages of a lasting map stay in the process's memory."""
        samples = np.empty((length, 1), np.int16)
        with self._lock:
            self._file.seek(2 * start)
            self._file.readinto(samples.data)
        return samples


@dataclass(frozen=True)
class StoredSamples:
    """Stands in for an array by sample and channel, with one channel. A slice of it is an array."""

    file: SampleFile
    start: int
    length: int
    dtype = np.dtype(np.int16)

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, 1

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, places: slice) -> NDArray[np.int16]:
        part = self.part(places)
        return self.file.read(part.start, part.length)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot open the file, so it gets an array."""
        return np.asarray, (self[:],)

    def part(self, places: slice) -> "StoredSamples":
        wanted = range(self.length)[places]
        assert wanted.step == 1
        return replace(self, start=self.start + wanted.start, length=len(wanted))


Samples = NDArray[Any] | StoredSamples
"""An array by sample and channel, in memory or in a file."""


def part_of(samples: Samples, start: int, end: int) -> Samples:
    """A stretch of the samples, which is neither read nor copied."""
    if isinstance(samples, StoredSamples):
        return samples.part(slice(start, end))
    return samples[start:end]


def blocks_of(samples: Samples) -> Iterator[NDArray[Any]]:
    return (samples[i : i + BLOCK_SAMPLES] for i in range(0, len(samples), BLOCK_SAMPLES))


def is_flat(samples: Samples) -> bool:
    """Whether every value is the same."""
    start = samples[:FLAT_START]
    return all((block == start[0, 0]).all() for block in chain([start], blocks_of(samples)))


def joined(parts: Sequence[Samples]) -> Samples:
    """One after the other. Stored samples stay in a file unless they are few."""
    length = sum(map(len, parts))
    blocks = (block for part in parts for block in blocks_of(part))
    stored = [part for part in parts if isinstance(part, StoredSamples)]
    if length > IN_MEMORY_SAMPLES and stored:
        follow = (a.file is b.file and a.start + len(a) == b.start for a, b in pairwise(stored))
        if len(stored) == len(parts) and all(follow):
            return replace(stored[0], length=length)
        return SampleFile().add(blocks)
    dtype = np.result_type(*{part.dtype for part in parts})
    whole, end = np.empty((length, parts[0].shape[1]), dtype), 0
    for block in blocks:
        whole[end : end + len(block)] = block
        end += len(block)
    return whole


def overlapping(blocks: Iterable[NDArray[Any]], size: int, step: int) -> Iterator[NDArray[Any]]:
    """Pieces of `size` samples of one stream, which begin `step` apart, up to `size`. The last is
    what is left, and is shorter."""
    rest = None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block])
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[step:]
    if rest is not None:
        yield rest


class Cut(NamedTuple):
    """A window's first sample in its recording, and whether it may move over the others."""

    start: int
    is_free: bool = True


def evenly(length: int, window: int) -> list[Cut]:
    """Side by side, in the middle of the recording."""
    count = max(1, length // window)
    return [Cut((length - count * window) // 2 + index * window) for index in range(count)]


def require_size(size: float, what: str) -> None:
    require(
        size <= MAX_BYTES,
        f"{what} take {math.ceil(100 * size / (1 << 30)) / 100:,.2f} GiB once they are read, and "
        f"the limit is {MAX_BYTES >> 30} GiB. Use fewer or shorter ones, or a lower data.rate.",
    )


def usual_step(times: NDArray[np.float64]) -> float | None:
    """The mean step but for pauses, since a clock in whole milliseconds rounds each one."""
    steps = np.diff(times)
    steps = steps[steps > 0]
    return float(steps[steps <= GAP_STEPS * np.median(steps)].mean()) if steps.size else None


def resampled(samples: NDArray[Any], rate: float, wanted: float, **options: Any) -> NDArray[Any]:
    if (factors := up_and_down(rate, wanted)) == (1, 1):
        return samples
    from scipy.signal import resample_poly  # takes longer to import than a prediction does to run

    return np.asarray(resample_poly(samples, *factors, **options))


@lru_cache(64)
def up_and_down(rate: float, wanted: float) -> tuple[int, int]:
    ratio = Fraction(wanted / rate).limit_denominator(1000)
    return ratio.numerator or 1, ratio.denominator

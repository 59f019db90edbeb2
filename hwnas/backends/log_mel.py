"""The sound front end's tables, and its twin: NumPy that gives the C's levels bit for bit.

A frame loses its mean, is windowed and scaled to 15 bits, and goes through a radix-2 FFT whose
products all fit 32 bits. Its power is summed under triangles that are even on the mel scale. A
level is an eighth of a doubling, and 127 is about a full-scale tone.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.support.cores import in_threads, short_buffers

SAMPLE_BITS, WINDOW_BITS, TWIDDLE_BITS, WEIGHT_BITS = 15, 14, 11, 8
GROWING_STAGES = 4  # each later one halves its values, which keeps them under 2^19.5
LEVELS_A_DOUBLING, MANTISSA_BITS = 8, 5
LOWEST_HZ, HIGHEST_SHARE = 60.0, 0.95  # of half the rate, above which a resampler's filter cuts
SHORTEST_FFT = 64
CHUNK_VALUES = 220_000  # that stay in a processor's cache
Integers = NDArray[np.int32]


@dataclass(frozen=True)
class Tables:
    """`cosines` and `sines` go half a turn. Band j rises from `edges[j]` to `edges[j + 1]`, and
    falls to the next. `rises` has each of those bins' weight in the band that rises there."""

    window: Integers
    cosines: Integers
    sines: Integers
    edges: Integers
    rises: Integers
    mantissas: Integers
    offset: int


def fft_size(front_end: FrontEnd) -> int:
    return max(SHORTEST_FFT, 1 << (front_end.frame - 1).bit_length())


def most_bands(front_end: FrontEnd) -> int:
    """The most bands that this front end can have, since each needs an FFT bin of its own."""
    size = fft_size(front_end)
    return size // 2 - 2 - int(np.ceil(LOWEST_HZ * size / front_end.rate))


@lru_cache(16)
def tables(front_end: FrontEnd) -> Tables:
    size, frame = fft_size(front_end), front_end.frame
    window = np.sin(np.pi * (np.arange(frame) + 0.5) / frame) ** 2
    angles = 2 * np.pi * np.arange(size // 2) / size
    low, high = np.log1p(np.array([LOWEST_HZ, HIGHEST_SHARE * front_end.rate / 2]) / 700)
    places = 700 * np.expm1(np.linspace(low, high, front_end.bands + 2)) * size / front_end.rate
    places = np.maximum(places, places[0] + np.arange(len(places)))
    edges = np.ceil(places.round(6))
    bins = np.arange(edges[0], edges[-1])
    rises = np.interp(bins, places, range(len(places))) - np.searchsorted(edges, bins, "right") + 1
    fractions = np.log2(1 + (np.arange(1 << MANTISSA_BITS) + 0.5) / (1 << MANTISSA_BITS))
    peak = 2.0 ** (SAMPLE_BITS + WINDOW_BITS + GROWING_STAGES) * frame / 4 / (size / 2)

    def whole(values: NDArray[np.float64], bits: int = 0) -> Integers:
        return np.asarray(np.round(values * 2**bits), np.int32)

    return Tables(
        whole(window, WINDOW_BITS),
        whole(np.cos(angles), TWIDDLE_BITS),
        whole(np.sin(angles), TWIDDLE_BITS),
        whole(edges),
        whole(rises, WEIGHT_BITS).clip(0, (1 << WEIGHT_BITS) - 1),
        whole(LEVELS_A_DOUBLING * fractions),
        round(LEVELS_A_DOUBLING * (2 * np.log2(peak) + WEIGHT_BITS)) - 127,
    )


def log_mel(front_end: FrontEnd, samples: NDArray[np.int16], threads: int = 1) -> NDArray[np.int8]:
    """The log-mel levels of rows of samples of any length, by row, frame and band."""
    frames = sliding_window_view(samples, front_end.frame, axis=1)[:, :: front_end.hop]
    count, step = frames.shape[1], max(1, CHUNK_VALUES // fft_size(front_end))
    levels, rows = np.empty((len(samples), count, front_end.bands), np.int8), max(1, step // count)

    def fill(corner: tuple[int, int]) -> None:
        part = np.s_[corner[0] : corner[0] + rows, corner[1] : corner[1] + step]
        columns = frames[part].reshape(-1, front_end.frame).T
        with short_buffers():
            levels[part] = _levels(front_end, columns).T.reshape(levels[part].shape)

    in_threads(fill, [*product(range(0, len(samples), rows), range(0, count, step))], threads)
    return levels


def _levels(front_end: FrontEnd, frames: NDArray[np.int16]) -> Integers:
    """The levels of frames that are columns, which lets each step work on long rows."""
    table = tables(front_end)
    values = np.empty((fft_size(front_end), frames.shape[1]), np.int32)
    own = values[: len(frames)]
    own[:], values[len(frames) :] = frames, 0
    own -= np.trunc(own.sum(0, np.int32) / len(frames)).astype(np.int32)
    own *= table.window[:, None]
    shifts = (np.frexp(np.maximum(own.max(0), -own.min(0)))[1] - SAMPLE_BITS).clip(0)
    own >>= shifts
    power = _power(*_transformed(values, table), table)
    mantissas, exponents = np.frexp(_weights(front_end) @ power)  # every sum is below 2^53
    places = (mantissas * (2 << MANTISSA_BITS)).astype(np.int32) & ((1 << MANTISSA_BITS) - 1)
    levels = LEVELS_A_DOUBLING * (exponents - 1 + 2 * shifts) + table.mantissas.take(places)
    return np.where(mantissas > 0, (levels - table.offset).clip(-128, 127), -128)


def _transformed(values: Integers, table: Tables) -> tuple[Integers, Integers]:
    """The FFT of the even and odd rows as one complex signal, with the C's butterflies in
    Stockham's layout, which needs no reordering. It overwrites `values`."""
    half, count = len(values) // 2, values.shape[1]
    parts, spare = np.empty((2, half * count), np.int32), values.reshape(2, -1)
    even, odd = values.reshape(2, -1, 2, count).swapaxes(1, 2)
    for side, join in enumerate((np.add, np.subtract)):
        join(even, odd, out=parts.reshape(2, 2, -1, count)[:, side])
    for stage in range(1, half.bit_length() - 1):
        length, halved = 1 << stage, int(stage >= GROWING_STAGES)
        even, odd = parts.reshape(2, length, 2, -1).transpose(2, 0, 1, 3)
        sums, differences = spare.reshape(2, 2, length, -1).swapaxes(0, 1)
        if stage == 1:  # it turns by nothing and by a quarter
            differences[:, 0], differences[0, 1] = odd[:, 0], odd[1, 1]
            np.negative(odd[0, 1], out=differences[1, 1])
        else:
            cosines, sines = (row[:: half >> stage, None] for row in (table.cosines, table.sines))
            np.multiply(odd, cosines, out=differences)
            odd *= sines
            differences[0] += odd[1]
            differences[1] -= odd[0]
            differences >>= TWIDDLE_BITS + halved
        if halved:
            even >>= 1
        np.add(even, differences, out=sums)
        np.subtract(even, differences, out=differences)
        parts, spare = spare, parts
    real, imaginary = parts.reshape(2, half, count)
    return real, imaginary


def _power(real: Integers, imaginary: Integers, table: Tables) -> NDArray[np.float64]:
    """The real signal's power spectrum, from the FFT of its even and odd samples as one complex."""
    first, last, half = table.edges[0], table.edges[-1], len(real)
    own, mirror = slice(first, last), slice(half - first, half - last or None, -1)
    cosines, sines = table.cosines[own, None], table.sines[own, None]
    a, b = imaginary[own] + imaginary[mirror], real[mirror] - real[own]
    x, y = real[own] + real[mirror], imaginary[own] - imaginary[mirror]
    for doubled in (a, b, x, y):
        doubled >>= 1
    x += (a * cosines + b * sines) >> TWIDDLE_BITS
    y += (b * cosines - a * sines) >> TWIDDLE_BITS
    power: NDArray[np.float64] = np.square(x, dtype=np.float64)
    power += np.square(y, dtype=np.float64)
    return power


@lru_cache(16)
def _weights(front_end: FrontEnd) -> NDArray[np.float64]:
    table = tables(front_end)
    bins = np.arange(len(table.rises))
    rising = np.searchsorted(table.edges, table.edges[0] + bins, "right")
    weights = np.zeros((front_end.bands + 2, len(bins)))
    weights[rising, bins], weights[rising - 1, bins] = table.rises, (1 << WEIGHT_BITS) - table.rises
    return weights[1:-1]

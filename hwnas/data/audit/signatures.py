"""What is left of an image once noise, size, brightness and contrast are taken out, and how alike
two of those are at their best alignment.

Signatures are whole numbers, and all else is in float64. So every machine finds the same copies,
and carves the same splits.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.spill import gathered

Signatures = NDArray[np.int16]
"""(images, real and imaginary, waves): the Fourier coefficients of brightness, then of colour."""

CYCLES, COLOUR_CYCLES, OUTLINE_CYCLES = 9, 3, 3  # the finest waves, across an image
REACH, STEPS = 1 / 8, 8  # alignment tries this many shifts each way, up to this share of a side
LENGTH, SKETCH_LENGTH = 4000, 160
BLOCK = 64


def _half_plane(reach: int) -> NDArray[np.int64]:
    """The other half mirrors it."""
    span = range(-reach, reach + 1)
    return np.array([(y, x) for y in span for x in span if (x, y) > (0, 0)])


_WAVES = _half_plane(CYCLES)[np.hypot(*_half_plane(CYCLES).T) <= CYCLES]
_COLOUR_WAVES = _WAVES[np.hypot(*_WAVES.T) <= COLOUR_CYCLES]
_ALL_WAVES = np.concatenate([_WAVES, _COLOUR_WAVES, _COLOUR_WAVES])
_SHIFTS = np.concatenate([[(0, 0)], _half_plane(STEPS)]) * REACH / STEPS
_TURNS = np.exp(2j * np.pi * _ALL_WAVES @ _SHIFTS.T)
_COSINES, _SINES = _TURNS.real.copy(), _TURNS.imag.copy()


def signatures(chunks: Iterable[NDArray[Any]]) -> Signatures:
    """The signature of each image in these NHWC batches."""
    blocks = (chunk[i : i + BLOCK] for chunk in chunks for i in range(0, len(chunk), BLOCK))
    return gathered(map(_signed, blocks), Shape(1, 2, len(_ALL_WAVES)), np.int16)[:, 0]


def sketches(signed: Signatures) -> NDArray[np.float32]:
    """Short whole-numbered vectors that lie close for copies. The outline survives a turn or a
    zoom, and the strength of each wave survives a shift."""
    parts = signed.astype(np.float64)
    outline = parts[:, :, np.hypot(*_ALL_WAVES.T) <= OUTLINE_CYCLES].reshape(len(parts), -1)
    strengths = np.sqrt(np.square(parts).sum(axis=1))
    halves = _scaled(outline, SKETCH_LENGTH / 2), _scaled(strengths, SKETCH_LENGTH)
    return np.concatenate(halves, axis=1, dtype=np.float32)


def likeness(
    signed: Signatures, rows: NDArray[np.int64], others: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The correlation of each of `rows` with each in its row of `others`, at the best shift."""
    found = np.empty(others.shape)
    for start in range(0, len(rows), BLOCK // 4):
        part = slice(start, start + BLOCK // 4)
        # Products of whole numbers under LENGTH are exact in float32.
        a, b = signed[rows[part], None].astype(np.float32), signed[others[part]].astype(np.float32)
        even = a[..., 0, :] * b[..., 0, :] + a[..., 1, :] * b[..., 1, :]
        odd = a[..., 1, :] * b[..., 0, :] - a[..., 0, :] * b[..., 1, :]
        even, odd = (half.reshape(-1, len(_ALL_WAVES)).astype(np.float64) for half in (even, odd))
        best = (even @ _COSINES + np.abs(odd @ _SINES)).max(axis=1)
        found[part] = best.reshape(-1, others.shape[1])
    return found / LENGTH**2


def _signed(images: NDArray[Any]) -> NDArray[np.float64]:
    planes = np.moveaxis(images, 3, 0)
    first, middle, last = (planes[i].astype(np.float64) for i in (0, len(planes) // 2, -1))
    brightness = sum(plane.astype(np.float64) for plane in planes) / len(planes)
    spectra = [
        _spectrum(np.asarray(brightness), _WAVES),
        _spectrum((first - last) / 2, _COLOUR_WAVES),
        _spectrum((middle - brightness), _COLOUR_WAVES),
    ]
    # Photos are strongest in their longest waves, which is where unrelated ones are alike.
    detail = np.concatenate(spectra, axis=1) * np.hypot(*_ALL_WAVES.T)
    return _scaled(np.concatenate([detail.real, detail.imag], axis=1), LENGTH)


def _spectrum(planes: NDArray[np.float64], waves: NDArray[np.int64]) -> NDArray[np.complex128]:
    count, height, width = planes.shape
    planes = planes - planes[:, :1, :1]  # so that a blank image gives exact zeros
    if not planes.any():
        return np.zeros((count, len(waves)), np.complex128)
    down, across = _basis(height), _basis(width)[:, CYCLES : CYCLES + 1 + waves[:, 1].max()].copy()
    rows = (planes.reshape(-1, width) @ across.view(np.float64)).view(np.complex128)
    columns = rows.reshape(count, height, -1).transpose(0, 2, 1).reshape(-1, height)
    whole = (columns @ down).reshape(count, -1, down.shape[1])
    y, x = waves[:, 0] + CYCLES, waves[:, 1]
    flat = down.sum(axis=0)[y] * across.sum(axis=0)[x]  # what a constant adds, through the window
    spectrum: NDArray[np.complex128] = whole[:, x, y] - whole[:, 0, CYCLES, None] * flat
    return spectrum


@cache
def _basis(side: int) -> NDArray[np.complex128]:
    """Each wave along one axis. They fade at the edges, where a shift brings in new content."""
    places, cycles = (np.arange(side) + 0.5) / side, np.arange(-CYCLES, CYCLES + 1)
    window = np.sin(np.pi / 2 * np.minimum(1, 4 * np.minimum(places, 1 - places))) ** 2
    waves = np.exp(-2j * np.pi * np.outer(places, cycles)) * (2 * np.abs(cycles) <= side)
    return np.asarray(waves * window[:, None] / window.sum())


def _scaled(vectors: NDArray[np.float64], length: float) -> NDArray[np.float64]:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.round(vectors * (length / np.where(lengths, lengths, 1))))

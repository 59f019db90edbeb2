"""What a network's first outputs say of an example. A signal's are learned, and a picture's are
fitted in closed form."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.support.cores import one_blas_thread
from hwnas.tasks.anomaly.baseline import SUSPICIONS
from hwnas.tasks.probing import QUIET_CHANNELS, Floats, Probe

if TYPE_CHECKING:
    from torch import Tensor

MOST_FEATURES, MOST_GROUPS, MOST_BANDS, MOST_ENERGIES = 64, 16, 8, 32
BAND_EXPONENT = 1.5  # the bands widen with their frequency
QUIET_ENERGY, USUAL_LOG = 1e-4, -2.5  # a third of a sensor's level, squared; and its middle
OF_A_PICTURE = 48  # outputs
RIDGE, MOST_CELLS, ODD_CELLS = 0.01, 4000, 2
FIRST_SUSPICION = 0.25  # the spread of a normal cell's, before any training


class Spectrum(NamedTuple):
    """The mean of each of a signal's `features`, and the log of the amplitude in a few bands of
    frequency for each group of them. A network that gives these keeps every change of level or
    spectrum, where one that only knew made-up faults would drop the others."""

    features: int

    @property
    def groups(self) -> int:
        return min(self.features, MOST_GROUPS)

    @property
    def bands(self) -> int:
        return min(MOST_BANDS, MOST_ENERGIES // self.groups)

    @property
    def size(self) -> int:
        return self.features + self.groups * self.bands

    def of(self, images: "Tensor") -> "Tensor":
        """A row for each example of an NCHW batch, whose width is its time."""
        import torch
        from torch.nn.functional import adaptive_avg_pool1d

        signals = images.flatten(1, 2).float()
        means, steps = signals.mean(2), max(2, signals.shape[2])
        powers = 2 * torch.fft.rfft(signals - means[..., None], steps, norm="forward").abs() ** 2
        edges = 1 + np.linspace(0, 1, self.bands + 1) ** BAND_EXPONENT * (steps // 2)
        ends = zip(edges[:-1].astype(int), np.ceil(edges[1:]).astype(int), strict=True)
        energies = torch.stack([powers[..., low:high].sum(2) for low, high in ends], 1)
        logs = adaptive_avg_pool1d((energies + QUIET_ENERGY).log() / 2 - USUAL_LOG, self.groups)
        return torch.cat([adaptive_avg_pool1d(means, self.features), logs.flatten(1)], 1)


def principal_rows(maps: Floats) -> tuple[Floats, Floats]:
    """The weights and biases that describe pictures, from the NHWC maps of normal ones. The means
    of their outputs over a picture are principal components, from the widest to the narrowest, so
    a diagonal Gaussian on them comes near to a full one on all features (Rippel et al., 2021)."""
    pooled = maps.mean((1, 2), dtype=np.float64)
    mean, spread = pooled.mean(0), pooled.std(0)
    unit = spread + QUIET_CHANNELS * spread.mean() + 1e-12
    with one_blas_thread():
        axes = np.linalg.svd((pooled - mean) / unit, full_matrices=False)[2]
        known = max(1, min(len(axes), len(pooled) // 2))  # the others are mostly chance
        weight = axes[np.linspace(0, known - 1, OF_A_PICTURE).round().astype(int)] / unit
        sizes = ((_some_cells(maps) - mean) @ weight.T).std(0)
    weight /= np.maximum(sizes, 1e-3 * np.linalg.norm(weight, axis=1))[:, None]
    return weight, -weight @ mean


def suspicious_rows(normal: Floats, faulty: Floats) -> tuple[Floats, Floats]:
    """The weights and biases of the directions in which the oddest cells of faulty pictures stand
    out most from the cells of normal ones."""
    from scipy.linalg import cholesky, solve_triangular

    cells, channels = _some_cells(normal), normal.shape[-1]
    mean = cells.mean(0)
    with one_blas_thread():
        moments = (cells - mean).T @ (cells - mean) / len(cells)
        moments += np.eye(channels) * (RIDGE * moments.trace() / channels + 1e-6)
        whitening = solve_triangular(cholesky(moments), np.eye(channels)).astype(np.float32)
        odd = []
        for one in faulty:
            white = (one.reshape(-1, channels) - mean) @ whitening
            odd += [*white[np.argsort(np.square(white).sum(1))[-ODD_CELLS:]]]
        axes = np.linalg.svd(np.array(odd), full_matrices=False)[2]
    weight = FIRST_SUSPICION * axes[np.arange(SUSPICIONS) % len(axes)] @ whitening.T
    return weight, -weight @ mean


def probe_of(maps: Floats, is_faulty: NDArray[np.bool_]) -> Probe:
    """A whole head. Each half of the pictures gets its outputs from the head of the other half."""
    is_first, outputs = np.arange(len(maps)) // 2 % 2 == 0, OF_A_PICTURE + SUSPICIONS
    left_out = np.zeros((*maps.shape[:3], outputs), np.float32)
    for half in (~is_first, is_first):
        normal, faulty = (
            maps[own] if own.any() else maps for own in (half & ~is_faulty, half & is_faulty)
        )
        parts = zip(principal_rows(normal), suspicious_rows(normal, faulty), strict=True)
        weight, bias = (np.concatenate(pair, dtype=np.float32) for pair in parts)
        with one_blas_thread():
            left_out[~half] = maps[~half] @ weight.T + bias
    return Probe(weight, bias, left_out)


def _some_cells(maps: Floats) -> Floats:
    cells = maps.reshape(-1, maps.shape[-1])
    return cells[np.random.default_rng(0).permutation(len(cells))[:MOST_CELLS]]

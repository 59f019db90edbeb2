"""The head of a regression: a logit for each of some bins of the values' range. It learns a
Gaussian around the true value (Imani and White, 2018), and answers with the mean of the bins around
the median. That is finer than one int8 output, and where it wavers between two far values it gives
one of them. `backends/firmware/regress.j2` has the twin of `decoded`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from torch import Tensor

COUNT, SPARE = 20, 2  # bins, and those beyond each end of a range that does not wrap
SIGMA, REACH = 0.75, 2  # in bins: of the Gaussian, and of the mean to each side
FINE = 1024  # positions in a bin
# A bin weighs its odds against the likeliest, less a floor that label smoothing stays under.
PEAK_WEIGHT, FLOOR = 1 << 15, 1 / 128

Floats = NDArray[np.float64]


def weights_of(gaps: ArrayLike) -> NDArray[np.int64]:
    """The weight of a bin whose logit lies so far below the largest."""
    odds = np.exp(-np.nan_to_num(np.asarray(gaps, np.float64)))
    return np.asarray((PEAK_WEIGHT * (odds - FLOOR)).clip(0).round(), np.int64)


@dataclass(frozen=True)
class Bins:
    """Bins from `low` to `high`. If the values wrap, those two are the same point."""

    low: float
    high: float
    wraps: bool

    @property
    def spare(self) -> int:
        return 0 if self.wraps else SPARE

    @property
    def positions(self) -> int:
        """The steps from `low` to `high`."""
        return (COUNT - 2 * self.spare) * FINE

    @property
    def width(self) -> float:
        return FINE * (self.high - self.low) / self.positions

    @property
    def step(self) -> np.float32:
        return np.float32(self.width / FINE)

    @property
    def offset(self) -> np.float32:
        """`low` in steps. A sum and then a product cannot be fused, so every core rounds alike."""
        return np.float32(self.low / float(self.step))

    def differences(self, values: ArrayLike, others: ArrayLike) -> Floats:
        """The first less the second, the short way round if they wrap."""
        gaps, span = np.subtract(values, others, dtype=np.float64), self.high - self.low
        return np.asarray(gaps - span * np.round(gaps / span) if self.wraps else gaps)

    def shares(self, values: "Tensor") -> "Tensor":
        """For a column of values, the chance that each bin should get."""
        import torch

        places = (values - self.low) / self.width
        places = places if self.wraps else places.clamp(0, COUNT - 2 * SPARE) + SPARE
        gaps = places - torch.arange(COUNT, device=values.device) - 0.5
        gaps = gaps - COUNT * (gaps / COUNT).round() if self.wraps else gaps
        return (-0.5 * (gaps / SIGMA) ** 2).softmax(1)

    @cached_property
    def distances(self) -> Floats:
        """Between each two bins, as a share of the greatest."""
        gaps = abs(np.subtract.outer(np.arange(COUNT), np.arange(COUNT)))
        gaps = np.minimum(gaps, COUNT - gaps) if self.wraps else gaps
        return np.asarray(gaps / gaps.max())

    def values(self, logits: NDArray[Any]) -> NDArray[np.float32]:
        """The answer to each row of real logits."""
        return self.decoded(weights_of(logits.max(1, keepdims=True) - logits), logits.argmax(1))

    def decoded(self, weights: NDArray[np.int64], peaks: NDArray[np.intp]) -> NDArray[np.float32]:
        """The answer to each row of weights. Bins that wrap are counted from opposite its peak."""
        rows, firsts = np.arange(len(weights))[:, None], (peaks + COUNT // 2) % COUNT * self.wraps
        sums = weights[rows, (firsts[:, None] + np.arange(COUNT)) % COUNT].cumsum(1)
        starts = firsts + (2 * sums >= sums[:, -1:]).argmax(1) - REACH
        near = starts[:, None] + (steps := np.arange(2 * REACH + 1))
        own = weights[rows, near % COUNT] * (self.wraps | (near == near % COUNT))
        places = FINE * (starts - self.spare) + FINE // 2 + FINE * (own @ steps) // own.sum(1)
        places = places % self.positions if self.wraps else places.clip(0, self.positions)
        return np.asarray((places.astype(np.float32) + self.offset) * self.step)

    def for_card(self) -> dict[str, Any]:
        return {
            "count": COUNT, "reach": REACH, "spare": self.spare, "fine": FINE,
            "positions": self.positions,
            "first_centre": self.low + (0.5 - self.spare) * self.width, "width": self.width,
            "offset": float(self.offset), "step": float(self.step),
        }  # fmt: skip

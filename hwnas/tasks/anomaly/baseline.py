"""What is normal, and how far an output lies from it. This is the twin of `firmware/scoring.j2`.

A network's outputs describe an example, and the last `SUSPICIONS` of them are near zero unless it
looks like a made-up fault. A grid has such outputs for each cell. They are reduced to a summary:
the mean description, and the strongest suspicion of any cell. The baseline is a mixture of
Gaussians with diagonal covariances over the summaries of normal examples. A score is about the
root mean square of the standard deviations to the nearest of its modes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.integer_model import Affine

SUSPICIONS = 16
FINE = 16  # steps of a summary to one of an output, and of a distance to a standard deviation
STEPS = 128  # of an integer score, to one of the score that users see
UNIT_GAIN, GAIN_SHIFT, FURTHEST = 1 << 16, 12, 4095
MOST_MODES, EXAMPLES_A_MODE = 16, 35
MOST_GRID_MODES, EXAMPLES_A_GRID_MODE = 4, 150
PRIOR_EXAMPLES = 5  # that the variance of all modes counts as in that of each
LEAST_SPREAD, LEAST_GRID_SPREAD = 8, 2  # steps of a summary. A grid's mean is finer than a level
LEAST_SUSPICION = 0.1  # the training examples' own is lower than that of any others
SCORED_AT_ONCE = 1024

Integers = NDArray[np.int64]


class Head(NamedTuple):
    """How a model's `outputs` are laid out and quantized. Each cell has `described` of them and
    then the suspicions, after the logits of any `classes`."""

    outputs: int
    described: int
    is_grid: bool
    tensor: Affine
    classes: int = 0

    def summaries(self, levels: Integers) -> Integers:
        cells = levels[:, self.classes :].reshape(len(levels), -1, self.described + SUSPICIONS)
        count, description = cells.shape[1], cells[..., : self.described] + 128
        suspicion = abs(cells[..., self.described :] - self.tensor.zero_point).sum(2).max(1)
        return np.column_stack([(FINE * description.sum(1) + count // 2) // count, suspicion])

    def levels(self, outputs: NDArray[np.floating]) -> Integers:
        """Real outputs as the device has them."""
        return self.tensor.quantized(outputs).reshape(len(outputs), -1).astype(np.int64)

    @property
    def least_spreads(self) -> Integers:
        described = [LEAST_GRID_SPREAD if self.is_grid else LEAST_SPREAD] * self.described
        suspicion = round(FINE * LEAST_SUSPICION / self.tensor.scale)
        return np.array([*described, np.clip(suspicion, LEAST_SPREAD, FURTHEST)])


@dataclass(frozen=True)
class Baseline:
    """Each mode has a row of `centres`, and one of `gains`, which are inverse spreads. A wider mode
    has a higher penalty, as its density is lower."""

    head: Head
    centres: Integers
    gains: Integers
    penalties: Integers

    @classmethod
    def fitted(cls, head: Head, levels: Integers) -> "Baseline":
        """Finds the modes of normal outputs by k-means."""
        from scipy.cluster.vq import kmeans2

        rows, least = head.summaries(levels).astype(np.float64), head.least_spreads
        most = min(MOST_MODES, len(rows) // EXAMPLES_A_MODE)
        if head.is_grid:
            most = min(MOST_GRID_MODES, len(rows) // EXAMPLES_A_GRID_MODE)
        count = max(1, min(most, len(np.unique(rows, axis=0))))
        with catch_warnings(action="ignore"):  # a cluster that ends up empty is left out
            found = kmeans2(rows / (rows.std(0) + least), count, minit="++", seed=0)[1]
        modes = [rows[found == number] for number in np.unique(found)]
        squares = np.array([len(mode) * mode.var(0) for mode in modes])
        sizes = np.array([[len(mode)] for mode in modes])
        prior = PRIOR_EXAMPLES * squares.sum(0) / len(rows)
        variances = (squares + prior) / (sizes + PRIOR_EXAMPLES) + least**2
        widths = np.log(variances).mean(1)
        parts = [mode.mean(0) for mode in modes], UNIT_GAIN / np.sqrt(variances)
        penalties = FINE**2 * (widths - widths.min())
        return cls(head, *(np.round(part).astype(np.int64) for part in (*parts, penalties)))

    @classmethod
    def learned(cls, head: Head, levels: Integers) -> "Baseline":
        """The one mode that a device learns from these outputs, with `model_baseline_add`."""
        rows, count = head.summaries(levels), len(levels)
        variances = (np.square(rows).sum(0) - rows.sum(0) ** 2 // count) // count
        gains = UNIT_GAIN // _roots(variances + head.least_spreads**2)
        centres = (rows.sum(0) + count // 2) // count
        return cls(head, centres[None], gains[None], np.zeros(1, np.int64))

    def scores(self, levels: Integers) -> Integers:
        """The integer score of each row of int8 outputs."""
        starts = range(0, len(levels), SCORED_AT_ONCE)
        return np.concatenate([self._scores(levels[i : i + SCORED_AT_ONCE]) for i in starts])

    def _scores(self, levels: Integers) -> Integers:
        gaps, count = abs(self.head.summaries(levels)[:, None] - self.centres), self.head.described
        squares = np.minimum(gaps * self.gains >> GAIN_SHIFT, FURTHEST) ** 2
        totals = squares[..., :-1].sum(2) + count // 8 * squares[..., -1]
        return _roots((totals // count + self.penalties).min(1) * (STEPS // FINE) ** 2)

    def as_data(self) -> dict[str, Any]:
        head = self.head
        arrays = {name: getattr(self, name).tolist() for name in ("centres", "gains", "penalties")}
        return arrays | {
            "outputs": head.outputs,
            "is_grid": head.is_grid,
            "classes": head.classes,
            "scale": head.tensor.scale,
            "zero_point": head.tensor.zero_point,
            "least_spreads": head.least_spreads.tolist(),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Baseline":
        arrays = [np.array(data[name], np.int64) for name in ("centres", "gains", "penalties")]
        tensor = Affine(data["scale"], data["zero_point"])
        sizes = data["outputs"], arrays[0].shape[1] - 1
        return cls(Head(*sizes, data["is_grid"], tensor, data["classes"]), *arrays)


def _roots(squares: Integers) -> Integers:
    """Rounded down. A double holds each of these squares exactly."""
    return np.sqrt(squares).astype(np.int64)

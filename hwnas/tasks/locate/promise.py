"""The threshold from which a peak is an object, and the bound on missed objects that it gives."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.integer_model import Affine
from hwnas.conformal.risk import controlled, fewest_draws, risk_bounds
from hwnas.support.wording import counted
from hwnas.tasks.locate.decoding import PRIOR, Floats, confidence_at, output_at
from hwnas.tasks.locate.matching import Matches

FLOOR, FLOOR_A_RISK = 0.3, 3.0
"""Below a confidence of 0.3 most peaks are extras. A promise goes there only for a risk of under
10%, and no further than three times that risk."""
SEEN = output_at(0.05)
"""Lower peaks are not looked for."""
ROOM = 16, 256
"""The fewest and the most objects that an example sketch has room for."""


def output_from(level: Any, output: Affine) -> Any:
    """The real threshold that just the int8 outputs from `level` on reach."""
    return (level - 0.5 - output.zero_point) * output.scale


def missed_shares(
    matches: Matches, groups: NDArray[np.int64], thresholds: Floats
) -> tuple[Floats, int]:
    """At each of the rising thresholds, the mean over groups of the share of their objects that is
    missed, or that share of all objects if it is larger. Also the groups that have objects."""
    owners = np.unique(groups, return_inverse=True)[1]
    sizes, is_hit = np.bincount(owners, matches.true), matches.taken >= 0
    draws = int(np.count_nonzero(sizes))
    reached = np.searchsorted(thresholds, matches.peaks.outputs[is_hit], "right")

    def found(weights: Floats) -> Floats:
        return np.bincount(reached, weights, len(thresholds) + 1)[:0:-1].cumsum()[::-1]

    of_group = 1 / (draws * sizes[owners[matches.peaks.pictures[is_hit]]])
    of_all = np.ones(len(reached)) / max(sizes.sum(), 1)
    return 1 - np.minimum(found(of_group), found(of_all)), draws


def calibrated(
    matches: Matches, groups: NDArray[np.int64], output: Affine, wanted: float, held_out: bool
) -> dict[str, Any]:
    """The highest int8 level that bounds the missed share, or that of the best F1 if it is lower.
    A lower one only misses less, so the bound stands."""
    levels = np.arange(-128, 128)
    thresholds = output_from(levels, output)

    def reaching(least: float) -> int:
        return min(int(np.searchsorted(thresholds, least)), len(levels) - 1)

    floor = reaching(max(output_at(min(FLOOR, FLOOR_A_RISK * wanted)), SEEN))
    missed, draws = missed_shares(matches, groups, thresholds[floor:])
    index, bound = controlled(risk_bounds(missed, draws), wanted)
    best = reaching(max(matches.best_threshold(SEEN) - output.scale / 2, SEEN))
    index = min(floor + index, best)
    error = wanted if bound <= wanted else math.ceil(100 * bound - 1e-9) / 100
    return {
        "promise": _sentences(error, wanted, draws, held_out),
        "level": int(levels[index]),
        "output": float(thresholds[index]),
        "confidence": round(float(confidence_at(thresholds[index])), 4),
        "prior": PRIOR,
        "room": int(np.clip(2 * matches.true.max(), *ROOM)),
        "error": error,
        "wanted_error": wanted,
        "basis": "held_out" if held_out else "validation",
        "examples": draws,
    }


def _sentences(error: float, wanted: float, draws: int, held_out: bool) -> str:
    basis = f"{counted(draws, 'independent validation picture')} with objects"
    text = f"On average it misses at most {100 * error:g}% of a picture's objects, by {basis}."
    if error >= 1:
        text = f"It can promise nothing about missed objects, from {basis}."
    if error > wanted:
        needed = fewest_draws(wanted)
        lack = f"at least {needed:,} such pictures" if draws < needed else "a better model"
        text += f" The {100 * wanted:g}% of sure.error needs {lack}"
        text += "." if draws < needed else ", or more pictures."
    if not held_out and error < 1:
        text += " Those also chose the model, so this is an estimate and no guarantee."
    return text

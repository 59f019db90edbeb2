"""Two thresholds on a peak. The lower one bounds the missed objects, and so admits extras. The
higher one gives an unbiased count, and confidences are scaled so that it lies at 0.5."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.integer_model import Affine
from hwnas.support.wording import counted
from hwnas.tasks.calibration import Sure
from hwnas.tasks.locate.decoding import Floats, confidence_at, output_at
from hwnas.tasks.locate.matching import Matches

FLOOR, FLOOR_A_RISK = 0.3, 3.0
"""Below a network's own confidence of 0.3 most peaks are extras. A promise goes there only for a
risk of under 10%, and no further than three times that risk."""
SEEN = output_at(0.05)
"""Lower peaks are not looked for."""


class Basis(NamedTuple):
    """What the calibration pictures are worth, as `Calibration` says. They are `copies` if each has
    a near-copy or its group in training."""

    held_out: bool = True
    choices: int = 1
    known_sources: bool = False
    copies: bool = False


def output_from(level: Any, output: Affine) -> Any:
    """The real threshold that just the int8 outputs from `level` on reach."""
    return (level - 0.5 - output.zero_point) * output.scale


def missed_shares(
    matches: Matches, groups: NDArray[np.int64], thresholds: Floats
) -> tuple[Floats, int]:
    """At each of the rising thresholds, the share of a picture's objects that is missed: its mean
    in each group, and then over the groups. Where the missed share of all objects is larger, it is
    that. Also the number of groups that have objects."""
    owners, true, is_hit = (
        np.unique(groups, return_inverse=True)[1],
        matches.true,
        matches.taken >= 0,
    )
    members, pictures = np.bincount(owners, true > 0), matches.peaks.pictures[is_hit]
    draws = int(np.count_nonzero(members))
    reached = np.searchsorted(thresholds, matches.peaks.outputs[is_hit], "right")

    def found(weights: Floats) -> Floats:
        return np.bincount(reached, weights, len(thresholds) + 1)[:0:-1].cumsum()[::-1]

    of_picture = 1 / (draws * members[owners[pictures]] * true[pictures])
    of_all = np.ones(len(reached)) / max(true.sum(), 1)
    return 1 - np.minimum(found(of_picture), found(of_all)), draws


def counting_threshold(matches: Matches, thresholds: Floats) -> float:
    """The lowest of the rising thresholds at which the peaks come nearest in number to the objects.
    Extras then make up for misses. That is steadier on few pictures than their least error."""
    outputs = np.sort(matches.peaks.outputs)
    reaching = len(outputs) - np.searchsorted(outputs, thresholds)
    return float(thresholds[abs(reaching - matches.true.sum()).argmin()])


def calibrated(
    matches: Matches, groups: NDArray[np.int64], output: Affine, sure: Sure, basis: Basis
) -> dict[str, Any]:
    """Objects are reported from the highest int8 level that bounds the missed share, or from that
    of the best F1 if it is lower. A lower level only misses less, so the bound stands."""
    from hwnas.conformal import risk  # whose package predict need not load

    levels = np.arange(-128, 128)
    thresholds = output_from(levels, output)

    def reaching(least: float) -> int:
        return min(int(np.searchsorted(thresholds, max(least, SEEN))), len(levels) - 1)

    missed, draws = missed_shares(matches, groups, thresholds)
    bounds = risk.risk_bounds(missed, draws)
    floor = reaching(output_at(min(FLOOR, FLOOR_A_RISK * sure.error)))
    best = reaching(matches.best_threshold(SEEN) - output.scale / 2)
    index = min(floor + risk.controlled(bounds[floor:], sure.error), best)
    error = sure.error if bounds[index] <= sure.error + 1e-12 else _rounded_up(bounds[index])
    confidence = 1 - (1 - sure.confidence) / basis.choices
    prior = -counting_threshold(matches, thresholds[index:])
    promise = {
        "level": int(levels[index]),
        "output": float(thresholds[index]),
        "least_confidence": round(float(confidence_at(thresholds[index], prior)), 4),
        "prior": prior,
        "error": error,
        "wanted_error": sure.error,
        "confident_error": _rounded_up(risk.confident_bound(error, draws, confidence)),
        "confidence": sure.confidence,
        "basis": "held_out" if basis.held_out and not basis.copies else "validation",
        "examples": draws,
        "needed": risk.fewest_draws(sure.error),
    }
    is_grouped = draws < int(np.count_nonzero(matches.true))
    return {"promise": _sentences(promise, basis, is_grouped), **promise}


def _rounded_up(share: float) -> float:
    return math.ceil(100 * share - 1e-9) / 100


def _sentences(promise: dict[str, Any], basis: Basis, is_grouped: bool) -> str:
    error, wanted = promise["error"], promise["wanted_error"]
    draws, needed = promise["examples"], promise["needed"]
    picture = "held-out picture" if promise["basis"] == "held_out" else "validation picture"
    some = f"{counted(draws, 'group')} of {picture}s" if is_grouped else counted(draws, picture)
    some += " with objects"
    if error >= 1:
        return f"It can promise nothing about missed objects, from {some}."
    text = (
        f"On average it misses at most {100 * error:g}% of a picture's objects, by {some}. Those "
        f"may have been lucky: with {promise['confidence']:.0%} confidence it is at most "
        f"{promise['confident_error']:.0%}."
    )
    if error > wanted:
        text += f" The {100 * wanted:g}% of sure.error needs " + (
            f"at least {needed:,} of them."
            if draws < needed
            else "a better model, or more pictures."
        )
    if basis.copies:
        return f"{text} All have a near-copy or their group in training, so this is no guarantee."
    if basis.known_sources:
        text += " That is for scenes that the model knows, and not for new ones."
    chose = " Those also chose the model, so this is an estimate and no guarantee."
    return text + chose * (not basis.held_out)

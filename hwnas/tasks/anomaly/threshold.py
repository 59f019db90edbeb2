"""The score above which an example is anomalous, and what is known of its false alarms."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.support.wording import counted
from hwnas.tasks.anomaly.baseline import STEPS, Baseline, Integers
from hwnas.tasks.calibration import Sure
from hwnas.tasks.interval import Interval, conformal_interval


def calibrated_threshold(
    baseline: Baseline, scores: Integers, normal: Examples, sure: Sure, choices: int, held_out: bool
) -> dict[str, Any]:
    """A promise, from the integer scores of normal validation examples. Its `highest` is the last
    integer score that is normal, and its `threshold` lies between that and the next."""
    used, is_clean = unleaked(normal)
    found = conformal_interval(scores[used], normal.group_numbers[used], sure, choices)
    draws = counted(
        found.examples, "normal " + ("example" if found.examples == used.sum() else "group")
    )
    entries = asdict(found) | ({} if is_clean else {"error": 1.0, "examples": 0})
    highest = int(entries.pop("margin"))
    return entries | {
        "threshold": as_threshold(highest),
        "highest": highest,
        "guaranteed": bool(held_out and is_clean),
        "baseline": baseline.as_data(),
        "promise": _text(found, draws if is_clean else None, held_out),
    }


def unleaked(examples: Examples) -> tuple[NDArray[np.bool_], bool]:
    """Marks those with no relative in training, and says whether there are any. If not, all."""
    has_clean = bool(examples.is_clean.any())
    return examples.is_clean | (not has_clean), has_clean


def as_threshold(highest: int) -> float:
    """Half a step above an integer score, so that `>` and `>=` agree."""
    return (highest + 0.5) / STEPS


def baseline_of(promise: Mapping[str, Any]) -> Baseline:
    return Baseline.from_data(promise["baseline"])


def _text(found: Interval, draws: str | None, held_out: bool) -> str:
    error, wanted, confidence = (
        f"{100 * share:g}%" for share in (found.error, found.wanted_error, found.confidence)
    )
    if draws is None:
        return (
            "No guarantee, since all validation examples have a copy or their recording in "
            f"training. At most {wanted} of them are called anomalous, and more of new ones may be."
        )
    claim = f"at most {error} of normal examples are called anomalous"
    text = f"With {confidence} confidence, {claim}, by {draws} held out."
    if not held_out:
        text = (
            f"No guarantee, since validation also helped to choose the model. By its {draws}, "
            f"{claim}."
        )
    if "group" in draws:
        text += " A group, such as a recording, counts once, whatever its size."
    if found.error > found.wanted_error:
        text += (
            f" The threshold aims at the wanted {wanted}, but showing that takes {found.needed:,} "
            "independent examples."
        )
    return text

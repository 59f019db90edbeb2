"""Recognizes data for a task that is not classification, and says what it is."""

import re
from collections.abc import Collection

from hwnas.data.dataset import words_of
from hwnas.support.errors import require

MOST_DECIMAL_CLASSES = 10  # a few speeds or sizes are classes, and more are a scale
_NORMAL = {"normal", "normals", "good", "ok", "okay", "healthy", "nominal", "baseline"}
_FILLERS = {"data", "images", "photos", "samples", "sounds", "parts", "operation", "only"}
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+")


def is_normal(name: str) -> bool:
    """Whether a class holds the examples in which nothing is wrong."""
    words = {*words_of(name)} - _FILLERS
    return bool(words) and words <= _NORMAL


def require_classes(names: Collection[str]) -> None:
    """Refuses training classes that stand for anomaly detection or for regression."""
    require(
        len(names) != 1 or not is_normal(min(names)),
        f"The only class to train on is '{min(names, default='')}', so this is data for anomaly "
        "detection, which hwnas does not train. It classifies, and needs two classes or more: add "
        "training examples of the faults as another class.",
    )
    decimals = sorted(filter(_DECIMAL.fullmatch, names))
    require(
        len(names) <= MOST_DECIMAL_CLASSES or 2 * len(decimals) < len(names),
        f"The {len(names):,} labels are decimal values, such as {' and '.join(decimals[:2])}, so "
        "this is data for regression, which hwnas does not train. It classifies: sort the "
        "examples into a few named ranges, such as low and high.",
    )

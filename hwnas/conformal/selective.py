"""A threshold on a classifier's margin, and a bound on the share of wrong answers above it.

Every threshold gets an exact binomial bound (Clopper and Pearson's). The bounds share the risk, so
they all hold at once, and any of them may be chosen after a look at the examples. Most of the risk
goes to a few planned thresholds: a fixed one, and some at fixed ranks among the margins. Given
where one of those lies, the examples that reach it are still independent draws of all that would.
This follows selection with guaranteed risk (Geifman and El-Yaniv, 2017).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta

Margins = NDArray[np.int64]

LEVELS = 256  # a margin between two int8 logits lies below this
MOST_PLANNED, PLANNED_RISK = 8, 0.95  # the second is a share of the whole risk
USUAL_ERROR = 0.1
# The share of the examples that a threshold must answer,
ANSWERED_AT_FLOOR = 0.75  # where it comes from the model's own odds,
ANSWERED_IF_MET = 0.25  # where it shows the wanted error,
ANSWERED_OTHERWISE = 0.5  # and where it only comes nearer to that.
NEARLY_AS_LOW = 1.15  # a bound within this factor of the lowest is not worth fewer answers


class Selection(NamedTuple):
    """At most the share `bound` of the answers that reach `threshold` are wrong."""

    threshold: int
    bound: float


def least_examples(error: float, risk: float) -> int:
    """The fewest examples with which a classifier that is always right can show this error."""
    return math.ceil(math.log(PLANNED_RISK * risk) / math.log1p(-error))


def highest_reached(margins: Margins, share: float) -> int:
    """The highest threshold that this share of the margins reach."""
    return int(np.sort(margins)[-math.ceil(share * len(margins))])


def reachable(floor: int, margins: Margins) -> int:
    """The floor if most margins reach it, and otherwise no more than half of the median margin.
    Label smoothing, for one, keeps a model's odds low even where it is always right."""
    if floor <= highest_reached(margins, ANSWERED_AT_FLOOR):
        return floor
    return min(floor, math.ceil(highest_reached(margins, 0.5) / 2))


def bounded_threshold(
    margins: Margins, wrong: NDArray[np.bool_], floor: int, error: float, risk: float
) -> Selection:
    """The lowest threshold from the reachable `floor` up whose bound is within `error`. Where there
    is none, it is one whose bound is about the lowest. The chance, over independent examples, that
    the bound fails is at most `risk`."""
    risks = np.full(LEVELS + 1, (1 - PLANNED_RISK) * risk / (LEVELS + 1))
    planned = _planned(margins, floor, error, risk)
    risks[planned] = PLANNED_RISK * risk / len(planned)
    answered, mistakes = _reaching(margins), _reaching(margins[wrong])
    bounds = np.nan_to_num(beta.isf(risks, mistakes + 1, answered - mistakes), nan=1.0)

    least = reachable(floor, margins)
    choices = bounds[least : highest_reached(margins, ANSWERED_IF_MET) + 1]
    if choices.min() > error:
        choices = bounds[least : highest_reached(margins, ANSWERED_OTHERWISE) + 1]
        error = NEARLY_AS_LOW * choices.min()
    threshold = least + int(np.argmax(choices <= error))
    return Selection(threshold, float(bounds[threshold]))


def observed_threshold(margins: Margins, wrong: NDArray[np.bool_], least: int, error: float) -> int:
    """The lowest threshold from `least` up at which these examples are wrong no more often than
    `error`, or else about as seldom as they can be. It says nothing about other examples."""
    span = slice(least, max(least, highest_reached(margins, ANSWERED_OTHERWISE)) + 1)
    errors = _reaching(margins[wrong])[span] / _reaching(margins)[span].clip(1)
    enough = error if errors.min() <= error else NEARLY_AS_LOW * errors.min()
    return least + int(np.argmax(errors <= enough))


def _planned(margins: Margins, floor: int, error: float, risk: float) -> list[int]:
    """The floor, and as many thresholds at fixed ranks as the examples can afford."""
    count = len(margins)
    if count < least_examples(error, risk):  # it is out of reach, so nothing is saved up for it
        error = max(error, USUAL_ERROR)
    tests = min(MOST_PLANNED, max(1, count // least_examples(error, risk)))
    kept = max(least_examples(error, risk / tests), ANSWERED_IF_MET * count)
    withheld = np.linspace(0, max(0, count - kept), tests, endpoint=False).astype(int)
    ranked = np.sort(margins)
    return [int(ranked[number - 1]) + 1 if number else floor for number in withheld]


def _reaching(margins: Margins) -> NDArray[np.int64]:
    """For each threshold, how many of the margins reach it."""
    return np.bincount(margins, minlength=LEVELS + 1)[::-1].cumsum()[::-1]

"""A score on held-out examples, which is never shown without its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from hwnas.support.wording import counted

TAIL = 0.025
ERRORS = NormalDist().inv_cdf(1 - TAIL)  # standard errors in half an interval
FINE_BELOW = 0.08  # the width of an interval. In a wider one, a tenth of a point means nothing


class Estimate(NamedTuple):
    """A score, and its 95% interval."""

    value: float
    interval: Sequence[float]


@dataclass(frozen=True)
class Score:
    """An accuracy on some test examples, with a 95% interval that counts their groups."""

    accuracy: float
    interval: Sequence[float]
    images: int
    groups: int

    def __repr__(self) -> str:
        text = share_text(self.accuracy, self.interval)
        return text if self.interval else f"{text} (no interval was recorded)"

    def headline(self) -> str:
        return f"{self} in int8, on {self.basis()}"

    def basis(self) -> str:
        examples = counted(self.images, "test example") if self.images else "the test examples"
        groups = f" in {counted(self.groups, 'group')}" * (0 < self.groups < self.images)
        return examples + groups


def interval_of(share: float, draws: float) -> list[float]:
    """The Clopper-Pearson interval of a share of so many independent draws."""
    from scipy.special import betaincinv  # which predict need not load

    right, wrong = share * draws, (1 - share) * draws
    low = betaincinv(right, wrong + 1, TAIL) if right > 0 else 0.0
    high = betaincinv(right + 1, wrong, 1 - TAIL) if wrong > 0 else 1.0
    return [round(float(end), 6) for end in (low, high)]


def rate_interval(count: float, hours: float) -> list[float]:
    """The exact Poisson interval of the rate an hour at which so many events occur."""
    from scipy.special import gammaincinv  # which predict need not load

    low, high = gammaincinv(count, TAIL) if count else 0.0, gammaincinv(count + 1, 1 - TAIL)
    return [float(low / hours), float(high / hours)]


def rounded_up(number: float, digits: int) -> float:
    """Rounds a bound up to so many significant digits."""
    step = 10.0 ** (math.floor(math.log10(number or 1)) + 1 - digits)
    return float(f"{math.ceil(number / step) * step:.{digits}g}")


def standard_error(interval: Sequence[float]) -> float:
    return (interval[1] - interval[0]) / (2 * ERRORS)


def share_text(share: float, interval: Sequence[float] | None, brief: bool = False) -> str:
    """A text such as `92% (95% interval 78% to 98%)`, or with only the numbers if `brief`. Only a
    looked-up score, or one that an earlier release stored, has no interval."""
    if not interval:
        return f"{share:.2%}"
    digits = int(interval[1] - interval[0] < FINE_BELOW)
    # 99.6% must not pass for a perfect score.
    own = min(share, 1 - 0.01 / 10**digits) if share < 1 else share
    score, low, high = (f"{value:.{digits}%}" for value in (own, *interval))
    return f"{score} ({'' if brief else '95% interval '}{low} to {high})"


def score_text(
    name: str, value: float, interval: Sequence[float] | None, brief: bool = False
) -> str:
    """A search's score in words: a percentage for an accuracy, and else a plain number."""
    if name == "accuracy":
        return share_text(value, interval, brief)
    ends = "{:.3f} to {:.3f}".format(*interval) if interval else ""
    return f"{value:.3f}" + f" ({'' if brief else '95% interval '}{ends})" * bool(ends)


def rounding_text(in_float: float, in_int8: float) -> str:
    points = round(100 * (in_float - in_int8), 1)
    if not points:
        return "The float model scores the same."
    return f"The float model scores {abs(points):g} points {'more' if points > 0 else 'less'}."

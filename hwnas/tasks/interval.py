"""The margin around a value: split conformal prediction, with a bound that holds for the examples
at hand at a given confidence (Vovk, 2012)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.runs.scores import rounded_up
from hwnas.support.seeding import generator
from hwnas.support.wording import counted
from hwnas.tasks.calibration import Sure


@dataclass(frozen=True, kw_only=True)
class Interval:
    """The true value lies within `margin` of the answer, but for at most the share `error`.

    Attributes:
        error: The bound that the examples support, which is never below `wanted_error`.
        examples: How many independent ones there were. A group counts once.
        needed: The fewest with which `wanted_error` and `confidence` can be met.
    """

    margin: float
    error: float
    wanted_error: float
    confidence: float
    examples: int
    needed: int

    def text(self, unit: str, is_held_out: bool, has_groups: bool) -> str:
        within = f"within {self.margin:g} {unit}".strip()
        draws = counted(self.examples, "group" if has_groups else "example")
        share, sure = (f"{100 * one:.6g}%" for one in (1 - self.error, self.confidence))
        aim = f"{100 * (1 - self.wanted_error):.6g}%"
        if not self.examples:
            return (
                "No guarantee, since all validation examples have a copy or their group in "
                f"training. {aim} of them are {within} of the true value."
            )
        if is_held_out:
            text = (
                f"With {sure} confidence, at least {share} of the answers are {within} of the true "
                f"value, by {draws} that were held out."
            )
        else:
            text = (
                f"No guarantee, since validation also helped to choose the model. Judged by "
                f"its {draws}, at least {share} of the answers are {within} of the true value."
            )
        text += " Each group weighs the same." * has_groups
        if self.error > self.wanted_error:
            text += (
                f" The margin aims at the wanted {aim}, but showing that takes {self.needed:,} "
                "independent examples." + " A group, such as a recording, counts once." * has_groups
            )
        return text


def conformal_interval(
    errors: NDArray[Any], groups: NDArray[np.int64], sure: Sure, choices: int = 1
) -> Interval:
    """The margin for a random example of a new group. One example of each group is an independent
    draw, so the share of errors above the k-th largest of those has a beta distribution. The margin
    also holds the wanted share of all the examples, which steadies it where groups are few. The
    examples have chosen among `choices` models, which share the risk."""
    from scipy.special import betaincinv  # which predict need not load

    risk, order = (1 - sure.confidence) / choices, generator(0, "interval").permutation(len(errors))
    _, firsts, members, sizes = np.unique(groups[order], True, True, True)
    shuffled, count = errors[order], len(firsts)
    drawn, ranks = np.sort(shuffled[firsts])[::-1], np.arange(1, count + 1)
    bounds = betaincinv(ranks, count + 1 - ranks, 1 - risk)
    place = max(0, int(np.sum(bounds <= sure.error)) - 1)
    level = min(1, (1 - sure.error) * (1 + 1 / count))
    pooled = np.quantile(shuffled, level, weights=1 / sizes[members], method="inverted_cdf")
    return Interval(
        margin=rounded_up(max(drawn[place], pooled), 3),
        error=sure.error if bounds[place] <= sure.error else rounded_up(bounds[place], 2),
        wanted_error=sure.error,
        confidence=sure.confidence,
        examples=count,
        needed=math.ceil(math.log(risk) / math.log1p(-sure.error)),
    )

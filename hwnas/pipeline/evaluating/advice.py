"""What to collect next: the conditions that lack examples, and what twice the data would gain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, betainc

from hwnas.data.findings import listed
from hwnas.pipeline.evaluating.conditions import TAIL, class_title
from hwnas.pipeline.other_data.seen import Seen
from hwnas.support.wording import as_title, counted

RISK = 0.2  # of naming any condition that is no worse than the rest
MOST_NAMED, SCARCE_SHARE, OFTEN = 5, 0.5, 3 * TAIL
EXPONENTS = 0.15, 0.5
"""The gap between a model's errors on new and on training examples falls as their number to minus
about this power."""

Members = Mapping[str, NDArray[np.intp]]


@dataclass(frozen=True)
class Condition:
    """The `examples` of a class, a source or the like, and the model's mean `credit` for them.

    Attributes:
        lost: Their share of all the credit that is lost.
        trained: How many training examples are like them, if that is known.
        is_weak: Whether they lose more than their share, beyond chance.
    """

    title: str
    examples: int
    credit: float
    lost: float
    trained: int | None
    is_weak: bool


def judged(
    named: Members,
    unusual: Members,
    credits: NDArray[np.float64],
    seen: Seen,
    recordings: NDArray[np.int64] | None = None,
) -> list[Condition]:
    """The conditions, the costliest first. The losses in one are tested against a binomial share of
    all the losses, with Bonferroni's correction. Windows of the same `recordings` count once."""
    losses, every, found = 1 - credits, {**named, **unusual}, []
    total = float(losses.sum())
    for title, members in every.items():
        own, share = float(losses[members].sum()), len(members) / len(credits)
        worth = 1 if recordings is None else len(np.unique(recordings[members])) / len(members)
        chance = betainc(worth * own, worth * (total - own) + 1, share) if own else 1.0
        trained = round(TAIL * seen.size) if title in unusual else seen.counts.get(title, 0)
        found.append(
            Condition(
                title=title,
                examples=len(members),
                credit=float(credits[members].mean()),
                lost=own / total if total else 0.0,
                trained=trained if seen.size else None,
                is_weak=bool(chance * len(every) < RISK),
            )
        )
    return sorted(found, key=lambda one: (not one.is_weak, -one.lost))


def to_collect(
    conditions: Sequence[Condition],
    unusual: Members,
    credits: NDArray[np.float64],
    seen: Seen,
    classes: Sequence[str],
) -> Iterator[str]:
    """A sentence for each weak condition, each that training has few of, and rare classes."""
    total, mistakes = len(credits), int((credits == 0).sum())
    are_mistakes = bool(np.isin(credits, (0, 1)).all())
    for one in [one for one in conditions if one.is_weak][:MOST_NAMED]:
        lost = f"{one.lost:.0%} of the error"
        if are_mistakes:
            lost = f"{round(one.lost * mistakes):,} of the {counted(mistakes, 'mistake')}"
        trained = "" if one.trained is None else f" Training has {one.trained:,} of {seen.size:,}."
        yield f"{as_title(one.title)}: {lost}, in {one.examples:,} of {total:,} examples.{trained}"
    for one in (one for one in conditions if one.title in unusual and not one.is_weak):
        chance = bdtrc(one.examples - 1, total, TAIL) * len(unusual)
        if one.examples >= OFTEN * total and chance < RISK / 10:
            yield f"{as_title(one.title)}: {one.examples:,} of {total:,} examples."
    counts = {name: count for name in classes if (count := seen.counts.get(class_title(name)))}
    usual = np.median([*counts.values()] or 0)
    if scarce := [f"'{name}' ({n:,})" for name, n in counts.items() if n < SCARCE_SHARE * usual]:
        yield f"Training has few of {listed(scarce)}, where a usual class has {usual:,.0f}."


def doubling_gain(score: float, trained_score: float) -> list[float]:
    """The least and the most that twice the training data should add to a score. More data closes
    only the gap to the score on the training examples."""
    return [max(0.0, trained_score - score) * (1 - 2**-power) for power in EXPONENTS]


def doubling_text(score: float, seen: Seen, metric: str) -> str:
    assert seen.score is not None
    low, high = (100 * gain for gain in doubling_gain(score, seen.score))
    digits = int(high < 3)
    gain = (
        f"roughly {low:.{digits}f} to {high:.{digits}f} points" if high >= 0.5 else "under a point"
    )
    text = (
        f"Twice the {seen.size:,} training examples, if like these, would add {gain} of {metric}."
    )
    if 1 - seen.score > max(0.02, seen.score - score):
        text += (
            f" It scores only {seen.score:.0%} on its training examples, so a longer build or a "
            "larger model may gain more."
        )
    return text

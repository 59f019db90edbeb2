"""The twin of the C library's stream: the same decisions and events, from a whole recording."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.dataset import Examples
from hwnas.data.signals.kind import Signals
from hwnas.runs.threshold import Events

FINE = 16  # steps of a smoothed score to one of a logit


class Event(NamedTuple):
    """`peak` numbers the decision at which it stood out most, and `reported` the one that told."""

    label: int
    peak: int
    reported: int


def decided_windows(kind: Signals, samples: NDArray[Any], shape: Shape, step: int) -> Examples:
    """The inputs that a stream runs the model on, as examples with no label."""
    inputs = kind.decided_inputs(samples, shape, step)
    return Examples.of(inputs, np.zeros(len(inputs)))


def leads_in(logits: NDArray[np.int64]) -> list[tuple[int, int]]:
    """At each decision, the best class by the smoothed scores, and its lead."""
    scores, smoothed = np.zeros(logits.shape[1], np.int64), []
    for row in logits:
        smoothed.append(scores := (scores + FINE * row) >> 1)
    leads = np.diff(np.sort(smoothed)[:, -2:])[:, 0]
    return [*zip(np.argmax(smoothed, axis=1).tolist(), leads.tolist(), strict=True)]


def events_in(leads: Sequence[Sequence[int]], rules: Events) -> Iterator[Event]:
    """One that is still waiting when the recording ends is reported then."""
    least, quiet = FINE * rules.margin, {*rules.quiet}
    candidate = reported = -1
    peak = place = wait = hold = 0
    for number, (best, lead) in enumerate(leads):
        if hold:
            hold -= 1
            continue
        if best != reported or 2 * lead < least:
            reported = -1
        if lead >= least and lead > peak and best not in quiet and best != reported:
            candidate, peak, place, wait = best, lead, number, rules.patience
        elif candidate >= 0 and not (wait := wait - 1):
            yield Event(candidate, place, number)
            reported, candidate, peak, hold = candidate, -1, 0, rules.hold
    if candidate >= 0:
        yield Event(candidate, place, len(leads))

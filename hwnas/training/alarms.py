"""Sets a stream's threshold by the false alarms on held-out background."""

import math
from dataclasses import replace

import numpy as np
from scipy.stats import gamma

from hwnas.data.dataset import Examples
from hwnas.data.signals.kind import Signals, spans_of
from hwnas.data.signals.listening import FINE, decided_windows, events_in, leads_in
from hwnas.runs.assessment import Events
from hwnas.training.trained import TrainedModel

DECISIONS_A_WINDOW, PATIENCE_SHARE, HOLD_SHARE = 5, 0.4, 0.4  # the last two are of a window
LONGEST_S = 3600
TAIL = 0.025


def calibrated_events(
    model: TrainedModel, examples: Examples, least: int, per_hour: float, latency_ms: float
) -> Events | None:
    """The lowest margin from `least` up at which no more than the wanted alarms occur, nor at any
    higher one. None for a model with no stream."""
    if not isinstance(kind := examples.kind, Signals):
        return None
    front_end = kind.front_end_for(model.input_shape)
    slowest = math.ceil(latency_ms / 1000 * front_end.rate / front_end.hop)
    step = max(1, round(front_end.frames / DECISIONS_A_WINDOW), slowest)
    patience, hold = (
        round(share * front_end.frames / step) for share in (PATIENCE_SHARE, HOLD_SHARE)
    )
    rules = Events(least, step, max(1, patience), hold, [*kind.quiet], per_hour)
    spans = spans_of(examples)[np.isin(examples.labels, kind.quiet)]
    spans = spans[np.argsort(spans[:, 0])][: int(LONGEST_S * front_end.rate / kind.length)]
    if not len(spans):
        return rules
    samples = np.concatenate(kind.windows(spans))
    leads = leads_in(model.raw_logits(decided_windows(kind, samples, model.input_shape, step)))
    hours = len(samples) / front_end.rate / 3600
    allowed = int(per_hour * hours)

    def alarms(margin: int) -> int:
        return sum(1 for _ in events_in(leads, replace(rules, margin=margin)))

    margin = max(
        least, 1 + max((n for best, n in leads if best not in kind.quiet), default=0) // FINE
    )
    while margin > least and alarms(margin - 1) <= allowed:
        margin -= 1
    count = alarms(margin)
    # A margin that the data pushed up lies just above one more alarm than is allowed.
    most = gamma.ppf(1 - TAIL, 1 + (count if margin == least else allowed)) / hours
    interval = [gamma.ppf(TAIL, count) / hours if count else 0.0, most]
    return replace(
        rules, margin=margin, hours=hours, alarms=count, interval=[*map(float, interval)]
    )

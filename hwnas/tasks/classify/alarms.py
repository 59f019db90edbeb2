"""Sets a stream's threshold by playing held-out background and real events through it."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.front_end import usual_step
from hwnas.conformal.selective import ANSWERED_OTHERWISE, highest_reached, reachable
from hwnas.data.dataset import Examples
from hwnas.data.signals.kind import Signals, Spans, spans_of
from hwnas.data.signals.listening import FINE, decided_windows, events_in, leads_in
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.scores import rate_interval
from hwnas.runs.threshold import Events
from hwnas.targets.streams import StreamTime

PATIENCE_SHARE, HOLD_SHARE = 0.4, 0.4  # of a window
MOST_HOURS, MOST_EVENTS = 24, 60  # that are played

Leads = list[tuple[int, int]]


def calibrated_events(
    model: QuantizedModel,
    examples: Examples,
    floor: int,
    per_hour: float,
    time: StreamTime | None,
    earlier: Events | None = None,
) -> Events | None:
    """The lowest margin from `floor` up at which no more than the wanted alarms occur, nor at any
    higher one. It stays low enough for most real events. None for a model with no stream.
    Where these rules replace `earlier` ones, all of the background is played, and the earlier real
    events count if there are no others."""
    if not examples.kind.is_stream:
        return None
    kind = cast(Signals, examples.kind)
    front_end = kind.front_end_for(model.input_shape)
    step = time.step if time else usual_step(front_end)
    patience, hold = (
        round(share * front_end.frames / step) for share in (PATIENCE_SHARE, HOLD_SHARE)
    )
    is_quiet = np.isin(examples.labels, kind.quiet)
    real = examples.subset(~is_quiet).divide(MOST_EVENTS, 0, "events")[0]
    peaks = _peaks(model, kind, real, step) if real or not earlier else np.array(earlier.peaks)
    seen = peaks[peaks >= 0]
    least = reachable(floor, seen) if len(seen) else floor
    rules = Events(least, step, max(1, patience), hold, [*kind.quiet], per_hour)
    if is_quiet.any():
        wanted = MOST_HOURS if earlier else max(1, 1 / max(per_hour, 1 / MOST_HOURS))
        leads, hours = _background(model, kind, spans_of(examples)[is_quiet], step, wanted)
        most = highest_reached(seen, ANSWERED_OTHERWISE) if len(seen) else least
        rules = _with_few_alarms(replace(rules, hours=hours), leads, most)
    reached = int((peaks >= rules.margin).sum())
    rules = replace(rules, played=len(peaks), reached=reached, peaks=peaks.tolist())
    return replace(rules, pace=time.pace if time else None)


def _peaks(model: QuantizedModel, kind: Signals, events: Examples, step: int) -> NDArray[np.int64]:
    """For each event, the highest margin that it reaches as it passes through the stream, between
    a window before it and one after. It is -1 where the event's class never leads."""
    peaks, spans = [], spans_of(events) - [kind.length, 0, 0]
    for span, label in zip(spans, events.labels, strict=True):
        [samples] = kind.windows(span[None], 3 * kind.length)
        leads = leads_in(model.raw_logits(decided_windows(kind, samples, model.input_shape, step)))
        peaks.append(max((lead // FINE for best, lead in leads if best == label), default=-1))
    return np.array(peaks, np.int64)


def _background(
    model: QuantizedModel, kind: Signals, spans: Spans, step: int, most_hours: float
) -> tuple[Leads, float]:
    """The stream's leads on background, and the hours that were played."""
    rate = kind.front_end_for(model.input_shape).rate
    an_hour = int(3600 * rate / kind.length) + 1  # in windows
    spans = spans[np.argsort(spans[:, 0])][: int(most_hours * an_hour) + 1]
    leads: Leads = []
    for start in range(0, len(spans), an_hour):
        samples = np.concatenate(kind.windows(spans[start : start + an_hour]))
        windows = kind.decided_inputs(samples, model.input_shape, step)
        leads += leads_in(model.run_along([windows], step))
    return leads, len(spans) * kind.length / rate / 3600


def _with_few_alarms(rules: Events, leads: Leads, most: int) -> Events:
    """The rules with their margin raised as far as the wanted rate needs, up to `most`."""

    def alarms(margin: int) -> int:
        return sum(1 for _ in events_in(leads, replace(rules, margin=margin)))

    least, allowed = rules.margin, int(rules.per_hour * rules.hours)
    loudest = max((lead for best, lead in leads if best not in rules.quiet), default=0)
    margin = max(least, 1 + loudest // FINE)
    while margin > least and alarms(margin - 1) <= allowed:
        margin -= 1
    count = alarms(margin := min(margin, most))
    # A margin that the data pushed up lies just above one more alarm than is allowed.
    high = rate_interval(count if margin == least else max(count, allowed), rules.hours)[1]
    interval = [rate_interval(count, rules.hours)[0], high]
    return replace(rules, margin=margin, alarms=count, interval=interval)

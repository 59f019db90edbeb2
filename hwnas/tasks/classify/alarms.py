"""Sets a stream's margin from held-out background and real events."""

from dataclasses import replace
from typing import cast

import numpy as np

from hwnas.backends.front_end import usual_step
from hwnas.conformal.selective import ANSWERED_OTHERWISE, highest_reached, reachable
from hwnas.data.dataset import Examples
from hwnas.data.signals.exposure import Exposure
from hwnas.data.signals.kind import Signals, spans_of
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.threshold import Events
from hwnas.targets.streams import StreamTime
from hwnas.tasks.calibration import USUAL_FALSE_ALARMS, Sure
from hwnas.tasks.classify.trade_off import Background, Peaks, measured, peaks_of

PATIENCE_SHARE, HOLD_SHARE = 0.4, 0.4  # of a window
MOST_HOURS, MOST_EVENTS = 24, 200  # that are played
WEAK_SHARE = 0.9  # of the real events reach the margin of a weak one


def wanted_rate(sure: Sure) -> float:
    """False alarms an hour. With `misses` alone, that is as few as those allow."""
    if sure.false_alarms is not None:
        return sure.false_alarms
    return USUAL_FALSE_ALARMS if sure.misses is None else 0.0


def calibrated_events(
    model: QuantizedModel,
    examples: Examples,
    floor: int,
    sure: Sure,
    time: StreamTime | None,
    earlier: Events | None = None,
    margin: int | None = None,
) -> Events:
    """The rules of a stream, with its margin and what is known of it. The real events of `earlier`
    rules count if the examples have none. A given `margin` is only measured."""
    kind = cast(Signals, examples.kind)
    front_end = kind.front_end_for(model.input_shape)
    step = time.step if time else usual_step(front_end)
    patience, hold = (
        round(share * front_end.frames / step) for share in (PATIENCE_SHARE, HOLD_SHARE)
    )
    rules = Events(
        floor, step, max(1, patience), hold, [*kind.quiet], wanted_rate(sure),
        pace=time.pace if time else None, wanted_misses=sure.misses,
    )  # fmt: skip
    peaks = peaks_of(model, examples, step, MOST_EVENTS)
    if earlier and not len(peaks.margins):
        peaks = Peaks.stored_in(earlier)
    quiet = examples.subset(np.isin(examples.labels, kind.quiet))
    background = _played(model, quiet, rules) if len(quiet) and not kind.is_quiet_made_up else None
    margin = _margin(rules, peaks, background) if margin is None else margin
    rules = replace(rules, margin=margin, is_made_up=kind.is_quiet_made_up)
    return measured(rules, peaks, background)


def _played(model: QuantizedModel, quiet: Examples, rules: Events) -> Background:
    """The windows are played one after the other, in the order in which they were recorded."""
    kind = cast(Signals, quiet.kind)
    front_end, streams, sources = kind.front_end_for(model.input_shape), [], []
    an_hour = int(3600 * front_end.rate / kind.length) + 1  # in windows
    order = np.argsort(spans_of(quiet)[:, 0])[: MOST_HOURS * an_hour]
    for part in np.array_split(order, -(-len(order) // an_hour)):
        samples = np.concatenate(kind.windows(spans_of(quiet)[part]))
        windows = kind.decided_inputs(samples, model.input_shape, rules.step)
        streams.append(model.run_along([windows], rules.step))
        middles = np.arange(len(windows)) * rules.step * front_end.hop + kind.length // 2
        sources.append(quiet.group_numbers[part[middles // kind.length]])
    hours = len(order) * kind.length / front_end.rate / 3600
    return Background(streams, Exposure(np.concatenate(sources), hours, quiet), rules)


def _margin(rules: Events, peaks: Peaks, background: Background | None) -> int:
    """The lowest margin from that of the `rules` up at which no more than the wanted alarms occur,
    nor at any higher one. It stays low enough for the wanted share of the real events, or else for
    half of those that the model recognizes."""
    seen = peaks.margins[peaks.margins >= 0]
    if not len(seen):
        return rules.margin
    margin, most = reachable(rules.margin, seen), highest_reached(seen, ANSWERED_OTHERWISE)
    if rules.wanted_misses is not None:
        # A margin at the k-th lowest of n peaks misses k / (n + 1) of new events.
        missed = max(0, int(rules.wanted_misses * (len(peaks.margins) + 1) + 1e-9) - 1)
        most = max(int(np.sort(peaks.margins)[missed]), int(seen.min()))
        if not rules.per_hour:
            return most
    allowed = rules.per_hour * background.exposure.hours if background else 0
    for level, alarms in enumerate(background.alarms if background else ()):
        if len(alarms) > allowed:
            margin = max(margin, level + 1)
    if allowed < 1 and rules.quiet:
        # More background would have louder alarms, and more events weaker ones.
        margin = max(margin, (margin + highest_reached(seen, WEAK_SHARE)) // 2)
    return min(margin, most)

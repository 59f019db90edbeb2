"""Plays real events and background through a stream, for its misses and false alarms at each
margin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.data.scoring import draws_in
from hwnas.data.signals.exposure import Exposure, Numbers
from hwnas.data.signals.kind import CHUNK_SAMPLES, Signals, spans_of
from hwnas.data.signals.listening import FINE, events_in, leads_in
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.runs.scores import interval_of
from hwnas.runs.threshold import NEVER, Events, Point
from hwnas.tasks.base import Heard

MOST_POINTS, MOST_NEW_EVENTS = 24, 100
TELLING_ALARMS = 10  # the fewest that show whether alarms cluster
GOLDEN = 0.618034  # its multiples spread evenly, however few are taken


class Peaks(NamedTuple):
    """The highest margin that each real event reaches, or -1 where another event leads by more or
    none leads. They are worth so many independent `draws`."""

    margins: Numbers
    draws: float

    @classmethod
    def stored_in(cls, rules: Events) -> "Peaks":
        return cls(np.array(rules.peaks, np.int64), rules.draws or len(rules.peaks))

    def missed(self, margin: int) -> float:
        return float(np.mean(self.margins < margin))


def peaks_of(model: QuantizedModel, examples: Examples, step: int, most: int) -> Peaks:
    """Plays about `most` of the examples that are events, each between a window before it and one
    after. As on a device, each falls at another time between two decisions."""
    kind = cast(Signals, examples.kind)
    events = examples.subset(~np.isin(examples.labels, kind.quiet)).divide(most, 0, "events")[0]
    if not len(events):
        return Peaks(np.zeros(0, np.int64), 0)
    stride = step * kind.front_end_for(model.input_shape).hop
    spans, decisions = spans_of(events).copy(), 2 * kind.length // stride + 1
    spans[:, 0] -= kind.length + (GOLDEN * np.arange(len(spans)) % 1 * stride).astype(np.int64)
    period = -(-3 * kind.length // stride)  # decisions from one event to the next
    peaks, count = [], max(1, CHUNK_SAMPLES // (period * stride))
    for first in range(0, len(spans), count):
        samples = np.concatenate(kind.windows(spans[first : first + count], period * stride))
        logits = model.run_along([kind.decided_inputs(samples, model.input_shape, step)], step)
        for number, label in enumerate(events.labels[first : first + count]):
            leads = leads_in(logits[number * period :][:decisions])
            top, best = max(((v, b) for b, v in leads if b not in kind.quiet), default=(0, -1))
            peaks.append(top // FINE if best == label else -1)
    return Peaks(np.array(peaks, np.int64), round(draws_in(events, balanced=False), 2))


@dataclass(frozen=True)
class Background:
    """The logits of each unbroken stream of quiet, whose decisions in turn are the `exposure`'s.
    The margin of the `rules` does not matter."""

    streams: Sequence[NDArray[np.int64]]
    exposure: Exposure
    rules: Events

    @cached_property
    def alarms(self) -> list[Numbers]:
        """For each margin up to `NEVER`, the decisions at which a false alarm peaks."""
        found, start = [list[int]() for _ in range(NEVER + 1)], 0
        for logits in self.streams:
            for margin, peaks in enumerate(_alarms_by_margin(logits, self.rules)):
                found[margin] += [start + peak for peak in peaks]
            start += len(logits)
        return [np.array(own, np.int64) for own in found]

    def interval(self, margin: int) -> list[float]:
        lower = (own for own in self.alarms[margin::-1] if len(own) >= TELLING_ALARMS)
        return self.exposure.interval(self.alarms[margin], next(lower, self.alarms[0]))


def _alarms_by_margin(logits: NDArray[np.int64], rules: Events) -> Iterator[list[int]]:
    """From a margin of 0 up, until nothing reaches it. A stream is idle again soon after the last
    decision that could matter, so only the decisions up to there are gone through."""
    leads, places = np.array(leads_in(logits)), np.arange(len(logits))
    aftermath = np.ones(rules.patience + rules.hold + 2)
    for margin in range(NEVER):
        matters = ~np.isin(leads[:, 0], rules.quiet) & (2 * leads[:, 1] >= FINE * margin)
        if leads[matters, 1].max(initial=-1) < FINE * margin:
            return
        is_kept = np.convolve(matters, aftermath)[: len(leads)] > 0
        leads, places = leads[is_kept], places[is_kept]
        events = events_in(leads.tolist(), replace(rules, margin=margin))
        yield [int(places[event.peak]) for event in events]


def measured(rules: Events, peaks: Peaks, background: Background | None) -> Events:
    """The rules with what these events and this background show at their margin and at others."""
    margin, played = rules.margin, len(peaks.margins)
    rules = replace(
        rules,
        played=played,
        reached=int((peaks.margins >= margin).sum()),
        peaks=peaks.margins.tolist(),
        draws=peaks.draws,
        miss_interval=interval_of(peaks.missed(margin), peaks.draws) if played else None,
    )
    if background is None:
        return replace(rules, hours=0.0, alarms=0, interval=None, curve=[], caveats=[])
    return replace(
        rules,
        hours=background.exposure.hours,
        alarms=len(background.alarms[margin]),
        interval=background.interval(margin),
        curve=_curve(margin, peaks, background) if played else [],
        caveats=[*background.exposure.caveats],
    )


def measured_again(
    rules: Events, model: QuantizedModel, examples: Examples, quiet: Heard | None
) -> Events:
    """What other data shows. Where it has no real events, those of the calibration stand in."""
    peaks = peaks_of(model, examples, rules.step, MOST_NEW_EVENTS)
    peaks = peaks if len(peaks.margins) else Peaks.stored_in(rules)
    background = quiet and Background([one.outputs for one in quiet.streams], quiet.exposure, rules)
    return measured(replace(rules, is_new=True, is_made_up=False), peaks, background)


def _curve(chosen: int, peaks: Peaks, background: Background) -> list[Point]:
    """Evenly spaced margins, up to the first that leaves no alarm and misses half of the events."""

    def point(margin: int) -> Point:
        rates = len(background.alarms[margin]) / background.exposure.hours
        shown = (float(f"{rate:.3g}") for rate in (rates, *background.interval(margin)))
        return Point(margin, round(peaks.missed(margin), 4), *shown)

    alarming = sum(bool(len(own)) for own in background.alarms)
    last = min(NEVER, max(alarming, int(np.median(peaks.margins)) + 1, 1))
    margins = np.linspace(1, last, MOST_POINTS).round().astype(int).tolist()
    return [*map(point, sorted({*margins, chosen}))]

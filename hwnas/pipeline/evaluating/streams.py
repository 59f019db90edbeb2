"""Plays other data through a model's stream, and counts its false alarms and its misses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np

from hwnas.data.kinds import ModelInput
from hwnas.data.layouts.fields import file_of, seconds_of
from hwnas.data.signals.exposure import Exposure
from hwnas.data.signals.kind import Signals, spans_of
from hwnas.data.signals.samples import LONG_CLIPS
from hwnas.pipeline.other_data.unseen import OtherData
from hwnas.runs.threshold import Events
from hwnas.support.wording import counted, duration, two_digits
from hwnas.tasks import Task
from hwnas.tasks.base import Heard, Played
from hwnas.tasks.calibration import Promise


@dataclass(frozen=True)
class FalseAlarms:
    """The stream's answers in long quiet recordings, with the `spans` of their windows and the 95%
    `interval` of their rate. `streams` has each recording's outputs."""

    answers: Sequence[Any]
    spans: Sequence[Sequence[int]]
    interval: Sequence[float]
    exposure: Exposure
    streams: Sequence[Played]

    def as_data(self) -> dict[str, Any]:
        count, hours = len(self.answers), self.exposure.hours
        rate = {"per_hour": count / hours, "interval": self.interval}
        return {"count": count, "hours": hours, **rate, "caveats": self.exposure.caveats}

    def __str__(self) -> str:
        count, hours = len(self.answers), self.exposure.hours
        low, high = map(two_digits, self.interval)
        text = (
            f"{two_digits(count / hours)} an hour (95% interval {low} to {high}): "
            f"{counted(count, 'false alarm')} in {duration(3600 * hours)} of long recordings."
        )
        return " ".join([text, *self.exposure.caveats])


@dataclass(frozen=True)
class Streamed:
    """What a stream did on other data. `events` are its rules as they fare there, for a task that
    has misses to set against false alarms. `has_events` says whether that data had real ones."""

    alarms: FalseAlarms | None = None
    events: Events | None = None
    has_events: bool = False

    def facts(self) -> list[tuple[str, str]]:
        misses = self.events.miss_text() if self.events and self.has_events else ""
        texts = {"False alarms": str(self.alarms or ""), "Missed events": misses}
        return [(title, text) for title, text in texts.items() if text]

    def misses(self) -> dict[str, Any] | None:
        if not (self.events and self.has_events):
            return None
        played, missed = self.events.played, self.events.played - self.events.reached
        share = {"share": missed / played, "interval": self.events.miss_interval}
        return {"count": missed, "events": played, **share}

    def curve(self) -> list[dict[str, Any]]:
        return [*map(asdict, self.events.curve if self.events else ())]

    def shown_in(self, promise: Promise) -> Promise:
        """The promise with these figures in place of those that it was calibrated by."""
        if not self.events:
            return promise
        return {**promise, "events": asdict(self.events) | {"promise": str(self.events)}}


def streamed(data: OtherData, task: Task, promise: Promise) -> Streamed:
    if not (data.kept.kind.is_stream and promise.get("events")):
        return Streamed()
    alarms = _false_alarms(data, task, promise)
    heard = Heard(alarms.streams, alarms.exposure) if alarms else None
    events = task.stream_figures(data.model, data.kept, heard, promise)
    if alarms and events and events.interval:  # which has seen the alarms of lower margins too
        alarms = replace(alarms, interval=events.interval)
    return Streamed(alarms, events, not task.are_quiet(data.kept).all())


def _false_alarms(data: OtherData, task: Task, promise: Promise) -> FalseAlarms | None:
    """Each recording is a stream of its own, as in `predict`. One that the run has seen any part of
    is left out. None where there is nothing to play."""
    kept, model, kind = data.kept, data.model, cast(Signals, data.kept.kind)
    wanted = ModelInput(data.known.contract, promise["events"]["step"])
    (starts, lows, highs), front_end = spans_of(kept).T, kind.front_end_for(wanted.shape)
    is_played = task.are_quiet(kept) & (highs - lows > LONG_CLIPS * kind.length)
    is_played &= ~np.isin(lows, spans_of(data.source.train)[data.is_seen, 1])
    if not is_played.any():
        return None
    firsts = np.flatnonzero(is_played)[np.unique(lows[is_played], return_index=True)[1]]
    rate, stride, decided = front_end.rate, wanted.step * front_end.hop, 0
    answers, spans, streams, decisions = list[Any](), [], [], list[int]()
    for first in firsts:
        name, low, high = data.source.names[kept.indices[first]], lows[first], highs[first]
        place = max(0, round(seconds_of(name) * rate) - int(starts[first] - low))  # in its file
        stretch = kind.played(kind.pieces(low, high, wanted), place, wanted)
        streams.append(Played(model.run_along(stretch.inputs, wanted.step), stretch.seconds))
        rows = task.stream_answer(file_of(name), model, streams[-1:], promise)
        answers += (events := [row for row in rows if getattr(row, "seconds", None) is not None])
        begins = [round(row.seconds * rate) - place - kind.length // 2 for row in events]
        spans += [(low + begin, low, high) for begin in begins]
        last = len(streams[-1].outputs) - 1
        decisions += [decided + min(max(begin // stride, 0), last) for begin in begins]
        decided += last + 1
    sources = np.repeat(kept.group_numbers[firsts], [len(one.outputs) for one in streams])
    hours = int((highs - lows)[firsts].sum()) / rate / 3600
    exposure = Exposure(sources, hours, kept.subset(is_played))
    interval = exposure.interval(np.array(decisions, np.int64))
    return FalseAlarms(answers, spans, interval, exposure, streams)

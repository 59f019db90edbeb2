"""Plays long recordings of a quiet class through a model's stream, and counts its false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from hwnas.data.kinds import ModelInput
from hwnas.data.layouts.fields import file_of, seconds_of
from hwnas.data.signals.kind import Signals, spans_of
from hwnas.data.signals.samples import LONG_CLIPS
from hwnas.pipeline.other_data.unseen import OtherData
from hwnas.runs.scores import rate_interval
from hwnas.support.wording import counted, duration, two_digits
from hwnas.tasks import Task
from hwnas.tasks.base import Played
from hwnas.tasks.calibration import Promise


@dataclass(frozen=True)
class FalseAlarms:
    """The stream's answers in `hours` of quiet, with the `spans` of their windows."""

    answers: Sequence[Any]
    spans: Sequence[Sequence[int]]
    hours: float

    def as_data(self) -> dict[str, Any]:
        count = len(self.answers)
        rate = {"per_hour": count / self.hours, "interval": rate_interval(count, self.hours)}
        return {"count": count, "hours": self.hours, **rate}

    def __str__(self) -> str:
        count = len(self.answers)
        low, high = map(two_digits, rate_interval(count, self.hours))
        return (
            f"{two_digits(count / self.hours)} an hour (95% interval {low} to {high}): "
            f"{counted(count, 'false alarm')} in {duration(3600 * self.hours)} of long "
            "recordings."
        )


def false_alarms(data: OtherData, task: Task, promise: Promise) -> FalseAlarms | None:
    """Each recording is a stream of its own, as in `predict`. One that the run has seen any part of
    is left out. None where there is nothing to play."""
    every, model = data.source.train, data.model
    if not (every.kind.is_stream and promise.get("events")):
        return None
    kind, wanted = (
        cast(Signals, every.kind),
        ModelInput(data.known.contract, promise["events"]["step"]),
    )
    (starts, lows, highs), rate = spans_of(every).T, kind.front_ends[0].rate
    is_played = task.are_quiet(every) & (highs - lows > LONG_CLIPS * kind.length)
    is_played &= ~np.isin(lows, lows[data.is_seen])
    answers, spans, samples = list[Any](), [], 0
    for first in np.flatnonzero(is_played)[np.unique(lows[is_played], return_index=True)[1]]:
        name, low, high = data.source.names[first], int(lows[first]), int(highs[first])
        place = round(seconds_of(name) * rate) - int(starts[first] - low)  # in its file
        stretch = kind.played(kind.pieces(low, high, wanted), max(place, 0), wanted)
        played = Played(model.run_along(stretch.inputs, wanted.step), stretch.seconds)
        rows = task.stream_answer(file_of(name), model, [played], promise)
        answers += (events := [row for row in rows if getattr(row, "seconds", None) is not None])
        middles = (low + round(row.seconds * rate) - max(place, 0) for row in events)
        spans += [(middle - kind.length // 2, low, high) for middle in middles]
        samples += high - low
    return FalseAlarms(answers, spans, samples / rate / 3600) if samples else None

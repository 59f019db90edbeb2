"""How often a stream can decide in real time, and how much of the core it then takes."""

import math
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple

from hwnas.architecture import FrontEnd
from hwnas.backends.front_end import usual_step
from hwnas.runs.threshold import Pace

STREAM_COST = "stream_percent"
USUAL_PERCENT = 75.0  # the rest is for the application, and for the error of the costs
FEWEST_DECISIONS = 3  # in a window
OFTEN_ENOUGH_MS = 100.0  # however short a window is


class KeptTime(NamedTuple):
    """At one of these `steps`, the layers keep their state. They then spend `frame_ms` on each new
    frame, and only `decision_ms` on each decision."""

    steps: range
    frame_ms: float
    decision_ms: float


@dataclass(frozen=True)
class StreamTime:
    """A stream's front end spends `frame_ms` on each new frame, and its network `decision_ms` on a
    whole window. It may take `allowed_percent` of the core."""

    front_end: FrontEnd
    frame_ms: float
    decision_ms: float
    allowed_percent: float = USUAL_PERCENT
    time_range: tuple[float, float] | None = None
    kept: KeptTime | None = None

    @property
    def front_end_percent(self) -> float:
        return 100 * self.frame_ms / self._hop_ms

    @property
    def step(self) -> int:
        """The frames between decisions: the usual number, or else the fewest that keep the stream
        within its share. A useful step that keeps the layers' state comes first. If the front end
        alone takes that share, it is the most that are of use."""
        left = (self.allowed_percent - self.front_end_percent) / 100
        if left <= 0:
            return self._longest_useful_step
        least = math.floor(self.decision_ms / left / self._hop_ms)
        steps = chain(self._useful_kept_steps, count(max(usual_step(self.front_end), least)))
        return next(step for step in steps if self._percent(step) <= self.allowed_percent)

    @property
    def useful_percent(self) -> float:
        """The stream's share of the core, where it is slowed no further than is of use. This is
        over the allowed share exactly if the stream cannot keep up at a useful rate."""
        if self.step < self._longest_useful_step:
            return self._percent(self.step)
        return min(map(self._percent, (*self._useful_kept_steps, self._longest_useful_step)))

    @property
    def pace(self) -> Pace:
        return Pace(
            period_ms=self.step * self._hop_ms,
            core_percent=self._percent(self.step),
            front_end_percent=self.front_end_percent,
            allowed_percent=self.allowed_percent,
            is_slow=self.step > self._longest_useful_step,
            time_range=self.time_range,
        )

    @property
    def _hop_ms(self) -> float:
        return 1000 * self.front_end.hop / self.front_end.rate

    @property
    def _longest_useful_step(self) -> int:
        in_window = math.ceil(self.front_end.frames / FEWEST_DECISIONS)
        return max(in_window, int(OFTEN_ENOUGH_MS / self._hop_ms))

    @property
    def _useful_kept_steps(self) -> list[int]:
        steps = self.kept.steps if self.kept else ()
        return [step for step in steps if step <= self._longest_useful_step]

    def _percent(self, step: int) -> float:
        period_ms = self.decision_ms
        if self.kept and step in self.kept.steps:
            period_ms = step * self.kept.frame_ms + self.kept.decision_ms
        return self.front_end_percent + 100 * period_ms / (step * self._hop_ms)

"""The strategy where every candidate trains from scratch: the best known start that there is time
for, and a search only in time that is left over."""

from collections.abc import Sequence

from hwnas.architecture.graph import macs
from hwnas.events import notify
from hwnas.pipeline.building import estimates
from hwnas.pipeline.building.machine import Timer
from hwnas.pipeline.building.strategy import (
    Choice,
    Lengths,
    Standard,
    StartingModel,
    Strategy,
    distinct,
)
from hwnas.search.loop import Loop
from hwnas.trials.trial import Choices, Trial

MOST_TIMED = 3
BARELY_SLOWER = 1.4  # than the smallest network, whose steps are nearly all overhead
WORTH_A_CHANGE = 2.5  # times the work


class FromScratch(Strategy):
    preparing_share = 0.4

    def choose(self, timed: Timer, lengths: Lengths, earlier: StartingModel | None) -> Choice:
        knobs = self._best_in_time(timed, lengths.wanted + lengths.proxy)
        long = estimates.LONG_FROM * lengths.usual
        if knobs and (lengths.full >= long or not lengths.is_fixed):
            knobs = self._best_if_long(knobs, timed, max(lengths.wanted, long) + lengths.proxy)
        if why := earlier and self._reason_to_drop(earlier.knobs, knobs, timed, lengths.proxy):
            notify(f"The earlier architecture is not kept: {why}.")
        elif earlier:
            knobs = earlier.knobs
        return Choice(knobs, earlier)

    def search_seconds(
        self, choice: Choice, lengths: Lengths, available: float, step: float, candidate: float
    ) -> tuple[float, str]:
        return estimates.search_share(available, lengths.full * step, candidate, lengths.choosers)

    def finalists(
        self, loop: Loop, ranked: Sequence[Trial], own: Trial, count: int, standard: Standard
    ) -> list[Trial]:
        return distinct([own, *distinct(ranked)[:count]])

    def _best_in_time(self, timed: Timer, steps: float) -> Choices | None:
        """The most promising start that there is time to train for so many steps. Each one that is
        timed corrects the line by which the others are judged."""

        def need(knobs: Choices) -> float:
            return timed(self._problem.architecture(knobs)).for_steps(steps)

        if (choice := next(filter(self._fits, self._starts), None)) is None:
            return None
        for _ in range(MOST_TIMED):
            if need(choice) <= self._left or choice == self.smallest:
                break
            least, most = need(self.smallest), need(choice)
            if (affordable := max(self._left, BARELY_SLOWER * least)) >= most:
                break
            low, high = self._work(self.smallest), self._work(choice)
            work = low + (high - low) * (affordable - least) / (most - least)
            choice = next(k for k in self._starts if self._work(k) <= work and self._fits(k))
        return choice

    def _best_if_long(self, start: Choices, timed: Timer, steps: float) -> Choices:
        """Returns `start`, unless there is time to train a better network for so many steps."""

        def is_in_time(knobs: Choices) -> bool:
            return timed(self._problem.architecture(knobs)).for_steps(steps) <= self._left

        if not is_in_time(start):
            return start
        better = next(filter(self._fits, self._problem.space.better_if_long(start)), start)
        return better if is_in_time(better) else start

    def _reason_to_drop(
        self, earlier: Choices, fresh: Choices | None, timed: Timer, proxy_steps: float
    ) -> str | None:
        """The reason not to keep the earlier architecture, if there is one."""
        if not self._problem.space.holds(earlier):
            return "it is not in this space"
        if not self._fits(earlier):
            return "it breaks a limit"
        theirs, ours = (self._problem.architecture(knobs or earlier) for knobs in (earlier, fresh))
        if macs(ours) > WORTH_A_CHANGE * macs(theirs):
            return "there is room and time for a much larger one"
        is_slow = timed(theirs).for_steps(estimates.FEWEST_TUNING_STEPS + proxy_steps) > self._left
        return "it trains too slowly for this time" if is_slow else None

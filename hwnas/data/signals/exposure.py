"""What a count of false alarms says about their rate, given the background that was played."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.data.signals.kind import Signals
from hwnas.runs.scores import ERRORS, TAIL, rate_interval
from hwnas.support.wording import counted

FEWEST_CLUSTERS = 10  # a source with more than its share is cut into stretches of time
FEWEST_SOURCES = 5
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Exposure:
    """The `hours` of background that a stream has heard. `sources` numbers the speaker or the
    recording behind each of its decisions, and `examples` are windows of that background."""

    sources: Numbers
    hours: float
    examples: Examples

    def interval(self, alarms: Numbers, commoner: Numbers | None = None) -> list[float]:
        """The 95% interval of the rate an hour, from the numbers of the decisions that were alarms.

        One speaker or one song can raise many, so this is a quasi-Poisson interval: the exact one
        for the count and the hours, each divided by the dispersion. Few alarms cannot show that
        they cluster, so the `commoner` ones of a lower threshold may show it for them."""
        samples = [alarms] if commoner is None else [alarms, commoner]
        dispersion = max(map(self._dispersion, samples))
        return rate_interval(len(alarms) / dispersion, self.hours / dispersion)

    def _dispersion(self, alarms: Numbers) -> float:
        """How many times a Poisson count's variance theirs has, and at least 1."""
        from scipy.special import stdtrit  # which predict need not load

        shares = np.bincount(self._clusters) / len(self._clusters)
        if not len(alarms) or len(shares) < 2:
            return 1.0
        counts = np.bincount(self._clusters[alarms], minlength=len(shares))
        clusters = 1 / np.square(shares).sum()
        variance = np.square(counts - len(alarms) * shares).sum() * clusters / (clusters - 1)
        doubt = (stdtrit(clusters - 1, 1 - TAIL) / ERRORS) ** 2  # the variance is an estimate too
        return max(1.0, float(doubt * variance / len(alarms)))

    @cached_property
    def _clusters(self) -> Numbers:
        order = np.argsort(self.sources, kind="stable")
        ranked, stretches = self.sources[order], np.empty(len(order), np.int64)
        places = np.arange(len(order)) - np.searchsorted(ranked, ranked)  # in its own source
        stretches[order] = places * FEWEST_CLUSTERS // len(order)
        return np.unique(self.sources * FEWEST_CLUSTERS + stretches, return_inverse=True)[1]

    @cached_property
    def caveats(self) -> Sequence[str]:
        """Sentences that say why a device may raise more false alarms than this background did."""
        found = cast(Signals, self.examples.kind).narrowness(self.examples)
        shares = np.unique(self.sources, return_counts=True)[1] / len(self.sources)
        if 2 * self.examples.leaked_count > len(self.examples):
            return [*found, "Training had other parts of the same recordings, which flatters it."]
        if (sources := round(1 / np.square(shares).sum())) < FEWEST_SOURCES:
            few = counted(sources, "recording or source", "recordings or sources")
            return [*found, f"Most of it is from {few}, so it says little about others."]
        return found

"""The contract of whatever watches a search."""

from hwnas.runs.summary import Summary, Tally
from hwnas.trials.trial import Trial


class Tracker:
    """Hears of each trial once it and all before it have ended. A resumed run first replays its
    earlier trials, and then calls `live`."""

    def trial(self, trial: Trial, tally: Tally) -> None:
        """A trial has ended. `tally` includes it."""

    def live(self, tally: Tally) -> None:
        """New trials follow."""

    def close(self, summary: Summary) -> None:
        """The search ended or was interrupted."""

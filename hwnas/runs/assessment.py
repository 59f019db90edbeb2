"""What `hwnas train` finds out about its winner, for the report, the export and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hwnas.runs import upgrades
from hwnas.runs.folder import EARLIER, ORIGIN
from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned

ASSESSMENT, FORMAT_VERSION = "assessment.json", 3
MAX_DISTORTED = 1000  # test examples, for the scores under a device's faults
MAX_EXAMINED = 5000  # of each other split, for labels that may be wrong
Runtimes = Mapping[str, Mapping[str, Mapping[str, float]]]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The record of the integer model in `folder`, on the test split.

    Attributes:
        input: How a file becomes an input, as in the card.
        sure: The values of `sure` that the training was given.
        threshold: The task's promise at those.
        details: What the task measured for its part of the report.
        time_range: The least and the most that the board should take, as multiples of the time.
        is_outdated: Whether an earlier release made the promise, so that the task should check it.
        runtimes: The `costs` and `limits` under each runtime, with the target's own first. Releases
            up to 0.5.0 recorded neither this nor the next two.
        is_calibrated: Whether the times come from a latency model fitted to the user's timings.
        splits: The number of examples in `train` and in `test`, and of those in validation that
            were `searched` on and then trained on.
    """

    folder: str
    metric: str
    classes: Sequence[str]
    input: Mapping[str, Any]
    board: str | None
    limits: Mapping[str, float]
    sure: Mapping[str, Any]
    threshold: Mapping[str, Any]
    details: Mapping[str, Any]
    time_range: Sequence[float] | None = None
    is_outdated: bool = False
    runtimes: Runtimes | None = None
    is_calibrated: bool | None = None
    splits: Mapping[str, int] = field(default_factory=dict)

    def write(self, run: Path) -> None:
        write_versioned(run / FOLDER / ASSESSMENT, FORMAT_VERSION, asdict(self))

    @classmethod
    def read(cls, run: Path, winner: Winner) -> "Assessment | None":
        """The winner's assessment, or None where the run has none of that model."""
        path, writer = run / FOLDER / ASSESSMENT, f"hwnas train {run}"
        if not path.exists():
            return None
        stored = read_versioned(path, FORMAT_VERSION, writer)
        try:
            inherits = any(one.inherited_epochs for one in winner.finalists)
            inherits = inherits or is_built_from_another(run)
            stored = upgrades.assessment(stored, winner.test_groups, inherits)
            del stored["format"]
            stored["threshold"] = dict(stored["threshold"])
            found = cls(**stored)
        except (TypeError, KeyError, AttributeError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error
        return found if found.folder == winner.folder else None


def is_built_from_another(run: Path) -> bool:
    """Whether an earlier run has made choices on this run's validation examples."""
    return (run / EARLIER / ORIGIN).exists()

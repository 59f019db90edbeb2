"""What `hwnas train` finds out about its winner, for the report, the export and `predict`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hwnas.runs.folder import EARLIER
from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError
from hwnas.support.files import read_versioned, write_versioned

ASSESSMENT, FORMAT_VERSION = "assessment.json", 3
MAX_DISTORTED = 1000  # test examples, for the scores under a device's faults
MAX_EXAMINED = 5000  # of each other split, for labels that may be wrong
_DETAILS = "confusions", "conditions", "answers", "blanks_unsure", "mistakes", "suspects"


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The record of the integer model in `folder`, on the test split.

    Attributes:
        input: How a file becomes an input, as in the card.
        sure: The values of `sure` that the training was given.
        threshold: The task's promise at those.
        details: What the task measured for its part of the report.
        is_outdated: Whether an earlier release made the promise, so that the task should check it.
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
    is_outdated: bool = False

    def write(self, run: Path) -> None:
        write_versioned(run / FOLDER / ASSESSMENT, FORMAT_VERSION, asdict(self))

    @classmethod
    def read(cls, run: Path, winner: Winner) -> "Assessment | None":
        """None where it is of another model, or where release 0.2.0 did the training."""
        path, writer = run / FOLDER / ASSESSMENT, f"hwnas train {run}"
        if not path.exists():
            return None
        stored = read_versioned(path, FORMAT_VERSION, writer)
        try:
            if stored.pop("format") < FORMAT_VERSION:
                inherits = any(one.inherited_epochs for one in winner.finalists)
                stored = _upgraded(
                    stored, winner.test_groups, inherits or is_built_from_another(run)
                )
            stored["threshold"] = dict(stored["threshold"])
            found = cls(**stored)
        except (TypeError, KeyError, AttributeError) as error:
            raise HwnasError(f"{path} is damaged. Remove it, and run: {writer}") from error
        return found if found.folder == winner.folder else None


def _upgraded(stored: dict[str, Any], test_groups: int | None, inherits: bool) -> dict[str, Any]:
    """Before format 3, all models were classifiers, `error` was always the wanted one, and a
    guarantee overlooked the choices behind inherited weights."""
    threshold = stored["threshold"]
    threshold["wanted_error"] = threshold["error"]
    if threshold["basis"] == "too_few":
        threshold["error"] = 1.0
    elif inherits:
        threshold["basis"] = "validation"
    sure = {"error": threshold["wanted_error"], "confidence": threshold["confidence"]}
    sure["false_alarms"] = (threshold.get("events") or {}).get("per_hour")
    details = {key: stored.pop(key) for key in _DETAILS}
    details["draws"] = min(test_groups or 1, MAX_DISTORTED)
    return stored | {"sure": sure, "details": details, "is_outdated": True}


def is_built_from_another(run: Path) -> bool:
    """Whether an earlier run has made choices on this run's validation examples."""
    return (run / EARLIER / "origin.json").exists()

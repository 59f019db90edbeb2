"""Which of a frontier's candidates to keep."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned, write_versioned

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Margin:
    """Prunes what trails the leader by more than `value`. A gap equal to it is kept.

    Attributes:
        coverage: The Q that it was calibrated for.
        tasks: The calibration tasks that had a protected frontier.
        controller: The controller that it belongs to.
        scorer: The scorer that it belongs to, and how many scores a candidate were averaged.
    """

    value: float
    coverage: float
    tasks: int
    controller: str
    scorer: str

    def keep(self, scores: Sequence[float]) -> list[bool]:
        leader = max(scores)
        return [leader - score <= self.value for score in scores]

    def check(self, controller: str, scorer: str) -> None:
        require(
            (controller, scorer) == (self.controller, self.scorer),
            f"This margin was calibrated for {self.controller} with {self.scorer}, and says "
            f"nothing about {controller} with {scorer}. Calibrate one for them.",
        )

    def save(self, path: str | Path) -> None:
        """Writes the margin to a JSON file."""
        value = self.value if math.isfinite(self.value) else None  # JSON has no infinity
        write_versioned(Path(path), FORMAT_VERSION, asdict(self) | {"value": value})

    @classmethod
    def load(cls, path: str | Path) -> "Margin":
        """Reads a margin that `save` or `hwnas margin` wrote."""
        match read_versioned(Path(path).expanduser(), FORMAT_VERSION, "hwnas margin"):
            case {
                "value": int() | float() | None as value,
                "coverage": float(coverage),
                "tasks": int(tasks),
                "controller": str(controller),
                "scorer": str(scorer),
            } if (value or 0) >= 0:
                return cls(
                    math.inf if value is None else value, coverage, tasks, controller, scorer
                )
        raise HwnasError(f"{path} is not a margin. hwnas margin writes one.")


@dataclass(frozen=True)
class TopK:
    """The baseline: keeps the `k` highest scores, and any that tie with the last of them."""

    k: int

    def __post_init__(self) -> None:
        require(self.k > 0, f"Top-K pruning needs a K above 0, not {self.k}.")

    def keep(self, scores: Sequence[float]) -> list[bool]:
        lowest = sorted(scores, reverse=True)[: self.k][-1]
        return [score >= lowest for score in scores]

"""What a run keeps of its data, so that other data can be judged once that has moved or gone."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.signatures import Signatures
from hwnas.networks.archive import packed, unpacked_arrays
from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, write_atomically

SEEN, FORMAT = "seen.npz", 1


@dataclass(frozen=True, kw_only=True)
class Tested:
    """The test examples that the winner was scored on, and its credit for each."""

    digests: Sequence[str]
    names: Sequence[str]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    credits: NDArray[np.float64]
    signatures: Signatures | None
    classes: Sequence[str] = ()  # where the labels are the whole truth
    targets: NDArray[Any] | None = None  # where they are not


@dataclass(frozen=True, kw_only=True)
class Seen:
    """The record of the winner in `folder`. Its `examples.json` has the examples' own digests.

    Attributes:
        digests: Those of further examples that it has seen: unlabelled ones, and test examples
            with a copy or their group in training. The `excerpts` of sounds are among them too.
        signatures: Of the examples that it has seen, where the audit looked for near-copies.
            `labels` and `targets` have a row for each.
        subjects: The speakers, subjects or machines that it has seen.
        size: The number of training examples. The fields below describe those.
        counts: How many are of each class, subfolder or the like, by the condition's title.
        ranges: The 5th and the 95th percentile of each trait, by the word for its low end.
        score: The model's `metric`, on a sample of them.
    """

    folder: str
    digests: Sequence[str] = ()
    signatures: Signatures | None = None
    labels: NDArray[np.int64] | None = None
    targets: NDArray[Any] | None = None
    subjects: Sequence[str] = ()
    size: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    metric: str = ""
    score: float | None = None
    tested: Tested | None = None

    def write(self, run: Path) -> None:
        write_atomically(run / FOLDER / SEEN, packed({"format": FORMAT, **asdict(self)}))

    @classmethod
    def read(cls, run: Path, winner: Winner) -> "Seen | None":
        """None where the run has no record of its winner, as those of earlier releases have not."""
        if not (path := run / FOLDER / SEEN).exists():
            return None
        try:
            stored = unpacked_arrays(path.read_bytes())
            require(stored.pop("format") <= FORMAT, f"{path} is from a later hwnas. Upgrade.")
            found = cls(tested=Tested(**stored.pop("tested")), **stored)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise HwnasError(
                f"{path} is damaged. Remove it, and run: hwnas train {quoted(run)}"
            ) from error
        return found if found.folder == winner.folder else None

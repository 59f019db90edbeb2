"""Carves the splits that a data set lacks, around its subjects or else its smaller groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.subjects import Subjects
from hwnas.data.dataset import MAX_VALIDATION, Examples
from hwnas.data.splitting.groups import carve

TEST_FRACTION = 0.15
BACKGROUND_FACTOR, MOST_BACKGROUND = 2, 0.4  # validation takes more of it, to count false alarms
MOST_DRAWS = 20
LEAST_TRAINED_ON = 2  # subjects
LEAST_CLASSES = 0.8  # the share of the classes that held-out subjects must have

Parts = dict[str, Examples]


@dataclass(frozen=True)
class Carver:
    """`missing` names the splits to carve, in order. `fraction` is validation's share."""

    missing: Sequence[str]
    fraction: float
    seed: int

    def share(self, split: str) -> float:
        return TEST_FRACTION if split == "test" else self.fraction

    def by_groups(self, train: Examples) -> Parts | None:
        """None where a split would lack two classes."""
        parts = {}
        for split in self.missing:
            parts[split], train = self._carved(train, split)
            if not parts[split].can_score:
                return None
        return parts | {"train": train}

    def by_subjects(
        self, train: Examples, subjects: Subjects, joined: NDArray[np.int64]
    ) -> tuple[Parts, Examples]:
        """The first splits, as many as can have subjects of their own, and the examples that are
        left. `joined` numbers the groups once each subject's are joined."""
        parts, classes = {}, len(np.unique(train.labels))
        for split in self.missing:
            held, rest = self._carved(replace(train, groups=joined[train.indices]), split)
            if not (
                held.can_score
                and len(np.unique(held.labels)) >= LEAST_CLASSES * classes
                and len(held) <= len(rest)
                and subjects.among(held.indices)
                and len(subjects.among(rest.indices)) >= LEAST_TRAINED_ON
            ):
                break
            parts[split], train = held, train.subset(np.isin(train.indices, rest.indices))
        return parts, train

    def _carved(self, train: Examples, split: str) -> tuple[Examples, Examples]:
        count = round(self.share(split) * len(train))
        count = count if split == "test" else min(count, MAX_VALIDATION)
        spare = len(self.missing) - self.missing.index(split)
        more = min(BACKGROUND_FACTOR * count / len(train), MOST_BACKGROUND)
        background = None if split == "test" else max(more, count / len(train))
        # Strata spread the classes. With targets, a draw may still hold only empty pictures.
        for draw in range(1 if train.targets is None else MOST_DRAWS):
            purpose = split + " again" * draw
            held, rest = carve(train, count, self.seed, purpose, spare, background)
            if held.can_score and rest.can_score:
                break
        return held, rest

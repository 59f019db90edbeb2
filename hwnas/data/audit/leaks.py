"""How examples are related, which held-out ones have a relative in an earlier split, and so which
test examples make a clean score."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.copies import Links
from hwnas.data.audit.groups import connected, key_links
from hwnas.data.audit.subjects import Subjects
from hwnas.data.dataset import Examples

Numbers = NDArray[np.int64]
Keys = Sequence[Hashable | None]
ORDER = ("train", "validation", "test")
SAME_RECORDINGS = (
    "The examples share their recordings with training, so the score says nothing about other "
    "occasions."
)
SAME_GROUPS = (
    "The examples share their objects or recordings with training, so the score says nothing "
    "about new ones."
)
ALL_COPIES = (
    "Most of the examples have a copy or a near-copy in training or validation, so the score says "
    "nothing about new data."
)


class Kinship(NamedTuple):
    """A group's number for every example. `caveat` is what a score must say of itself if no wider
    groups than these are kept out of training."""

    groups: Numbers
    caveat: str = ""


@dataclass(frozen=True)
class Relations:
    """How `count` examples are related, by their positions through the given splits. `keys` and
    `uncut` are a `Source`'s. Unless it `keeps_subjects`, a subject in two splits is no leak: the
    score is then that on subjects whom the model knows."""

    count: int
    copies: Links
    keys: Keys
    uncut: Keys
    subjects: Subjects | None = None
    keeps_subjects: bool = False

    @property
    def has_subjects(self) -> bool:
        """Whether there are subjects that belong in one split each."""
        return bool(self.keeps_subjects and self.subjects and self.subjects.are_enough)

    def groups(self, count: int) -> Numbers:
        """Numbers the groups of the first `count` examples, by copies, objects and recordings."""
        return self._joined(count, self.keys)

    def uncut_groups(self, count: int) -> Numbers:
        return self._joined(count, self.uncut)

    def subject_groups(self, count: int) -> Numbers:
        return self._joined(count, self.keys, self.subjects.keys if self.subjects else ())

    def groups_in(self, split: str, positions: Mapping[str, Numbers]) -> Numbers:
        """Those that a split's examples count as. That is their subjects, if it has its own."""
        if self.has_subjects and self.subjects:
            twins = twins_in(positions, connected(key_links(self.subjects.keys), self.count))
            if (twins[split] < 0).all():
                return self.subject_groups(self.count)[positions[split]]
        return self.groups(self.count)[positions[split]]

    def kinships(self) -> list[Kinship]:
        """The ways to group the examples, from the widest groups to the narrowest."""
        kinships = [
            Kinship(self.uncut_groups(self.count)),
            Kinship(self.groups(self.count), SAME_RECORDINGS),
            Kinship(self._joined(self.count), SAME_GROUPS),
        ]
        if self.has_subjects and self.subjects:
            kinships.insert(0, Kinship(self._joined(self.count, self.uncut, self.subjects.keys)))
        return kinships

    def without_spread(self, splits: Numbers) -> "Relations":
        """Without the subjects whose examples lie in several splits. -1 is no split yet."""
        assert self.subjects is not None
        found = defaultdict[str | None, set[int]](set)
        for key, split in zip(self.subjects.keys, splits.tolist(), strict=False):
            found[key] |= {split} - {-1}
        keys = [None if len(found[key]) > 1 else key for key in self.subjects.keys]
        return replace(self, subjects=replace(self.subjects, keys=keys))

    def _joined(self, count: int, keys: Keys = (), subjects: Keys = ()) -> Numbers:
        if self.has_subjects and self.subjects and self.subjects.divide_groups:
            keys = [key and (key, own) for key, own in zip(keys, self.subjects.keys, strict=False)]
        return connected(np.hstack([self.copies, key_links(keys), key_links(subjects)]), count)


def twins_in(positions: Mapping[str, Numbers], groups: Numbers) -> dict[str, Numbers]:
    """For each example of each split, the position of one of its group in an earlier split, or
    else -1."""
    twins, earlier = {}, np.full(len(groups), -1)
    for split in (split for split in ORDER if split in positions):
        own = groups[positions[split]]
        twins[split] = earlier[own]
        earlier[own] = np.where(twins[split] < 0, positions[split], twins[split])
    return twins


def cleanest(
    test: Examples,
    positions: Mapping[str, Numbers],
    kinships: Sequence[Kinship],
    only_tested: Sequence[int] = (),
) -> tuple[NDArray[np.bool_], Kinship]:
    """The test examples with no relative, by the first of these kinships that leaves two classes
    and at least half of them. Where none does, all of the examples. The classes that are
    `only_tested` do not count."""
    counts = ~np.isin(test.labels, only_tested)
    classes = len(np.unique(test.labels[counts]))
    for kinship in kinships:
        is_clean = twins_in(positions, kinship.groups)["test"] < 0
        clean = test.subset(is_clean & counts)
        if is_clean.all() or (clean.can_score and 2 * len(np.unique(clean.labels)) >= classes):
            return is_clean, kinship
    return np.ones(len(test), bool), Kinship(kinships[-1].groups, ALL_COPIES)

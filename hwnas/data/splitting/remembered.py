"""Which split each example was in, so that a run which inherits weights keeps it there."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.dataset import MAX_VALIDATION, Examples
from hwnas.data.layouts.fields import file_of
from hwnas.data.levels import Levels
from hwnas.data.splitting.groups import carve
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned, write_versioned

EXAMPLES, FORMAT = "examples.json", 1
Mark = tuple[str, str]
"""A digest of an example's values, and its file's name or else the empty text."""


class Role(IntEnum):
    """The lower, the more a model has seen of it."""

    TRAIN = 0
    SEARCHED = 1  # of validation, and trained on after the search
    VALIDATION = 2
    TEST = 3
    NEW = 4


@dataclass(frozen=True)
class Remembered:
    shape: Shape
    roles: Mapping[Mark, Role]
    levels: Levels | None = None

    @classmethod
    def read(cls, path: Path) -> "Remembered":
        stored = read_versioned(path, FORMAT, "hwnas train", "shape")
        try:
            roles = {(a, b): role for role in Role for a, b in stored.get(role.name.lower(), ())}
            levels = stored.get("levels")
            return cls(Shape(*stored["shape"]), roles, Levels(*levels) if levels else None)
        except (TypeError, ValueError) as error:
            raise HwnasError(f"{path} is damaged.") from error

    def write(self, path: Path) -> None:
        marks = {
            role.name.lower(): [mark for mark, own in self.roles.items() if own == role]
            for role in sorted({*self.roles.values()})
        }
        write_versioned(path, FORMAT, {"shape": [*self.shape], "levels": self.levels, **marks})

    def roles_of(self, split: Examples, names: Sequence[str]) -> NDArray[np.int64]:
        """Each example's earlier role. It is recognized by its values, in case its file has moved,
        and else by its name, in case it now decodes a little differently."""
        require(
            split.shape == self.shape,
            f"The earlier run read its examples as {self.shape}, and these are {split.shape}, so "
            "its test examples cannot be recognized. Read them at that size and colour.",
        )
        by_clue: dict[str, Role] = {}
        for mark, role in self.roles.items():
            by_clue |= {clue: min(role, by_clue.get(clue, role)) for clue in _clues(mark)}

        def role_of(mark: Mark) -> Role:
            known = (by_clue[clue] for clue in _clues(mark) if clue in by_clue)
            return self.roles[mark] if mark in self.roles else next(known, Role.NEW)

        return np.array([*map(role_of, marks_of(split, names))], np.int64)


def _clues(mark: Mark) -> list[str]:
    """The surest first. A recording may now be cut into other windows."""
    return [*filter(None, [*mark, file_of(mark[1])])]


def marks_of(split: Examples, names: Sequence[str]) -> Iterator[Mark]:
    images = chain.from_iterable(split.chunks())
    digests = (hashlib.blake2b(image.tobytes(), digest_size=8).hexdigest() for image in images)
    return zip(digests, names or [""] * len(split), strict=True)


def placed_again(
    given: Mapping[str, Examples],
    roles: Mapping[str, NDArray[np.int64]],
    shares: Mapping[str, float],
    seed: int,
) -> dict[str, Examples]:
    """The splits, of which those in `shares` are carved from `train`. An example that would now
    be on the other side of the test split is left out."""
    pool, own = given["train"], _with_groups(roles["train"], given["train"].group_numbers)
    parts, kept = {}, own != Role.TEST
    for done, (name, share) in enumerate(shares.items()):
        wanted = [Role.TEST] if name == "test" else [Role.SEARCHED, Role.VALIDATION]
        own[_carved(pool, own, wanted, share, seed, name, len(shares) - done)] = wanted[-1]
        chosen = np.isin(own, wanted)
        parts[name], kept = _marked(pool, own, name).subset(chosen), kept & ~chosen
    for name in given.keys() - {"train"}:
        barred = roles[name] < Role.TEST if name == "test" else roles[name] == Role.TEST
        parts[name] = _marked(given[name], roles[name], name).subset(~barred)
    for name, part in parts.items():
        require(
            part.can_score,
            f"Too few examples are left for the {name} split, since the earlier run used the "
            "others otherwise. Add new ones, or begin afresh.",
        )
    return parts | {"train": pool.subset(kept)}


def _marked(split: Examples, roles: NDArray[np.int64], name: str) -> Examples:
    return replace(split, learned=roles <= Role.SEARCHED) if name == "validation" else split


def _with_groups(roles: NDArray[np.int64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """A new example joins its group."""
    of_group = np.full(groups.max() + 1, Role.NEW)
    np.minimum.at(of_group, groups, roles)
    return np.where(roles == Role.NEW, of_group[groups], roles)


def _carved(
    pool: Examples,
    roles: NDArray[np.int64],
    wanted: Sequence[Role],
    share: float,
    seed: int,
    name: str,
    spare: int,
) -> NDArray[np.bool_]:
    """A few more examples of a known class all go to training, which is what they are for."""
    is_new, present = roles == Role.NEW, np.isin(roles, wanted)
    counts = np.bincount(pool.labels[is_new], minlength=pool.labels.max() + 1)
    is_due = (share * counts[pool.labels] >= 1) | ~np.isin(pool.labels, pool.labels[present])
    open_to = is_new & np.isin(pool.group_numbers, pool.group_numbers[is_new & is_due])
    if not open_to.any():
        return np.zeros(len(pool), bool)
    count = round(share * open_to.sum())
    count = count if name == "test" else min(count, max(0, MAX_VALIDATION - int(present.sum())))
    return np.isin(pool.indices, carve(pool.subset(open_to), count, seed, name, spare)[0].indices)

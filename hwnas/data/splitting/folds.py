"""Cross-validation's folds, which keep each group whole."""

import math
from dataclasses import replace

import numpy as np

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.splitting.groups import carve
from hwnas.data.splitting.holding_out import joined

FOLDS = 3


def pooled(dataset: Dataset) -> Examples:
    """The training and then the validation examples, with their groups and a teacher's targets."""
    train, validation = dataset.train, dataset.validation
    has_groups = train.groups is not None and validation.groups is not None
    shift = 0 if has_groups else train.group_numbers.max() + 1
    groups = np.r_[train.group_numbers, validation.group_numbers + shift]
    pool = replace(joined(train, validation), groups=groups)
    if train.maps is None:
        return pool
    maps, beliefs = np.r_[train.maps, validation.maps], np.r_[train.beliefs, validation.beliefs]
    return replace(pool, maps=maps, beliefs=beliefs)


def numbered(pool: Examples) -> Examples:
    """The examples with their places as their indices, since those of two splits may overlap."""
    return replace(pool, indices=np.arange(len(pool)))


def is_partly_learned(dataset: Dataset) -> bool:
    """Whether inherited weights were trained on some of the data, which then cannot score them."""
    return dataset.validation.learned is not None


def folds(dataset: Dataset, wanted: int, seed: int) -> list[Dataset]:
    """As many of three folds as hold out `wanted` groups between them. There are none where the
    validation split has that many, or where a fold would have a class missing from its training."""
    if dataset.validation.group_count >= wanted or is_partly_learned(dataset):
        return []
    pool = pooled(dataset)  # with the examples' own indices, which a user's loss may read
    rest = numbered(pool)
    found, classes = [], len(np.unique(pool.labels))
    for number in range(min(FOLDS, math.ceil(FOLDS * wanted / pool.group_count))):
        if (left := FOLDS - number) > 1:
            held, rest = carve(rest, len(rest) // left, seed, f"fold {number}", spare=0)
        else:
            held = rest
        is_held = np.isin(np.arange(len(pool)), held.indices)
        train, held = pool.subset(~is_held), pool.subset(is_held)
        has_all = len(np.unique(train.labels)) >= (classes if pool.targets is None else 1)
        if not (len(held) and held.can_score and has_all):
            return []
        found.append(replace(dataset, train=train, validation=held))
    return found

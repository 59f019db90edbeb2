"""Halves the validation split: one half chooses the architecture and is then trained on, and the
other scores the trained models and calibrates "not sure"."""

from dataclasses import replace
from itertools import chain

import numpy as np

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.groups import carve
from hwnas.data.spill import gathered

LEAST_HELD_OUT = 30  # groups. Fewer certify almost nothing, so the search may as well see them


def for_search(dataset: Dataset) -> Dataset:
    choosing, held = _halves(dataset.validation)
    return replace(dataset, validation=choosing) if held.group_count >= LEAST_HELD_OUT else dataset


def for_training(dataset: Dataset) -> Dataset:
    choosing, held = _halves(dataset.validation)
    if len(np.unique(held.labels)) < len(np.unique(choosing.labels)):
        return dataset  # too few to score every class
    return replace(dataset, train=_joined(dataset.train, choosing), validation=held)


def _halves(validation: Examples) -> tuple[Examples, Examples]:
    return carve(validation, len(validation) // 2, 0, "holding out", spare=0)


def _joined(train: Examples, more: Examples) -> Examples:
    """A validation split that came on its own was read after the training split, and its indices
    go on from there."""
    if more.source is train.source:
        source, rows, indices = train.source, np.r_[train.rows, more.rows], more.indices
    else:
        source = gathered(
            chain(train.chunks(), more.chunks()), train.shape, train.source.dtype.type
        )
        rows, indices = np.arange(len(source)), more.indices + len(train.source)
    return Examples(source, rows, np.r_[train.labels, more.labels], np.r_[train.indices, indices])

"""Halves the validation split: one half chooses the architecture and is then trained on, and the
other scores the trained models and calibrates "not sure"."""

from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.spill import gathered
from hwnas.data.splitting.groups import carve
from hwnas.support.errors import require

LEAST_HELD_OUT = 30  # groups. Fewer certify almost nothing, so the search may as well see them
BACKGROUND = 0.25  # the share of a stream's that chooses the architecture. The rest sets its margin


def for_search(dataset: Dataset) -> Dataset:
    halves = _halves(dataset.validation)
    if halves is None or halves[1].group_count < LEAST_HELD_OUT:
        return dataset
    return replace(dataset, validation=halves[0])


def held(dataset: Dataset) -> Examples:
    """The validation split of `for_training`, without the cost of joining the rest."""
    halves = _halves(dataset.validation)
    return halves[1] if halves else dataset.validation


def for_training(dataset: Dataset) -> Dataset:
    if (halves := _halves(dataset.validation)) is None:
        return dataset
    return replace(dataset, train=joined(dataset.train, halves[0]), validation=halves[1])


def _halves(validation: Examples) -> tuple[Examples, Examples] | None:
    """The half for the search and the held-out half. None if the latter could score no model."""
    if validation.learned is not None and validation.learned.any():
        return _as_before(validation, validation.learned)
    # Recordings come in few groups, and a stream's threshold needs some of the background.
    spare = int(validation.kind.is_stream)
    choosing, held = carve(validation, len(validation) // 2, 0, "holding out", spare, BACKGROUND)
    halves = (choosing, held) if spare else (held,)
    return (choosing, held) if all(half.can_score for half in halves) else None


def _as_before(validation: Examples, learned: NDArray[np.bool_]) -> tuple[Examples, Examples]:
    """The halves after an earlier run. The examples that it trained on stay in the search's half,
    and only those of new classes are divided."""
    new = validation.subset(~np.isin(validation.labels, validation.labels[learned]))
    half = carve(new, len(new) // 2, 0, "holding out", spare=0)[0]
    chosen = learned | np.isin(validation.indices, half.indices)
    require(
        validation.subset(~chosen).can_score,
        "The earlier run trained on nearly all of this validation split. Add new examples to it.",
    )
    return validation.subset(chosen), validation.subset(~chosen)


def joined(train: Examples, more: Examples) -> Examples:
    """Both in one split. If `more` was read on its own, its indices go on after `train`'s."""
    source, rows, start = train.source, np.r_[train.rows, more.rows], 0
    if more.source is not source:
        chunks, start = chain(train.chunks(), more.chunks()), len(source)
        source, rows = gathered(chunks, train.shape, source.dtype.type), np.arange(len(rows))
    optional = {
        name: np.r_[getattr(train, name), getattr(more, name)]
        for name in ("spans", "targets", "is_empty")
        if getattr(train, name) is not None
    }
    labels, indices = np.r_[train.labels, more.labels], np.r_[train.indices, more.indices + start]
    return Examples(source, rows, labels, indices, origin=train.origin, **optional)

"""A stream reports none of its quiet classes, so to a score and a loss they are one class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import Examples
from hwnas.tasks.probing import Floats

Labels = NDArray[np.int64]


def merged(labels: NDArray[np.integer], quiet: Sequence[int]) -> Labels:
    """The labels, with the first of the quiet classes in place of the others."""
    return np.where(np.isin(labels, quiet), min(quiet, default=0), labels).astype(np.int64)


def as_scored(examples: Examples) -> Examples:
    return replace(examples, labels=merged(examples.labels, examples.kind.quiet))


def are_right(answers: NDArray[np.integer], examples: Examples) -> NDArray[np.bool_]:
    quiet = examples.kind.quiet
    return np.asarray(merged(answers, quiet) == merged(examples.labels, quiet))


def merged_logits(logits: Floats, examples: Examples) -> tuple[Floats, Labels]:
    """The logits and the labels of the first examples, with one last column for all that is quiet.
    Without several quiet classes, they stay as they are."""
    labels, quiet = examples.labels[: len(logits)], [*examples.kind.quiet]
    if len(quiet) < 2:
        return logits, labels
    is_event = ~np.isin(np.arange(logits.shape[1]), quiet)
    columns = np.where(is_event, is_event.cumsum() - 1, is_event.sum())
    return np.c_[logits[:, is_event], np.logaddexp.reduce(logits[:, quiet], 1)], columns[labels]

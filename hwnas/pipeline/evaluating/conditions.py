"""The conditions that examples were made under: those that they name, and those that they show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.subjects import Subjects
from hwnas.data.dataset import Examples
from hwnas.data.kinds import Traits
from hwnas.data.labellings.base import labelling_named
from hwnas.data.layouts.names import could_be_a_class
from hwnas.data.splitting.splits import Source
from hwnas.tasks import Task

TAIL = 0.05  # of the training examples, at each end of a trait
MOST_VALUES = 30  # of a column that names a condition, and not each example


def class_title(name: str) -> str:
    return f"class '{name}'"


def named(
    source: Source,
    subjects: Subjects | None,
    examples: Examples,
    positions: NDArray[np.int64],
) -> dict[str, NDArray[np.intp]]:
    """By title, the examples of each class, source, subfolder and value of a sheet's column.
    `positions` are the examples' places in `source`."""
    classes, members = {name.casefold() for name in source.class_names}, defaultdict(list)
    cells = defaultdict(set)
    for row in source.columns:
        for title, cell in row.items():
            cells[title].add(cell.casefold())
    columns = {t for t, own in cells.items() if len(own) <= MOST_VALUES and not own <= classes}
    folders = {part for name in source.names for part in name.split("/")[:-1]}
    folders = {one for one in folders if could_be_a_class(one) and one.casefold() not in classes}

    def titles(position: int) -> Iterator[str]:
        subject = subjects.keys[position] if subjects else None
        if subject:
            yield f"source '{subject}'"
        parts = source.names[position].split("/")[:-1] if source.names else ()
        places = [("folder", part) for part in parts if part in folders]
        row = source.columns[position] if source.columns else {}
        for title, value in (*places, *(pair for pair in row.items() if pair[0] in columns)):
            if value and value.casefold() != subject:
                yield f"{title.casefold()} '{value.casefold()}'"

    for number, position in enumerate(positions.tolist()):
        for title in dict.fromkeys(titles(position)):
            members[title].append(number)
    has_classes = labelling_named(source.labelling).classes_in(examples, len(source.class_names))
    has_each = zip(source.class_names, has_classes.T, strict=True)
    found = {class_title(name): np.flatnonzero(has) for name, has in has_each if has.any()}
    return (found if len(classes) > 1 else {}) | {
        title: np.array(numbers) for title, numbers in members.items()
    }


def traits_of(examples: Examples, task: Task) -> Traits:
    return {**examples.kind.traits(examples), **task.traits(examples)}


def ranges_of(traits: Traits) -> dict[str, list[float]]:
    known = ((low, own[~np.isnan(own)]) for (low, _), own in traits.items())
    return {low: np.quantile(own, [TAIL, 1 - TAIL]).tolist() for low, own in known if len(own)}


def unusual(traits: Traits, ranges: Mapping[str, Sequence[float]]) -> dict[str, NDArray[np.intp]]:
    """By title, the examples that lie beyond most of the training examples in some trait."""
    return {
        f"{word} than {1 - TAIL:.0%} of training": np.flatnonzero(is_beyond)
        for (low, high), values in traits.items()
        if low in ranges
        for word, is_beyond in ((low, values < ranges[low][0]), (high, values > ranges[low][1]))
        if is_beyond.any()
    }

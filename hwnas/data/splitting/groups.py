"""Carves one split from examples that come in groups."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from hwnas.data.dataset import Examples
from hwnas.support.seeding import generator


def carve(
    examples: Examples,
    count: int,
    seed: int,
    purpose: str,
    spare: int,
    background: float | None = None,
) -> tuple[Examples, Examples]:
    """About `count` examples in whole groups with each class in proportion, and the rest, in
    which each class keeps `spare` groups where it has them. `background` is another share for
    the classes that are a stream's background."""
    groups, labels = examples.group_numbers, examples.labels
    if examples.group_count == len(examples):
        return examples.divide(count, seed, purpose)
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members[group][label] += 1
    left = Counter(label for classes in members.values() for label in classes)
    sizes = Counter(labels.tolist())
    wanted = {label: max(1, round(n * count / len(examples))) for label, n in sizes.items()}
    for label in sizes.keys() & examples.kind.backgrounds if background else ():
        wanted[label] = max(1, round(sizes[label] * (background or 0)))
    taken, chosen = Counter[int](), set()

    def take(group: int) -> None:
        if all(left[label] > spare for label in members[group]):
            chosen.add(group)
            taken.update(members[group])
            left.subtract(members[group].keys())

    order = generator(seed, purpose).permutation(list(members)).tolist()
    for group in order:  # each that brings the classes' counts nearer to those wanted
        gaps = [(wanted[label] - taken[label], n) for label, n in members[group].items()]
        if sum(abs(gap - n) - abs(gap) for gap, n in gaps) < 0:
            take(group)
    if len(taken) < len(wanted):
        for group in sorted(order, key=lambda group: members[group].total()):
            if not all(taken[label] for label in members[group]):
                take(group)
    held = np.isin(groups, list(chosen))
    return examples.subset(held), examples.subset(~held)


def dissolved(examples: Examples, least: int) -> Examples:
    """Without the groups of each class that has fewer than `least`."""
    groups, labels = examples.group_numbers, examples.labels
    counts = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
    loose = np.isin(groups, groups[counts[labels] < least])
    return replace(examples, groups=np.where(loose, -1 - np.arange(len(groups)), groups))

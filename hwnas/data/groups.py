"""Groups of examples that must stay together, and how a split is carved without cutting one."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hwnas.data.copies import Links
from hwnas.data.dataset import Examples
from hwnas.support.errors import HwnasError, require
from hwnas.support.seeding import generator


def group_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise HwnasError(f"data.group '{text}' is no regular expression: {error}.") from error
    require(
        pattern.groups,
        f"data.group '{text}' needs parentheses around the part of a file's name that is its "
        "object, as in '^([^_]+)_' for anna_001.jpg.",
    )
    return pattern


def require_group(group: str | None, grouping: str | None) -> None:
    if group is not None:
        group_pattern(group)
        require(
            grouping not in ("copies", "none"),
            f"data.grouping={grouping} would ignore data.group. Leave one of them out.",
        )


def matched_groups(text: str, paths: Sequence[str]) -> list[str | None]:
    """A pattern with a slash sees the whole path within the data's folder."""
    pattern, whole = group_pattern(text), "/" in text.replace("[^/]", "")
    found = (pattern.search(path if whole else PurePosixPath(path).name) for path in paths)
    return [(match and match[1]) or None for match in found]


def named_groups(text: str, paths: Sequence[str]) -> list[str | None]:
    """The groups of `data.group`, which must match some path."""
    keys = matched_groups(text, paths)
    require(any(keys), f"data.group '{text}' matches no file's name, such as {paths[0]}.")
    return keys


def key_links(keys: Sequence[Hashable | None]) -> Links:
    firsts: dict[Hashable, int] = {}
    pairs = [(i, firsts.setdefault(key, i)) for i, key in enumerate(keys) if key is not None]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def connected(links: Links, count: int) -> NDArray[np.int64]:
    """A group's number for each of the first `count` positions, by the links among them."""
    links = links[:, links.max(axis=0) < count]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def carve(
    examples: Examples, count: int, seed: int, purpose: str, spare: int
) -> tuple[Examples, Examples]:
    """About `count` examples in whole groups with each class in proportion, and the rest, in
    which each class keeps `spare` groups where it has them."""
    groups, labels = examples.group_numbers, examples.labels
    if examples.group_count == len(examples):
        return examples.divide(count, seed, purpose)
    members: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        members[group][label] += 1
    left = Counter(label for classes in members.values() for label in classes)
    sizes = Counter(labels.tolist())
    wanted = {label: max(1, round(n * count / len(examples))) for label, n in sizes.items()}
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

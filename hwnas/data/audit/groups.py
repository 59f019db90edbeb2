"""Groups of examples that must stay together: by `data.group`, by keys and by links."""

import re
from collections.abc import Hashable, Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hwnas.data.audit.copies import Links
from hwnas.data.findings import Finding
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted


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


def named_groups(text: str, paths: Sequence[str], noun: str) -> tuple[list[str | None], Finding]:
    """Each path's group by `data.group`, which must match some, and a finding that counts them."""
    keys = matched_groups(text, paths)
    require(any(keys), f"data.group '{text}' matches no file's name, such as {paths[0]}.")
    cases = [[path] for path, key in zip(paths, keys, strict=True) if not key]
    count, groups = len(paths) - len(cases), counted(len({*keys} - {None}), "group")
    said = f"data.group puts {count:,} {noun} in {groups}."
    said += f" It does not match the other {len(cases):,}." * bool(cases)
    return keys, Finding("groups", count, said, cases)


def key_links(keys: Sequence[Hashable | None]) -> Links:
    firsts: dict[Hashable, int] = {}
    pairs = [(i, firsts.setdefault(key, i)) for i, key in enumerate(keys) if key is not None]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def connected(links: Links, count: int) -> NDArray[np.int64]:
    """A group's number for each of the first `count` positions, by the links among them."""
    links = links[:, links.max(axis=0) < count]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)

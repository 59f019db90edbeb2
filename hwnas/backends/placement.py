"""Gives buffers their offsets in an arena."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Buffer(NamedTuple):
    """Alive from the moment numbered `first` to `last`."""

    size: int
    first: int
    last: int


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def first_fit(groups: Iterable[Sequence[Buffer]]) -> tuple[list[int], int]:
    """Each group in turn gets the lowest offset at which all its buffers can begin. It returns
    those offsets, and the arena's size."""
    placed: list[tuple[int, Buffer]] = []
    offsets = []
    for group in groups:
        barred = sorted(
            (start - own.size, start + rival.size)
            for own in group
            for start, rival in placed
            if rival.first <= own.last and own.first <= rival.last
        )
        offset = 0
        for above, below in barred:
            if offset <= above:
                break
            offset = max(offset, below)
        placed += [(offset, own) for own in group]
        offsets.append(offset)
    return offsets, max(offset + buffer.size for offset, buffer in placed)

"""Turns configs and overrides into parts."""

from collections.abc import Mapping, Sequence
from typing import Any

Overrides = Mapping[str, Any] | Sequence[tuple[str, Any]] | None
"""Keys of `hwnas fit`, such as `filter.delta`, with values or objects. They apply in order."""


def as_pairs(overrides: Overrides) -> list[tuple[str, Any]]:
    return [*(overrides.items() if isinstance(overrides, Mapping) else overrides or ())]

"""Turns configs and overrides into `Settings`. Only this package knows which keys were named."""

from collections.abc import Mapping, Sequence
from typing import Any

Overrides = Mapping[str, Any] | Sequence[tuple[str, Any]] | None
"""Keys of `hwnas fit`, such as `filter.delta`, with values or objects. They apply in order."""
Pairs = list[tuple[str, Any]]

OF_THE_CALL = (
    "max_proposals", "max_evaluations", "max_time", "max_failures", "run_dir", "cache_dir",
    "cache_max_mb", "executor", "wandb",
)  # fmt: skip
"""The keys that say how long and where a call works, and decide none of its results."""


def part_of(key: str) -> str:
    return key.partition(".")[0]


def as_pairs(overrides: Overrides) -> Pairs:
    return [*(overrides.items() if isinstance(overrides, Mapping) else overrides or ())]

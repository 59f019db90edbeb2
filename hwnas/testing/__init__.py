"""Checks for your own parts. Each takes an instance, leaves it unused, and raises an AssertionError
that names the broken promise. hwnas runs them on every part of its own."""

from hwnas.testing.contracts import (
    check_filter,
    check_objective,
    check_proposer,
    check_space,
    check_target,
)
from hwnas.testing.inputs import check_input_kind
from hwnas.testing.tasks import check_task

__all__ = [
    "check_filter", "check_input_kind", "check_objective", "check_proposer", "check_space",
    "check_target", "check_task",
]  # fmt: skip

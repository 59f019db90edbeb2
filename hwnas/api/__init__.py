"""The library: a typed function for each command. `hwnas` itself exports the public ones."""

from typing import Any

import hwnas


def __getattr__(name: str) -> Any:
    if name not in hwnas.__all__:
        raise AttributeError(f"module 'hwnas.api' has no attribute '{name}'")
    return getattr(hwnas, name)

"""A run's settings under the keys that the command line and sweeps use."""

from collections.abc import Mapping
from typing import Any


def flat_settings(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens a config, so that `filter` holds a class's name and `filter.delta` its argument."""
    flat = {}
    for key, value in config.items():
        if key == "class_path":
            flat[prefix.rstrip(".")] = value.rpartition(".")[2]
        elif isinstance(value, Mapping):
            flat |= flat_settings(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat

"""The parser lets a key with no value through as None, whatever its type."""

import inspect
import pkgutil
from collections.abc import Mapping
from types import NoneType
from typing import Any, get_args

from hwnas.support.errors import require


def refuse_empty(key: str, kind: type | None, values: Mapping[str, Any]) -> None:
    """`values` are a class's arguments, or else its `class_path` and `init_args`."""
    if kind is None:
        kind, values = pkgutil.resolve_name(values["class_path"]), values.get("init_args") or {}
    for name, parameter in inspect.signature(kind).parameters.items():
        hint, value = parameter.annotation, values.get(name, ...)
        # A hint that is missing, or only a string, may well allow None.
        optional = hint in (Any, parameter.empty) or isinstance(hint, str)
        optional = optional or parameter.default is None or NoneType in get_args(hint)
        is_blank = value is None or (value == "" and name in ("path", "name"))
        require(optional or not is_blank, f"{key}.{name} is empty. Give it a value.")
        if isinstance(value, Mapping) and "class_path" in value:
            refuse_empty(f"{key}.{name}", None, value)

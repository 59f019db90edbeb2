"""Python objects among a config's overrides: how they are written down, and made again."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np

from hwnas.support.parts import arguments_of


def written(value: Any) -> Any:
    """The value as plain data. An object becomes its `class_path`, and any known `init_args`."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Mapping):
        return {str(key): written(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [written(item) for item in value]
    is_code = inspect.isroutine(value) or inspect.isclass(value)
    kind = value if is_code else type(value)
    spec: dict[str, Any] = {"class_path": _class_path(kind)}
    if is_code:
        return spec
    arguments = {} if getattr(value, "__dict__", None) == {} else arguments_of(value)
    return spec if arguments is None else spec | {"init_args": written(arguments)}


def _class_path(kind: Any) -> str:
    """The import path. A class of hwnas gets its public one, which stays if its module moves."""
    package = ".".join(kind.__module__.split(".")[:2])
    public = package.startswith("hwnas.") and getattr(sys.modules[package], kind.__name__, None)
    return f"{package if public is kind else kind.__module__}.{kind.__qualname__}"


def is_plain(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(is_plain, value.values()))
    if isinstance(value, Sequence) and not isinstance(value, str):
        return all(map(is_plain, value))
    return isinstance(value, str | int | float | None | PathLike | np.generic)


def is_parsable(spec: Any) -> bool:
    """Whether a config can name it as it names any part. A user's class may be in a script that
    no other program can import."""
    if isinstance(spec, dict) and "class_path" in spec:
        known = spec["class_path"].startswith(("hwnas.", "sklearn.")) and "init_args" in spec
        return known and is_parsable(spec["init_args"])
    items = spec.values() if isinstance(spec, dict) else spec if isinstance(spec, list) else ()
    return all(map(is_parsable, items))


def made_again(spec: Any) -> Any:
    """Undoes `written`. It raises what an import or a constructor does, or else KeyError."""
    if isinstance(spec, list):
        return [made_again(item) for item in spec]
    if not isinstance(spec, dict):
        return spec
    if "class_path" in spec:
        return pkgutil.resolve_name(spec["class_path"])(**made_again(spec["init_args"]))
    return {key: made_again(item) for key, item in spec.items()}

"""A part is configured by its constructor's arguments, and keeps them as they were given."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, Self

_GIVEN = "_given"


class Part:
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        vars(self := super().__new__(cls))[_GIVEN] = args, kwargs
        return self

    def file_contents(self) -> Mapping[str, object]:
        """For each argument that names a file, what was read from it. That, and not the path,
        must stay the same for a run to resume."""
        return {}


def record_arguments(made: object, arguments: Mapping[str, Any]) -> None:
    """Records the arguments that an object was made with, as a `Part` does for itself."""
    vars(made)[_GIVEN] = (), dict(arguments)


def defaults_of(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def arguments_of(made: Any) -> dict[str, Any] | None:
    """Every constructor argument by name, or None for an object that does not say."""
    if dataclasses.is_dataclass(made):
        return {field.name: getattr(made, field.name) for field in dataclasses.fields(made)
                if field.init}  # fmt: skip
    if (given := given_arguments(made)) is not None:
        return defaults_of(type(made)) | given
    if hasattr(made, "get_params"):  # scikit-learn's contract
        return dict(made.get_params(deep=False))
    return None


def given_arguments(made: Any) -> dict[str, Any] | None:
    """The arguments that were passed, by name, or None where they were not recorded."""
    if not (given := getattr(made, "__dict__", {}).get(_GIVEN)):
        return None
    args, kwargs = given
    names = [
        p.name
        for p in inspect.signature(made.__init__).parameters.values()
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    extra = {"args": args[len(names) :]} if len(args) > len(names) else {}
    return {**dict(zip(names, args, strict=False)), **kwargs, **extra}


def amend(part: object, **arguments: Any) -> None:
    """Sets a part's attributes, and records them as if they had been its arguments."""
    record_arguments(part, (arguments_of(part) or {}) | arguments)
    vars(part).update(arguments)

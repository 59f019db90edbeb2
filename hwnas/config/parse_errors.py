"""Turns jsonargparse's nested complaints into one paragraph that names the key and the fix."""

import difflib
import inspect
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from hwnas.support.errors import require

_INTERNAL = ("Decoded", "TrainingData", "Numbered", "InOrder", "Signal", "Transfer")
_VARIADIC = ("args", "kwargs")  # of a part that takes no arguments
_KINDS: dict[object, str] = {
    int: "a whole number", float: "a number", str: "text", bool: "true or false", NoneType: "null",
}  # fmt: skip


def explain(message: str, keys: Mapping[str, Any], parts: Mapping[str, type]) -> str:
    """Rewords a complaint. `keys` has the type of each of the parser's keys, and `parts` the base
    class of each key that takes a class."""
    text = " ".join(message.split())
    key = ".".join(dict.fromkeys(re.findall(r"key \"([\w.]+)\"", text)))
    owner = _first(r"class_path '(?:[\w.]+\.)?(\w+)'", text)
    if name := _first(r"Expected a dot import path string: (\S+)", text):
        if key not in parts:
            return f"{key}: give the full import path of '{name}', as in package.module.{name}."
        names = sorted(set(class_names(parts[key])))
        return (
            f"{key}: there is no class '{name}'.{_suggestion(name, names)} Choose one of "
            f"{', '.join(names)}, or give the full import path of your own."
        )
    if owner and (name := _first(r"arguments are required: (\w+)", text)):
        return f"{owner} needs a value for {key}.{name}: add --{key}.{name}=..."
    unknown = _first(
        r"(?:unrecognized arguments: -*|Option '|does not accept option ')([\w.\-]+)", text
    )
    part, _, inner = key.partition(".")
    kinds = (c for c in _classes(parts[part]) if c.__name__ == owner) if part in parts else ()
    known = next((inspect.signature(kind).parameters for kind in kinds), dict[str, Any]())
    if unknown and owner and key in parts:
        return no_such_argument(owner, key, unknown, [n for n in known if n not in _VARIADIC])
    if unknown and not owner:
        group = _first(r"Group '(\w+)'", text)
        return no_such_key(f"{group}.{unknown}" if group else unknown, [*keys])
    if name := _first(r"^Unexpected config: (\w+):$", text):
        return f"{name} is empty. Give it a value, or leave it out."
    value = _first(r"Got value: (.*?)(?: - |$)", text) or _first(r"Given value: (.*)", text)
    if key == "limits" and (
        name := _first(rf"'(\w+)'(?::|, val=) ?'?{re.escape(value or '')}", text)
    ):
        return f"limits.{name} must be a number with no unit, not {value}."
    hint = known[inner].annotation if inner in known else keys.get(key)
    if "Expected a" in text and (wanted := _in_words(hint)):
        return f"{key} must be {wanted}, not {_first(r'Given value: (.*)', text) or value}."
    text = re.sub(r"Problem with given class_path '[\w.]+': |Parser key \"[\w.]+\": ", "", text)
    return f"{key}: {text}" if key else text


def refuse_empty(key: str, kind: type | None, values: Mapping[str, Any]) -> None:
    """Refuses a key with no value, which the parser lets through as None whatever its type.
    `values` are the arguments of `kind`, or without one a `class_path` and `init_args`."""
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


def no_such_key(name: str, known: Sequence[str]) -> str:
    return f"There is no key '{name}'.{_suggestion(name, known)} See hwnas fit --help."


def no_such_argument(owner: str, key: str, name: str, known: Sequence[str]) -> str:
    listing = f" Its keys are: {', '.join(known)}." if known else ""
    listing += " For another task's key, give --task before it." * (key == "task")
    return f"{owner} has no key {key}.{name}.{_suggestion(name, known)}{listing}"


def _in_words(hint: Any) -> str | None:
    """A type in words, or None where it has no short name, as with a class."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is dict:
        return 'a mapping such as {"name": 1}'
    inner = [_in_words(argument) or "" for argument in arguments]
    if not origin or not all(inner):
        return _KINDS.get(hint)
    if origin in (Union, UnionType):
        return ", or ".join(inner) if any("[" in text for text in inner) else " or ".join(inner)
    return f"[{', '.join(inner)}]" if origin is tuple else f"[{inner[0]}, ...]"


def _first(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text)) else None


def _suggestion(word: str, known: Sequence[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def _classes(base: type[object]) -> Iterator[type]:
    yield base
    for subclass in base.__subclasses__():
        yield from _classes(subclass)


def class_names(base: type, within: str = "") -> Iterator[str]:
    """The subclasses that a config can name, in modules that start with `within`."""
    for kind in _classes(base):
        internal = kind.__name__.startswith("_") or kind.__name__ in _INTERNAL
        hidden = internal or inspect.isabstract(kind) or kind.__module__.startswith("lightning")
        if not hidden and kind.__module__.startswith(within):
            yield kind.__name__

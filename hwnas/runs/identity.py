"""What makes two runs, trainings or data sets the same. It decides resumes, cache hits and the
reuse of trained models.

A part is its class's name and its constructor's arguments. Where a digest is taken, arguments at
their default are left out, so a new one changes nothing. Files count by content, never by path.
"""

import ast
import functools
import hashlib
import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum
from os import PathLike
from types import CodeType
from typing import Any

from hwnas.architecture import TaskShape
from hwnas.runs.settings import flat_settings
from hwnas.support.parts import arguments_of, defaults_of

CONTENTS = "contents "
_LIBRARIES = ("hwnas", "lightning", "torch", "torchmetrics", "builtins", "abc", "typing")
_FIRST_NAMES = {"TrainingSegment": "Stint"}  # stored digests hold these, so a rename goes here
_SCALAR = str | int | float | None
_LONGEST_ARRAY = 100


@dataclass(frozen=True)
class Describer:
    """Turns anything into plain data.

    Attributes:
        brief: Leave out arguments that are at their default.
        deep: For what trains. Add the user's own code, and the state of objects that do not say
            their arguments. A proposer, by contrast, can be edited and its run resumed.
    """

    brief: bool = False
    deep: bool = False
    _inside_state: bool = False

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return value.name
        if inspect.isroutine(value) or inspect.isclass(value):
            name = value.__qualname__
            return f"{name} {_own_code(value)}".strip() if self.deep else name
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's
            listed = value.tolist()
            text = json.dumps(listed, default=str)
            return listed if text.count(",") < _LONGEST_ARRAY else _sha256(text.encode())
        if isinstance(value, _SCALAR):
            return value
        if isinstance(value, PathLike):
            return str(value)
        if isinstance(value, Mapping):
            return {str(key): self(item) for key, item in value.items()}
        if isinstance(value, functools.partial):
            return self([value.func, value.args, value.keywords])
        if isinstance(value, Sequence | Set):  # compared whole, so defaults must not show
            items = [*map(replace(self, brief=True), value)]
            return sorted(items, key=canonical) if isinstance(value, Set) else items
        return self._object(value)

    def _object(self, value: Any) -> dict[str, Any]:
        arguments, defaults = arguments_of(value), defaults_of(type(value))
        described = self(arguments or {})
        for name, contents in getattr(value, "file_contents", dict)().items():
            described[name] = CONTENTS + digest(contents)
        if self.brief:
            usual = {name: canonical(self(default)) for name, default in defaults.items()}
            described = {k: v for k, v in described.items() if canonical(v) != usual.get(k)}
        name = type(value).__qualname__
        result = {"class_path": _FIRST_NAMES.get(name, name), "init_args": described}
        if self.deep and (code := _own_code(type(value))):
            result["code"] = code
        is_whole = not self._inside_state or hasattr(value, "named_parameters")
        if self.deep and arguments is None and is_whole:
            state = replace(self, _inside_state=True)(getattr(value, "__dict__", {}))
            result["state"] = _sha256(canonical(state).encode())
        return result


def canonical(data: Any) -> str:
    """One spelling of plain data, in which 2 and 2.0 are the same."""
    numbers = {"parse_float": lambda text: int(x) if (x := float(text)).is_integer() else x}
    return json.dumps(json.loads(json.dumps(data), **numbers), sort_keys=True)  # type: ignore[arg-type]


def digest(*values: Any) -> str:
    return _sha256(canonical(Describer(brief=True, deep=True)(values)).encode())


@dataclass(frozen=True)
class RunIdentity:
    """What must stay the same for a run to resume, under the command line's keys. `chosen` names
    the fields that are not at their default, and `data` digests the examples or the table."""

    fields: Mapping[str, Any]
    chosen: Set[str]
    data: str

    @classmethod
    def of(cls, search: Mapping[str, Any], training: Mapping[str, Any], data: str) -> "RunIdentity":
        fields, chosen = (
            flat_settings(Describer(brief, deep=True)(training) | Describer(brief)(search))
            for brief in (False, True)
        )
        return cls(fields, chosen.keys(), data)

    def change_from(self, stored: Mapping[str, Any]) -> str | None:
        """The first key that differs. One that `stored` lacks is no change at its default."""
        for key in [*stored, *(key for key in self.fields if key in self.chosen)]:
            if canonical(stored.get(key)) != canonical(self.fields.get(key)):
                return key
        return None


# Runs and caches of every release hold these two digests, so the texts in them can never change.


def images_digest(
    task: TaskShape, offset: float, scale: float, balanced: bool, pieces: Iterable[bytes]
) -> str:
    (height, width, channels), classes = task
    shape = f"Shape(height={height}, width={width}, channels={channels})"
    hashed = hashlib.sha256(
        f"(Task(input_shape={shape}, classes={classes}), {offset}, {scale}, {balanced})".encode()
    )
    for piece in pieces:
        hashed.update(piece)
    return hashed.hexdigest()


def table_digest(scores: Mapping[Any, float], costs: Mapping[str, list[float]]) -> str:
    return _sha256(f"({scores}, {costs})".encode())


def own_classes(kind: type) -> list[type]:
    """The class and its ancestors, as far as the user wrote them."""
    return [c for c in kind.__mro__ if c.__module__.partition(".")[0] not in _LIBRARIES]


def _own_code(subject: Any) -> str:
    """A digest of a class or function, and of the plain values that it closes over. Comments and
    layout do not count."""
    texts: list[Any] = []
    for one in own_classes(subject) if inspect.isclass(subject) else [subject]:
        members = vars(one).values() if inspect.isclass(one) else [one]
        functions = [member for member in members if inspect.isfunction(member)]
        try:
            texts.append(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(one)))))
        except (OSError, TypeError, SyntaxError):  # as in a notebook, where a class has no file
            texts += [[*_instructions(function.__code__)] for function in functions]
            texts += [member for member in members if isinstance(member, int | float)]
        cells = (cell.cell_contents for f in functions for cell in f.__closure__ or ())
        texts += [value for value in cells if isinstance(value, _SCALAR)]
    return _sha256(json.dumps(texts).encode())[:16] if texts else ""


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code.hex(), code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:
            yield Describer()(constant)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

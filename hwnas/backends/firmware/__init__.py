"""Writes C under a name of the user's choice, from sources and templates that say `model`."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined, TemplateError
from numpy.typing import ArrayLike

from hwnas.backends import front_end
from hwnas.support.errors import HwnasError, require

DEFAULT_NAME = "model"
_LINE_WIDTH = 100
# A header of the same name would stand in for the system's, wherever the library is included.
_TAKEN = """alloca arduino assert complex ctype endian errno features fenv float inttypes limits
    locale malloc math memory newlib pthread sched setjmp signal stdarg stdbool stddef stdint stdio
    stdlib string strings time unistd wchar wctype"""


def require_name(name: str) -> None:
    require(
        re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,31}", name),
        f"--name begins every C symbol, so it must be a letter and up to 31 more letters, digits "
        f"or underscores, not '{name}'.",
    )
    require(
        name.lower() not in _TAKEN.split(),
        f"--name={name} would hide the system's header {name}.h. Choose another.",
    )


def renamed(text: str, prefix: str, stem: str | None = None) -> str:
    """Makes the symbols in C text begin with `prefix`, and calls its header `stem`.h."""
    spellings = {"model_": f"{prefix}_", "MODEL_": f"{prefix.upper()}_"}
    spellings["model.h"] = f"{stem or prefix}.h"
    return re.sub(r"\b(model_|MODEL_|model\.h\b)", lambda found: spellings[found[0]], text)


def source(path: str) -> str:
    return files("hwnas.backends").joinpath(path).read_text(encoding="utf-8")


def renderer(prefix: str, stem: str | None = None) -> Callable[..., str]:
    return lambda path, **values: _environment(prefix, stem).get_template(path).render(values)


@contextmanager
def template_errors() -> Iterator[None]:
    """Turns Jinja's complaint about a user's `c_template` into an error for that user."""
    try:
        yield
    except TemplateError as error:
        raise HwnasError(
            f"The c_template of the task or of the kind of input cannot be filled in: {error}"
        ) from error


def macros(card: Mapping[str, Any], prefix: str, stem: str | None = None) -> dict[str, Any]:
    """The macros that give the C of a trained model's `task`, and of its `kind` of input."""

    def module(base: str, name: str, own: str | None, **values: Any) -> Any:
        is_built_in = (files(__name__) / f"{name}.j2").is_file()
        require(own or is_built_in, f"The {base} '{name}' has no C. Give its class a c_template.")
        text = source(f"firmware/{base}.j2") + (own or source(f"firmware/{name}.j2"))
        template = _environment(prefix, stem).from_string(renamed(text, prefix, stem))
        return template.make_module({"card": card, **values})

    contract = card["input"]
    task = module("task", card["task"]["name"], card["task"].get("c_template"))
    kind = module("input", contract["kind"], contract.get("c_template"), input=contract, task=task)
    return {"task": task, "kind": kind}


@cache
def _environment(prefix: str, stem: str | None) -> Environment:
    """Jinja, which renames a template before filling it in, so a class `model_a` keeps its name."""
    environment = Environment(
        loader=FunctionLoader(lambda path: renamed(source(path), prefix, stem)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"literal": literal, "listed": listed}
    environment.filters["among"] = lambda value, values: int(value in values)
    environment.globals["signal_values"] = front_end.template_values
    return environment


def literal(text: str) -> str:
    """A C string literal. Its octal escapes keep any text from ending it or forming a trigraph."""
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\?*/' else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def listed(values: ArrayLike) -> str:
    """The lines of an array's initializer. Each row of a table gets braces."""
    texts = [*map(str, np.asarray(values).tolist())]
    count = _LINE_WIDTH // (max(map(len, texts)) + 2)
    lines = (f"  {', '.join(texts[i : i + count])}," for i in range(0, len(texts), count))
    return "\n".join(lines).replace("[", "{").replace("]", "}")

"""Writes C under a name of the user's choice, from sources and templates that say `model`."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined
from numpy.typing import NDArray

from hwnas.backends import front_end
from hwnas.support.errors import require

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
    """Symbols begin with `prefix`, and the header is `stem`.h."""
    spellings = {"model_": f"{prefix}_", "MODEL_": f"{prefix.upper()}_"}
    spellings["model.h"] = f"{stem or prefix}.h"
    return re.sub(r"\b(model_|MODEL_|model\.h\b)", lambda found: spellings[found[0]], text)


def source(path: str) -> str:
    return files("hwnas.backends").joinpath(path).read_text(encoding="utf-8")


@cache
def renderer(prefix: str, stem: str | None = None) -> Callable[..., str]:
    """It renames a template before it fills it in, so a class called `model_a` stays as it is."""
    environment = Environment(
        loader=FunctionLoader(lambda path: renamed(source(path), prefix, stem)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"literal": literal, "listed": listed}
    environment.globals["signal_values"] = front_end.template_values
    return lambda path, **values: environment.get_template(path).render(values)


def loader(
    card: Mapping[str, Any], prefix: str, stem: str | None = None, scratch_offset: int | None = None
) -> str:
    """The C that fills this model's input. It keeps its own scratch memory, unless it is given a
    place in the arena."""
    contract = card["input"]
    if "front_end" not in contract:
        file = "values.c" if contract["colour"] == "none" else "pictures.c"
        return renamed(source(f"firmware/{file}"), prefix, stem)
    place = {"has_arena": scratch_offset is not None, "scratch_offset": scratch_offset}
    render, values = renderer(prefix, stem), front_end.template_values(contract)
    return render(f"firmware/{contract['kind']}.c.j2", **values, **place)


def literal(text: str) -> str:
    """Octal escapes have a fixed length, so no text can end the string or form a trigraph."""
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\?*/' else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def listed(values: NDArray[np.integer]) -> str:
    """The lines of an array's initializer. Each row of a table gets braces."""
    texts = [str(value).replace("[", "{").replace("]", "}") + "," for value in values.tolist()]
    count = _LINE_WIDTH // (max(map(len, texts)) + 1)
    return "\n".join(f"  {' '.join(texts[i : i + count])}" for i in range(0, len(texts), count))

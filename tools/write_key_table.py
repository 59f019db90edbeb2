"""Writes the table by which a mistyped key is refused before Lightning is imported."""

import inspect
import json
import pkgutil
from importlib import import_module

from hwnas.config.early import TABLE
from hwnas.config.lightning_cli import PARTS, Parsed

PACKAGES = "conformal data executors objectives proposers spaces stoppers targets tasks training"


def table() -> str:
    packages = [import_module(f"hwnas.{name}") for name in PACKAGES.split()]
    public = [pkgutil.resolve_name(f"{p.__name__}:{name}") for p in packages for name in p.__all__]
    classes: dict[str, dict[str, list[str]]] = {key: {} for key in PARTS}
    for kind in filter(inspect.isclass, public):
        for key, (base, *_) in PARTS.items():
            if issubclass(kind, base) and not inspect.isabstract(kind):
                own = inspect.signature(kind).parameters
                if not any(one.kind is one.VAR_KEYWORD for one in own.values()):
                    classes[key][kind.__name__] = [*own]
    content = {
        "keys": [action.dest for action in Parsed([]).parser._actions],
        "defaults": {key: default for key, (_, default, _) in PARTS.items()},
        "classes": classes,
    }
    return json.dumps(content, indent=1) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())

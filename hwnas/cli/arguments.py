"""Makes a command's parser from typed functions, and reads the keys that pass through it."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import UnionType
from typing import Any, NoReturn, Union, get_args, get_origin

import docstring_parser

from hwnas.cli.summaries import COMMANDS
from hwnas.config.words import config_first, key_values
from hwnas.support.errors import HwnasError

_NOT_FLAGS = ("config", "overrides", "keys", "listener", "options")
# What a signature cannot say: a flag's other names, and arguments for argparse.
_NAMES = {
    "build.from_run": ["--from"],
    "calibrate.folder": ["folder"],
    "calibrate.board": ["--board", "--target.name"],
    "calibrate.runtime": ["--runtime", "--target.runtime"],
    "replay.delta": ["--delta", "--filter.delta"],
    **{f"replay.{key}": [f"--{key}", f"--gate.{key}"] for key in ("tau", "warmup", "audit_rate")},
}


def tau(text: str) -> float | str:
    return text if text in ("auto", "top") else float(text)


_DETAILS: dict[str, dict[str, Any]] = {
    "build.from_run": {"dest": "from_run", "metavar": "RUN"},
    "build.pretrained": {"metavar": "NAME", "nargs": None, "type": None},  # read as the key is
    "calibrate.folder": {"nargs": "?"},
    "calibrate.runtime": {"choices": ("tflm", "c")},
    "evaluate.data": {"metavar": "DATA"},
    "inspect.data": {"metavar": "DATA"},
    "margin.quantiles": {"nargs": 2},
    "predict.paths": {"metavar": "PATH"},
    "replay.tau": {"type": tau},
    "report.runs": {"metavar": "RUN", "nargs": "+"},
    "suggest.paths": {"metavar": "PATH"},
    "sweep.file": {"metavar": "FILE"},
    "sweep.out": {"metavar": "FOLDER"},
}


class Parser(argparse.ArgumentParser):
    """Has an argument for each parameter of the `functions`, with its docstring's text as help.
    The last function's description ends the help. Errors are one line."""

    def __init__(self, command: str, *functions: Callable[..., Any]) -> None:
        docs = [docstring_parser.google.parse(function.__doc__) for function in functions]
        super().__init__(
            f"hwnas {command}",
            description=COMMANDS[command],
            epilog=_plain(docs[-1].description) or None,
            allow_abbrev=False,
            add_help=command != "fit",  # LightningCLI lists its keys
        )
        helps = {one.arg_name: _plain(one.description) for doc in docs for one in doc.params}
        self._parameters = {
            name: parameter
            for function in functions
            for name, parameter in inspect.signature(function).parameters.items()
        }
        for name, parameter in self._parameters.items():
            if name not in _NOT_FLAGS:
                key, is_needed = f"{command}.{name}", parameter.default is parameter.empty
                names = _NAMES.get(key, [name if is_needed else f"--{name}"])
                details = _reading(parameter.annotation) | _DETAILS.get(key, {})
                default = None if is_needed else parameter.default
                self.add_argument(*names, default=default, help=helps.get(name), **details)

    def keywords(self, words: Sequence[str]) -> dict[str, Any]:
        """The functions' arguments. Unknown options are keys of `hwnas fit`, which arrive as they
        were typed in `keys`, or as pairs in `overrides`."""
        if not self._parameters.keys() & {"keys", "overrides"}:
            return vars(self.parse_args(words))
        options, keys = self.parse_known_args(words)
        if "keys" in self._parameters:
            return {**vars(options), "keys": keys}
        # A key's value could otherwise pass for the first argument.
        if keys and words[words[0] in ("--all", "--json", "--calibrate")].startswith("-"):
            first = next((name for name in ("data", "file") if name in options), "")
            first = "run's folder" if "run" in options or not first else first
            self.error(f"Put the {first} before the options")
        return {**vars(options), "overrides": key_values(keys)}

    def error(self, message: str) -> NoReturn:
        raise HwnasError(f"{message}. See {self.prog} --help.")


def _reading(hint: Any) -> dict[str, Any]:
    """How argparse reads a value of this type. Where text is allowed, it stays text."""
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    for kind in kinds:
        if get_origin(kind) is Sequence:
            return _reading(get_args(kind)[0]) | {"nargs": "+"}
    if bool in kinds:
        return {"action": "store_true"}
    if any(hasattr(kind, "__fspath__") for kind in kinds):
        return {"type": Path}
    return {"type": next((kind for kind in (str, int, float) if kind in kinds), str)}


def _plain(text: str | None) -> str:
    return " ".join((text or "").replace("`", "").split())


def config_and_overrides(words: Sequence[str]) -> tuple[str | None, list[tuple[str, str]]]:
    return config_first(key_values(words))

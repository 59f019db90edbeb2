"""Writes the manual's reference pages from the code's own help and docstrings."""

import argparse
import inspect
import json
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields
from importlib import import_module
from pathlib import Path

import board_reference
import docstring_parser
from jsonargparse import ArgumentParser

from hwnas.cli import commands
from hwnas.cli.summaries import COMMANDS
from hwnas.config.lightning_cli import GROUPS, PARTS, Parsed
from hwnas.runs.events import KINDS
from hwnas.training.trainers import DEFAULTS

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- tools/write_reference.py writes this page from the code. -->"
PACKAGES = "spaces targets objectives proposers conformal stoppers executors data tasks training"
FIT = """```text
hwnas fit --config NAME [--KEY=VALUE ...]
```

`--config` takes a file or a shipped config's name. Any of [the keys](keys.md) can follow it.
`--print_config` prints the result, and runs nothing."""
KEYS = """These are the keys of `hwnas fit`, with their defaults. A config may set others.
[Configuration](configuration.md) says how to give them."""
JOURNAL = """`journal.jsonl` is the record of a run.
Each line is a JSON object, whose `event` names its kind.
Lines are only ever appended. An older journal may lack the fields that have a default.
[Files](files.md#formats) says which format a journal has."""


def flowing(text: str | None) -> str:
    return " ".join((text or "").split())


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    top = [" | ".join(header), " | ".join(["---"] * len(header))]
    return ["\n".join(f"| {line} |" for line in top + lines)] if lines else []


def literal(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def command(name: str) -> list[str]:
    if name == "fit":
        return ["## fit", COMMANDS[name], FIT]
    parser = commands.parser(name)
    options = [action for action in parser._actions if action.dest != "help"]
    # Python's versions differ in how they write a usage line.
    places = [a for a in options if not a.option_strings]
    spelled = {None: "{}", "+": "{}...", "?": "[{}]"}
    words = [spelled[a.nargs].format(a.metavar or a.dest.upper()) for a in places]
    usage = " ".join([parser.prog, *words, *["[OPTIONS]"] * (len(options) > len(places))])
    rows = [
        [
            ", ".join(f"`{word}`" for word in a.option_strings or [a.metavar or a.dest.upper()]),
            a.help,
        ]
        for a in options
    ]
    parts = [f"## {name}", COMMANDS[name], f"```text\n{usage}\n```"]
    return parts + table(["Argument", "Meaning"], rows) + [parser.epilog] * bool(parser.epilog)


def key_rows(actions: Iterable[argparse.Action]) -> list[str]:
    def default(action: argparse.Action) -> str:
        if action.dest == "cache_dir":
            return "In the user's cache"
        return "Required" if action.default is argparse.SUPPRESS else literal(action.default)

    rows = [[f"`{a.dest}`", default(a), flowing(a.help)] for a in actions]
    return table(["Key", "Default", "Meaning"], rows)


def class_keys(kind: type, key: str) -> list[str]:
    parser = ArgumentParser()
    added = parser.add_class_arguments(kind, key)
    actions = [action for action in parser._actions if action.dest in added]
    required = inspect.signature(kind).parameters
    for action in actions:
        parameter = required.get(action.dest.removeprefix(f"{key}."))
        if parameter and parameter.default is parameter.empty:
            action.default = argparse.SUPPRESS
    summary = flowing((inspect.getdoc(kind) or "").partition("\n\n")[0])
    return [summary, *key_rows(actions)]


def keys() -> list[str]:
    parser = Parsed([]).parser
    plain = [
        action
        for action in parser._actions
        if hasattr(action, "_typehint") and "." not in action.dest and action.dest not in PARTS
        if action.help != argparse.SUPPRESS
    ]
    packages = [import_module(f"hwnas.{name}") for name in PACKAGES.split()]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    parts = ["# Keys", KEYS, *key_rows(plain)]
    for key, (base, default, description) in PARTS.items():
        parts += [f"## {key}", f"{description}." + f" The default is `{default}`." * bool(default)]
        for kind in public:
            is_part = inspect.isclass(kind) and issubclass(kind, base)
            if is_part and not inspect.isabstract(kind) and kind.__name__ != "Grid":
                parts += [f"### {kind.__name__}", *class_keys(kind, key)]
    for key, group in GROUPS.items():
        parts += [f"## {key}", *class_keys(group, key)]
    changed = [[f"`trainer.{key}`", literal(value)] for key, value in DEFAULTS.items()]
    trainer = "Any argument of Lightning's `Trainer`. These defaults differ from Lightning's."
    return [*parts, "## trainer", trainer, *table(["Key", "Default"], changed)]


def event(name: str, kind: type) -> list[str]:
    described = docstring_parser.parse(kind.__doc__, docstring_parser.Style.GOOGLE)
    meanings = {one.arg_name: flowing(one.description) for one in described.params}
    rows = []
    for one in fields(kind):
        default = one.default if one.default_factory is MISSING else one.default_factory()
        shown = "" if default is MISSING or one.name == "hwnas" else literal(default)
        rows.append([f"`{one.name}`", json_type(one.type), shown, meanings[one.name]])
    header = ["Field", "Type", "Default", "Meaning"]
    return [f"## {name}", flowing(described.short_description), *table(header, rows)]


def json_type(hint: object) -> str:
    origin, arguments = getattr(hint, "__origin__", hint), getattr(hint, "__args__", ())
    names = {"Mapping": "object", "Sequence": "list", "str": "text", "int": "integer"}
    names |= {"float": "number", "bool": "boolean", "NoneType": "null"}
    if known := names.get(getattr(origin, "__name__", "")):
        return known
    return " or ".join(
        literal(one) if isinstance(one, str) else json_type(one) for one in arguments
    )


def section(one: board_reference.Section) -> list[str]:
    rows = ([*row.values()] for row in one.rows)
    return [f"## {one.title}", one.introduction, *table([*one.rows[0]], rows)]


def pages() -> dict[Path, str]:
    opening = ["# Commands", "`hwnas COMMAND --help` prints the same."]
    journal = ["# The journal", JOURNAL]
    boards = ["# Boards, cores and operators"]
    contents = {
        "boards": boards + [part for one in board_reference.sections() for part in section(one)],
        "commands": opening + [part for name in COMMANDS for part in command(name)],
        "keys": keys(),
        "journal": journal + [part for pair in KINDS.items() for part in event(*pair)],
    }
    return {
        DOCS / f"{name}.md": "\n\n".join([NOTICE, *parts]) + "\n"
        for name, parts in contents.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")

"""What the commands share: a parser whose errors are one line, keys, and tables."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from rich.console import Console
from rich.table import Table

from hwnas.cli import COMMANDS
from hwnas.support.errors import HwnasError, require


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, epilog: str | None = None) -> None:
        super().__init__(
            f"hwnas {command}", description=COMMANDS[command], epilog=epilog, allow_abbrev=False
        )

    def parse_run_and_keys(
        self, arguments: Sequence[str], first: str = "the run's folder"
    ) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
        """Unknown options are keys of `hwnas fit`. Their values could pass for the run."""
        options, keys = self.parse_known_args(arguments)
        if keys and arguments[0].startswith("-"):
            self.error(f"Put {first} before the options")
        return options, key_values(keys)

    def error(self, message: str) -> NoReturn:
        raise HwnasError(f"{message}. See {self.prog} --help.")


def key_values(words: Sequence[str]) -> list[tuple[str, str]]:
    """From `--key=value` or `--key value`. A flag such as `--help` has an empty value."""
    pairs, rest = [], [{"-c": "--config", "-h": "--help"}.get(word, word) for word in words]
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        flag = "--config" if flag == "-c" else flag
        require(
            flag.startswith("--"), f"There is no key '{flag}'. Keys look like --filter.delta=0.2."
        )
        if not equals and rest and not rest[0].startswith("--"):
            value = rest.pop(0)
        elif not equals:
            require(flag.endswith(("help", "print_config")), f"{flag} needs a value.")
        pairs.append((flag.removeprefix("--"), value))
    return pairs


def config_and_overrides(words: Sequence[str]) -> tuple[str | None, list[tuple[str, str]]]:
    pairs = key_values(words)
    return (pairs[0][1], pairs[1:]) if pairs[0][0] == "config" else (None, pairs)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """None prints as a dash. Rows are never wrapped, so that they can be piped."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left")
    for row in rows:
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)

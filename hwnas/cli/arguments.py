"""What the commands other than `fit` share: a parser whose errors are one line, and tables."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from rich.console import Console
from rich.table import Table

from hwnas.cli import COMMANDS
from hwnas.support.errors import HwnasError


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, epilog: str | None = None) -> None:
        super().__init__(
            f"hwnas {command}", description=COMMANDS[command], epilog=epilog, allow_abbrev=False
        )

    def parse_run_and_keys(self, arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
        """Unknown options are keys of `hwnas fit`. Their values could pass for the run."""
        options, keys = self.parse_known_args(arguments)
        if keys and arguments[0].startswith("-"):
            self.error("Put the run's folder before the options")
        return options, keys

    def error(self, message: str) -> NoReturn:
        raise HwnasError(f"{message}. See {self.prog} --help.")


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """None prints as a dash. Rows are never wrapped, so that they can be piped."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left")
    for row in rows:
        table.add_row(*("-" if cell is None else str(cell) for cell in row))
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)

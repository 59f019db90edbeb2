"""`hwnas export`."""

from collections.abc import Sequence
from pathlib import Path

import hwnas
from hwnas.cli.arguments import Parser

_OTHER_KEYS = "Keys of hwnas fit pass through, such as --target.name to check another board."


def parser() -> Parser:
    own = Parser("export", _OTHER_KEYS)
    own.add_argument("run", type=Path, help="A run's folder.")
    own.add_argument("--out", type=Path, help="The folder to write. Default: RUN/export.")
    own.add_argument("--trial", type=int, help="A trained trial. Default: the winner.")
    own.add_argument("--name", help="Begins every C symbol, so that two models link together.")
    return own


def main(arguments: Sequence[str]) -> None:
    options, overrides = parser().parse_run_and_keys(arguments)
    print(hwnas.export(overrides=overrides, **vars(options)))

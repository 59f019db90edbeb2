"""`hwnas report`."""

from collections.abc import Sequence
from pathlib import Path

import hwnas
from hwnas.cli.arguments import Parser


def parser() -> Parser:
    own = Parser("report")
    own.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="A run, or a folder that holds runs."
    )
    own.add_argument(
        "--out",
        type=Path,
        help="The page. Default: report.html in the one folder named, or else in the current one.",
    )
    return own


def main(arguments: Sequence[str]) -> None:
    options = parser().parse_args(arguments)
    print(f"Wrote {hwnas.report(*options.runs, out=options.out)}")

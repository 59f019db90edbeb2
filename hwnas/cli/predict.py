"""`hwnas predict`."""

from collections.abc import Sequence
from pathlib import Path

import hwnas
from hwnas.api.predicting import as_table
from hwnas.cli.arguments import Parser, print_table

_OTHER_KEYS = "Keys such as --sure.error calibrate the threshold again, on the run's data."


def parser() -> Parser:
    own = Parser("predict", _OTHER_KEYS)
    own.add_argument("run", type=Path, help="A run's folder.")
    own.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="A file, folder or zip.")
    own.add_argument("--csv", type=Path, help="Write the answers to this file, not the screen.")
    own.add_argument("--trial", type=int, help="A trained trial. Default: the winner.")
    return own


def main(arguments: Sequence[str]) -> None:
    options, overrides = parser().parse_run_and_keys(arguments)
    found = hwnas.predict(overrides=overrides, **vars(options))
    titles, *rows = as_table(found)
    if not options.csv:
        print_table(titles, [[*map(_shown, row)] for row in rows])
        return
    sure = f" {sum(one.sure for one in found):,} of them are sure." if "sure" in titles else ""
    print(f"Wrote {len(found):,} answers to {options.csv}.{sure}")


def _shown(cell: object) -> object:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return f"{cell:.2f}" if isinstance(cell, float) else cell

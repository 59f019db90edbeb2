"""`hwnas predict`."""

from collections.abc import Sequence
from pathlib import Path

import hwnas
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
    if options.csv:
        sure = sum(one.sure for one in found)
        print(f"Wrote {len(found):,} answers to {options.csv}. {sure:,} of them are sure.")
        return
    rows = [
        [p.file, p.label, f"{p.confidence:.2f}", "yes" if p.sure else "no", p.seconds]
        for p in found
    ]
    count = 4 + any(one.seconds is not None for one in found)
    titles = "file", "label", "confidence", "sure", "seconds"
    print_table(titles[:count], [row[:count] for row in rows])

"""`hwnas inspect`."""

from collections.abc import Sequence

import hwnas
from hwnas.cli.arguments import Parser, key_values

_OTHER_KEYS = "The data keys of hwnas fit pass through, such as --data.group or --data.size."


def parser() -> Parser:
    own = Parser("inspect", _OTHER_KEYS)
    own.add_argument(
        "path",
        metavar="DATA",
        help="A folder, a zip, a CSV file of labels, an .npz, or a name such as Digits.",
    )
    own.add_argument("--all", action="store_true", help="List every case and skipped file.")
    return own


def main(arguments: Sequence[str]) -> None:
    options, keys = parser().parse_known_args(arguments)
    if keys and arguments[arguments[0] == "--all"].startswith("-"):
        parser().error("Put the data before the options")
    print(hwnas.inspect(options.path, key_values(keys)).text(options.all))

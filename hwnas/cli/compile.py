"""`hwnas compile`."""

from collections.abc import Sequence
from pathlib import Path

import hwnas
from hwnas.cli.arguments import Parser


def parser() -> Parser:
    own = Parser("compile")
    own.add_argument("model", type=Path, help="A fully int8 .tflite file.")
    own.add_argument(
        "--core", default="m4", help="Counts on an m0plus, m4, m7 or m33. The C serves them all."
    )
    own.add_argument("--name", default="model", help="Begins every symbol. Default: model.")
    own.add_argument("--out", type=Path, help="The folder to write. Default: one called NAME.")
    return own


def main(arguments: Sequence[str]) -> None:
    print(hwnas.compile(**vars(parser().parse_args(arguments))))

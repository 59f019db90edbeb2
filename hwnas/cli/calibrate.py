"""`hwnas calibrate`."""

from collections.abc import Sequence
from pathlib import Path

from hwnas.api.calibrating import TIMINGS, calibrate
from hwnas.cli.arguments import Parser


def parser() -> Parser:
    own = Parser("calibrate", f"Run it once to get the probes, and again with {TIMINGS} filled.")
    own.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("probes"),
        help="For the probes. Default: probes.",
    )
    own.add_argument("--board", "--target.name", help="The probes fit it. Default: stm32f401re.")
    own.add_argument(
        "--runtime",
        "--target.runtime",
        choices=("tflm", "c"),
        help="What you will time. Default: tflm.",
    )
    own.add_argument("--ram_kb", type=float, help="For another board: the arena that it allows.")
    own.add_argument("--flash_kb", type=float, help="And the size of model that it allows.")
    own.add_argument("--probes", type=int, help="How many. Default: 30.")
    own.add_argument(
        "--timings", type=Path, help=f"Your timings. Default: {TIMINGS} in the folder."
    )
    return own


def main(arguments: Sequence[str]) -> None:
    print(calibrate(**vars(parser().parse_args(arguments))))

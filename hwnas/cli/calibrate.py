"""`hwnas calibrate`."""

from collections.abc import Sequence
from pathlib import Path

from hwnas.api.calibrating import TIMINGS, calibrate
from hwnas.cli.arguments import Parser


def main(arguments: Sequence[str]) -> None:
    parser = Parser("calibrate", f"Run it once to get the probes, and again with {TIMINGS} filled.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("probes"))
    parser.add_argument("--board", "--target.name", help="The probes fit it. Default: stm32f401re.")
    parser.add_argument(
        "--runtime", "--target.runtime", choices=("tflm", "c"), help="Default: tflm."
    )
    parser.add_argument("--ram_kb", type=float, help="For another board: the arena that it allows.")
    parser.add_argument("--flash_kb", type=float, help="And the size of model that it allows.")
    parser.add_argument("--probes", type=int, help="How many. Default: 30.")
    parser.add_argument("--timings", type=Path, help=f"Default: {TIMINGS} in the folder.")
    print(calibrate(**vars(parser.parse_args(arguments))))

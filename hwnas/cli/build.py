"""`hwnas build`."""

import gc
from collections.abc import Sequence
from pathlib import Path

from hwnas.api.building import DEFAULT_TIME, build
from hwnas.cli.arguments import Parser
from hwnas.support.files import quoted

_OTHER_KEYS = (
    "Keys of hwnas fit pass through, such as --limits.latency_ms=200, --teacher=null or --config "
    "with a board of your own. The same command resumes, and with more --time it improves."
)


def parser() -> Parser:
    own = Parser("build", _OTHER_KEYS)
    own.add_argument("data", help="A folder, a zip, a CSV file of labels, an .npz, or Digits.")
    own.add_argument("--board", help="One that hwnas boards lists. Default: stm32f401re.")
    own.add_argument(
        "--time", default=DEFAULT_TIME, help=f"Such as 90s, 20m or 2h. Default: {DEFAULT_TIME}."
    )
    own.add_argument("--out", type=Path, help="The run's folder. Default: runs/DATA-BOARD.")
    own.add_argument(
        "--from",
        dest="from_run",
        metavar="RUN",
        type=Path,
        help="Start from this run's model, after new data or for another board.",
    )
    return own


def main(arguments: Sequence[str]) -> None:
    options, overrides = parser().parse_run_and_keys(arguments, "the data")
    gc.freeze()  # so that build leaves it so, and the process ends without a long collection
    run = quoted(build(overrides=overrides, **vars(options)).folder)
    print(f"\nNext:\n  Try it:      hwnas predict {run} FILE...")
    print("  Improve it:  the same command, with more --time")

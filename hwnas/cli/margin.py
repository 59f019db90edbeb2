"""`hwnas margin`."""

from collections.abc import Sequence
from pathlib import Path

from hwnas.cli.arguments import Parser, config_and_overrides
from hwnas.support.errors import require
from hwnas.support.files import quoted

_OTHER_KEYS = (
    "All other keys are those of hwnas fit, starting with --config. Trainings are cached, so the "
    "same command soon catches up after an interruption."
)


def parser() -> Parser:
    own = Parser("margin", _OTHER_KEYS)
    own.add_argument(
        "--tasks", type=int, default=60, help="How many searches to calibrate on. Default: 60."
    )
    own.add_argument(
        "--coverage",
        type=float,
        default=0.95,
        help="Q, the chance of keeping a solution. Default: 0.95.",
    )
    own.add_argument(
        "--tolerance",
        type=float,
        default=0.01,
        help="A solution's reward is within this of the best: a table's best that fits, or else "
        "the best that the task found. Default: 0.01.",
    )
    own.add_argument("--cost", help="The cost whose limit varies. Default: the first.")
    own.add_argument(
        "--quantiles",
        type=float,
        nargs=2,
        default=[0.3, 0.9],
        help="The limit is drawn between these quantiles of that cost. Default: 0.3 0.9.",
    )
    own.add_argument(
        "--out",
        type=Path,
        default=Path("margin.json"),
        help="The file to write. Default: margin.json.",
    )
    return own


def main(arguments: Sequence[str]) -> None:
    options, keys = parser().parse_known_args(arguments)
    require(keys, "Name a config, as in: hwnas margin --config frontier")
    from hwnas.api.margins import margin  # loads Lightning, which --help should not wait for

    found, scores = margin(*config_and_overrides(keys), **vars(options))
    print(
        f"\nMargin {found.value:.4g} at coverage {found.coverage}, from the {found.tasks} tasks "
        f"that reached a solution. Calibration took {scores:,} scores.\nIt holds for tasks drawn "
        "like these, on the path that the unpruned search takes.\n\n"
        f"Next:  hwnas fit {quoted(*keys, f'--proposer.margin={options.out}')}"
    )

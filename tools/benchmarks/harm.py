"""Builds made-up sounds and motions whose classes differ in one respect that augmentation changes.

    tools/bench harm [SET...] [--time 50s] [--takes 20] [--work WORK]

Each build has the default settings, and is scored on 50 further takes of each class.
"""

import shutil
from pathlib import Path

from hwnas.runs.folder import load_history
from hwnas.search.budget import seconds_in

from .build import built
from .common import parser_for, print_table
from .testbeds.signal_sets import SETS, write_set

USUAL = [name for name in SETS if name not in ("hiss", "two-of-six")]
TEST_TAKES = 50


def row(name: str, seconds: float, takes: int, work: Path) -> list:
    shutil.rmtree(data := work / "data" / name, ignore_errors=True)
    write_set(SETS[name], data / "train", takes, seed=0)
    write_set(SETS[name], data / "test", TEST_TAKES, seed=1)
    result = built(data, out := work / "builds" / name, seconds, 0)
    plan = load_history(out).rounds[-1].plan
    kept = ", ".join(f"{key} {on:g}" for key, on in plan.chosen.augmentation.items() if on)
    return [name, f"{result['accuracy_int8']:.1%}", result["took"], plan.hurried, kept]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sets", nargs="*", default=USUAL, help=", ".join(SETS))
    parser.add_argument("--time", default="50s")
    parser.add_argument("--takes", type=int, default=20, help="of each class, to learn from")
    parser.add_argument("--work", type=Path, default=Path("runs/harm"))
    options = parser.parse_args()
    seconds, work = seconds_in(options.time), options.work.absolute()
    rows = [row(name, seconds, options.takes, work) for name in options.sets]
    print_table(("Set", "Accuracy", "Seconds", "Trial cut short", "Augmentation"), rows)


if __name__ == "__main__":
    main()

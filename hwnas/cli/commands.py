"""A function for each command, which calls the library's function of that name and prints.

`options` are the arguments of the library's function. A docstring here ends the command's help.
"""

import sys
from collections.abc import Sequence
from json import dumps
from pathlib import Path
from typing import Any

import hwnas
from hwnas.cli.arguments import Parser, config_and_overrides
from hwnas.cli.front import print_front
from hwnas.cli.tables import print_answers, print_replays, print_sweep, print_table, print_winner
from hwnas.config.files import read_config
from hwnas.events import Event
from hwnas.runs.folder import CONFIG
from hwnas.search.budget import SPENT, seconds_in
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted

_BOARD_NOTES = """
Sizes are in KiB. The arena and the model get what the board's usual SDK leaves, after a camera's
frame or a ring buffer and some room for your own code. target.app_ram_kb and .app_flash_kb set
those reserves. The runtime is the one that build takes. With tflm in place of c, the interpreter
takes another 64 of flash (target.runtime_flash_kb).
Names may have any letter case. Those of Arduino and PlatformIO work too.
Times are predicted, with a range. hwnas calibrate fits them to your own board.

Use one:   hwnas build DATA --board=nano-33-ble-sense
Your own:  --target.name=mine --target.core=m4 --target.mhz=80 --target.ram_kb=128 \
--target.flash_kb=512"""


def parser(command: str) -> Parser:
    library = [getattr(hwnas, command)] if hasattr(hwnas, command) else []
    return Parser(command, *library, globals()[command])


def run_command(command: str, words: Sequence[str]) -> None:
    globals()[command](**parser(command).keywords(words))


def build(**options: Any) -> None:
    """It also takes any key of hwnas fit, such as --limits.latency_ms=200 or --teacher=null, and
    --config for a board of your own. The same command resumes a build, and improves its model if
    you give it more --time."""
    run = quoted(hwnas.build(**options).folder)
    print(f"\nNext:\n  Try it:      hwnas predict {run} FILE...")
    print(f"  Score it:    hwnas evaluate {run} NEW_DATA")
    print("  Improve it:  the same command, with more --time")


def inspect(all: bool = False, **options: Any) -> None:
    """It also takes the data keys of hwnas fit, such as --data.group or --data.size.

    Args:
        all: List every case and skipped file.
    """
    print(hwnas.inspect(**options).text(all))


def fit(keys: Sequence[str]) -> None:
    require(keys, "Name a config, as in: hwnas fit --config quickstart")
    summary = hwnas.fit(*config_and_overrides(keys))
    folder, has_networks = Path(summary), hwnas.Run(summary).trials[0].architecture
    print(f"\nThe search ended: {summary.stopped}.", *str(summary).splitlines(), sep="\n  ")
    if has_networks:
        print("These scores are from short trainings, which only rank candidates.")
    print(f"\nNext:\n  See the run:    hwnas report {quoted(folder)}")
    if has_networks:
        print(f"  Train the best: hwnas train {quoted(folder)}")
    if summary.stopped in SPENT.values():
        saved, again = read_config(folder / CONFIG), quoted(folder / CONFIG)
        more = (f"--{k}={2 * saved[k]}" for k in ("max_proposals", "max_evaluations") if saved[k])
        seconds = seconds_in(saved["max_time"])
        longer = [f"--max_time={seconds / 30:.4g}m"] if seconds else []
        print(f"  Search longer:  hwnas fit --config {again}", *more, *longer)


def sweep(**options: Any) -> None:
    """It also takes keys of hwnas fit for every search, such as --data=Arrays --data.path=mine.npz.
    The searches share one cache, and the same command resumes the sweep."""
    print_sweep(done := hwnas.sweep(**options))
    failed = [member for member in done.members if member.failure]
    for first in failed[:1]:
        count = f"{len(failed)} of {len(done.members)} members failed"
        raise HwnasError(f"{count}. The first was {first.folder.name}: {first.failure}")


def report(**options: Any) -> None:
    print(f"Wrote {hwnas.report(*options.pop('runs'), **options)}")


def replay(json: bool = False, **options: Any) -> None:
    """Every combination of the listed values is replayed.

    Args:
        json: Print JSON in place of a table.
    """
    if options["stopper"] and options["filter"]:
        parser("replay").error("argument --filter: not allowed with argument --stopper")
    print_replays(hwnas.replay(**options), "stopper" if options["stopper"] else "filter", json)


def train(front: bool = False, **options: Any) -> None:
    """It also takes the keys of hwnas fit that affect training, such as --model.lr,
    --trainer.accelerator, --executor.workers, or --data.path if the data has moved. The same
    command resumes an interrupted training.

    Args:
        front: Only list the Pareto front of score, latency, RAM and flash, to pick a --trial from.
    """
    run, overrides = options["run"], options["overrides"]
    if not front:
        print_winner(hwnas.train(**options), run, options["trial"])
    elif any(options[name] is not None for name in ("top", "trial", "epochs")):
        parser("train").error("--front trains nothing, so it takes no --top, --trial or --epochs")
    else:
        print_front(hwnas.front(run, overrides), run.expanduser(), overrides)


def export(**options: Any) -> None:
    """It also takes the data, target, limits and sure keys of hwnas fit, such as --target.name to
    check another board."""
    print(hwnas.export(**options))


def compile(**options: Any) -> None:
    print(hwnas.compile(**options))


def predict(**options: Any) -> None:
    """Keys such as --sure.error calibrate the threshold again, on the run's data."""
    print_answers(hwnas.predict(**options), options["csv"])


def evaluate(json: bool = False, **options: Any) -> None:
    """--data.group names the groups of this data. With --calibrate, keys such as --sure.error set
    the error rate to calibrate for. Without it, those keys calibrate on the run's own data, as in
    predict.

    Args:
        json: Print one JSON object, with score, interval and examples among its keys.
    """
    found = hwnas.evaluate(**options, listener=print_aside if json else None)
    print(dumps(found.as_data(), indent=2) if json else found)
    if found.promise and not json:
        picked = () if options["trial"] is None else ("--trial", options["trial"])
        print(f"\nNext, for the C:  hwnas export {quoted(options['run'], *picked)}")


def suggest(**options: Any) -> None:
    """It prints one file on each line, and any notes on standard error."""
    print(*hwnas.suggest(**options, listener=print_aside), sep="\n")


def print_aside(event: Event) -> None:
    if event.text:
        print(event.text, file=sys.stderr)


def boards() -> None:
    from hwnas.targets.board import Board  # which the other commands need not wait for
    from hwnas.targets.catalogue import BOARDS

    rows = []
    for name, row in BOARDS.items():
        board = Board(name, runtime="auto")
        room = (f"{board.limits[cost]:g}" for cost in ("ram_kb", "flash_kb"))
        rows.append([name, *row[:4], *room, board.runtime, row.kit.sdk if row.kit else ""])
    print_table(["name", "core", "MHz", "RAM", "flash", "arena", "model", "runtime", "SDK"], rows)
    print(_BOARD_NOTES)


def calibrate(**options: Any) -> None:
    """Run it once to get the probes and the program that times them, and again with that program's
    output saved as timings.csv."""
    print(hwnas.calibrate(**options))


def margin(keys: Sequence[str], **options: Any) -> None:
    """It also takes --config and the keys of hwnas fit. Trainings are cached, so the same command
    soon catches up after an interruption."""
    require(keys, "Name a config, as in: hwnas margin --config frontier")
    found, scores = hwnas.margin(*config_and_overrides(keys), **options)
    following = quoted(*keys, f"--proposer.margin={options['out']}")
    print(
        f"\nMargin {found.value:.4g} at coverage {found.coverage}, from the {found.tasks} tasks "
        f"that reached a solution. Calibration took {scores:,} scores.\nIt holds for tasks drawn "
        f"like these, on the path that the unpruned search takes.\n\nNext:  hwnas fit {following}"
    )

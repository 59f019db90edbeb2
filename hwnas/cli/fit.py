"""`hwnas fit`."""

import gc
from collections.abc import Sequence
from pathlib import Path

from hwnas.api.fitting import fit
from hwnas.api.run import Run
from hwnas.cli.arguments import config_and_overrides
from hwnas.config.files import read_config
from hwnas.runs.folder import CONFIG
from hwnas.search.budget import seconds_in
from hwnas.support.errors import require
from hwnas.support.files import quoted


def main(arguments: Sequence[str]) -> None:
    require(arguments, "Name a config, as in: hwnas fit --config quickstart")
    gc.freeze()  # so that fit leaves it so, and the process ends without a long collection
    summary = fit(*config_and_overrides(arguments))
    folder, has_networks = Path(summary), Run(summary).trials[0].architecture
    print(f"\nThe search ended: {summary.stopped}.", *str(summary).splitlines(), sep="\n  ")
    if has_networks:
        print("These scores are from short trainings, which only rank candidates.")
    print(f"\nNext:\n  See the run:    hwnas report {quoted(folder)}")
    if has_networks:
        print(f"  Train the best: hwnas train {quoted(folder)}")
    if str(summary.stopped).startswith("max_"):
        saved, again = read_config(folder / CONFIG), quoted(folder / CONFIG)
        more = (f"--{k}={2 * saved[k]}" for k in ("max_proposals", "max_evaluations") if saved[k])
        seconds = seconds_in(saved["max_time"])
        longer = [f"--max_time={seconds / 30:.4g}m"] if seconds else []
        print(f"  Search longer:  hwnas fit --config {again}", *more, *longer)

"""`fit`: wires the parts that a config names into one loop, and runs it."""

import os
import secrets
import time
from contextlib import closing
from pathlib import Path

from hwnas.api.calls import entry_point
from hwnas.config import Overrides
from hwnas.config.effects import refuse_outside
from hwnas.config.resolved import Config
from hwnas.events import StageBegan, StageEnded, emit, notify
from hwnas.pipeline.finished_run import examples_before
from hwnas.pipeline.searcher import Searcher, why_nothing_was_found
from hwnas.pipeline.setup import build_problem, trains_networks
from hwnas.runs.folder import CONFIG, Location, stored_header
from hwnas.runs.summary import Summary
from hwnas.runs.upgrades import legacy
from hwnas.search.budget import Stopwatch
from hwnas.search.racing import require_rungs
from hwnas.support.errors import require
from hwnas.support.files import quoted
from hwnas.tracking.progress import ProgressEvents

OF_ANY_SEARCH = (
    "space", "objective", "limits", "proposer", "filter", "gate", "stopper", "executor", "wandb",
    "seed_everything", "max_proposals", "max_evaluations", "max_time", "max_failures", "run_dir",
)  # fmt: skip


@entry_point
def fit(config: Location | None, overrides: Overrides = None) -> Summary:
    """Searches for an architecture, or resumes the search in `run_dir`.

    Args:
        config: A file, or a shipped config's name.
        overrides: Keys of the config, such as `filter.delta`, with values or objects.
    """
    stopwatch, resolved = Stopwatch(), Config(config, overrides)
    folder = _run_folder(resolved.values.run_dir)
    if legacy(header := stored_header(folder)).may_differ:
        resolved = Config(config, overrides, header, folder)
    searcher, executor = Searcher(resolved, folder), resolved.build("executor")
    if trains_networks(space := resolved.build("space")):
        searcher.settle_training_keys()
    else:
        refuse_outside(resolved, OF_ANY_SEARCH, searcher.stored, "this search trains no network")
    setup = build_problem(resolved, notify, header, searcher.rungs, examples_before(folder), space)
    require_rungs(searcher.stopper, setup.evaluator)
    again = f"To resume: hwnas fit --config {quoted(folder / CONFIG)}"
    with closing(executor):
        executor.start(setup.evaluator)
        workers = getattr(executor, "workers", None)
        with searcher.opened(setup, stopwatch, notify, lambda _: again, workers) as loop:
            emit(StageBegan("", "search"))
            loop.watch(ProgressEvents(searcher.budget, stopwatch))
            searcher.run(loop, executor)
    emit(StageEnded("", "search", summary := loop.summary()))
    require(summary.best, why_nothing_was_found(loop))
    return summary


def _run_folder(run_dir: str | None) -> Path:
    if "WANDB_SWEEP_ID" in os.environ and (member := os.environ.get("WANDB_RUN_ID")):
        parent = Path(run_dir or f"runs/{os.environ['WANDB_SWEEP_ID']}").expanduser()
        return parent if parent.name == member else parent / member
    new = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path(run_dir or new).expanduser()

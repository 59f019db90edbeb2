"""The stage that searches, for `fit` and `build`."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hwnas.config.settings import Settings
from hwnas.events import StageBegan, StageEnded, emit, notify
from hwnas.executors import Executor
from hwnas.pipeline.setup import CHECKPOINTS, Setup, search_setup
from hwnas.runs.folder import CONFIG, Storage
from hwnas.runs.summary import Summary
from hwnas.search.budget import Stopwatch
from hwnas.search.driver import Ending, drive
from hwnas.search.loop import Loop
from hwnas.search.racing import require_rungs
from hwnas.support.errors import require
from hwnas.support.files import quoted, write_atomically
from hwnas.tracking.progress import ProgressEvents
from hwnas.tracking.weights_and_biases import WandbTracker
from hwnas.trials.evaluator import Evaluator


def search(settings: Settings, folder: Path, stopwatch: Stopwatch) -> Summary:
    """Runs or resumes the search in `folder`, and refuses one that found nothing."""
    setup = search_setup(settings, folder)
    require_rungs(settings.stopper, setup.evaluator)
    again = f"To resume: hwnas fit --config {quoted(folder / CONFIG)}"
    with closing(executor := settings.search_executor()):
        executor.start(setup.evaluator)
        workers = getattr(executor, "workers", None)
        with open_run(settings, setup, folder, stopwatch, lambda _: again, workers) as (loop, _):
            run_search(loop, executor, stopwatch)
    _drop_checkpoints(loop)  # a worker that trained ahead may have left one more
    summary = loop.summary()
    require(summary.best, why_nothing_was_found(loop))
    return summary


@contextmanager
def open_run(
    settings: Settings,
    setup: Setup[Evaluator],
    folder: Path,
    stopwatch: Stopwatch,
    advice: Callable[[BaseException], str | None],
    workers: int | None = None,
    option: str = "run_dir",
) -> Iterator[tuple[Loop, WandbTracker]]:
    """Begins or resumes a run, and holds its lock. `advice` tells how to go on after an error, and
    `option` is what the user's command calls the folder."""
    record = settings.record(folder, workers)
    if revision := getattr(setup.training.get("teacher"), "revision", None):
        record.of_the_search["teacher_revision"] = revision
    loop = Loop(
        setup.problem,
        settings.proposer,
        settings.filter,
        settings.gate,
        seed=settings.seed,
        budget=settings.budget,
        storage=Storage(
            folder, record.of_the_search, setup.training, setup.data, setup.chosen, option
        ),
        stopper=settings.stopper,
        course=setup.evaluator.course,
        stopwatch=stopwatch,
    )
    try:
        with closing(loop):
            write_atomically(folder / CONFIG, record.as_yaml)
            notify(f"Run folder: {folder}")
            loop.open(wandb := WandbTracker(settings.wandb, folder, record.every_key))
            yield loop, wandb
    except BaseException as error:
        if note := advice(error):
            error.add_note(note)
        raise


def run_search(
    loop: Loop, executor: Executor, stopwatch: Stopwatch, ending: Ending | None = None
) -> None:
    emit(StageBegan("", "search"))
    loop.watch(ProgressEvents(loop.budget, stopwatch))
    if advice := loop.proposer.advice(loop.gate.filter):
        notify(advice)
    evaluate(loop, executor, ending)
    emit(StageEnded("", "search", loop.summary()))


def evaluate(loop: Loop, executor: Executor, ending: Ending | None = None) -> None:
    drive(loop, executor, ending=ending)
    _drop_checkpoints(loop)


def _drop_checkpoints(loop: Loop) -> None:
    if loop.folder and not loop.outstanding:
        shutil.rmtree(loop.folder.path / CHECKPOINTS, ignore_errors=True)


def why_nothing_was_found(loop: Loop) -> str:
    failures = [trial.failure for trial in loop.trials if trial.status == "failed"]
    if failures:
        return f"No architecture was evaluated. The last failure: {failures[-1]}"
    return (
        f"No complete architecture within the limits was evaluated before {loop.stopped}. Raise "
        "the budget, or use --proposer=Guided, which proposes only what fits."
    )

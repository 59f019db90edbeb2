"""Runs the full trainings of a run's finalists."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwnas.executors import Executor
from hwnas.pipeline.finished_run import architecture_of
from hwnas.runs.winner import FOLDER, Finalist
from hwnas.support.errors import HwnasError
from hwnas.support.wording import counted
from hwnas.training.full import FullEvaluator
from hwnas.trials.evaluator import InSharedFolder
from hwnas.trials.trial import Candidate, Trial

RESUMES = "The same command resumes from the last checkpoint."


class AllFailedError(HwnasError):
    pass


def train_all(
    trials: Sequence[Trial], evaluator: FullEvaluator, executor: Executor
) -> list[Finalist]:
    waiting = [trial for trial in trials if not evaluator.scores(architecture_of(trial))]
    if reused := [trial for trial in trials if trial not in waiting]:
        print(f"Already trained in this way: {_listed(reused)}.")
    if waiting:
        epochs = counted(evaluator.plan.epochs or 0, "epoch")
        length = f"{epochs} on {len(evaluator.dataset.train):,} examples"
        print(f"Training {_listed(waiting)} for {length}.", flush=True)
        with training_on(executor, evaluator):
            for trial in waiting:
                candidate = Candidate({"trial": trial.number}, trial.costs, trial.architecture)
                executor.submit(trial.number, candidate)
            for _ in waiting:
                number, outcome = executor.collect()
                ending = f"failed: {outcome.failure}" if outcome.failure else "done"
                print(f"  trial {number}: {ending} ({outcome.seconds:.0f} s)", flush=True)
    return finalists_among(trials, evaluator)


def finalists_among(trials: Sequence[Trial], evaluator: FullEvaluator) -> list[Finalist]:
    finalists = [
        Finalist(
            trial.number,
            evaluator.folder(architecture).name,
            trial.accuracy or 0.0,
            **scores,
            data=evaluator.data_digest,
            epochs=evaluator.plan.epochs,
            teacher=evaluator.teacher,
        )
        for trial in trials
        if (scores := evaluator.scores(architecture := architecture_of(trial)))
    ]
    if not finalists:
        raise AllFailedError("Every finalist's training failed.")
    return finalists


@contextmanager
def training_on(executor: Executor, evaluator: FullEvaluator) -> Iterator[None]:
    evaluator.root.mkdir(exist_ok=True)
    for stale in evaluator.root.glob(".shared-*"):  # of a training that was killed
        stale.unlink()
    (token := evaluator.root / f".shared-{secrets.token_hex(4)}").touch()
    try:
        with closing(executor):
            executor.start(InSharedFolder(evaluator, token))
            yield
    except BaseException as error:
        error.add_note(RESUMES)
        raise
    finally:
        token.unlink()


def _listed(trials: Sequence[Trial]) -> str:
    return f"trials {', '.join(str(trial.number) for trial in trials)}"


@contextmanager
def locked(run: Path) -> Iterator[None]:
    try:
        with FileLock(run / FOLDER / ".lock", timeout=0):
            yield
    except Timeout:
        raise HwnasError(f"Another train is at work in {run}.") from None

"""The stage that fully trains a run's finalists, for `train` and `build`."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from hwnas.architecture import Architecture
from hwnas.config.settings import Settings
from hwnas.data.base import DataReader
from hwnas.events import StageBegan, StageEnded, emit, notify
from hwnas.executors import Executor
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.pipeline.preparing import Preparation
from hwnas.pipeline.sources import run_sources
from hwnas.pipeline.winner import pick_winner, with_reward
from hwnas.runs.journal import Round
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted
from hwnas.training.data import steps_an_epoch
from hwnas.training.full import FullEvaluator, FullTraining, Paused, TrainingJob
from hwnas.trials.evaluator import InSharedFolder
from hwnas.trials.trial import Outcome, Trial, cost_text, rank, results

RESUMES = "The same command resumes from the last checkpoint."


class AllFailedError(HwnasError):
    """No finalist's training gave a model."""


class Schedule:
    """Trains for the evaluator's epochs, in one segment. `build`'s subclass follows the clock."""

    newest_wins_ties = False
    earlier_stays = (
        "This training does no better on validation than an earlier one, which stays the winner. "
        "The test scores are that earlier model's."
    )

    def __init__(self, evaluator: FullEvaluator) -> None:
        self.evaluator = evaluator

    def announce(self, trials: Sequence[Trial], untrained: Sequence[Trial]) -> None:
        coming = [trial.architecture for trial in untrained]
        if reused := [trial for trial in trials if trial.architecture not in coming]:
            notify(f"Already trained in this way: {_listed(reused)}.")
        if untrained:
            epochs = counted(self.evaluator.plan.epochs or 0, "epoch")
            length = f"{epochs} on {len(self.evaluator.dataset.train):,} examples"
            notify(f"Training {_listed(untrained)} for {length}.")

    def job(self, trial: Trial) -> TrainingJob:
        """What a trial trains in the present segment."""
        return TrainingJob({}, trial.costs, trial.architecture, trial=trial.number)

    def report(self, number: int, outcome: Outcome) -> None:
        ending = f"failed: {outcome.failure}" if outcome.failure else "done"
        notify(f"  trial {number}: {ending} ({outcome.seconds:.0f} s)")

    def end_segment(self, paused: Sequence[Trial]) -> None:
        """Settles the next segment, if any trial has paused."""

    def lengths(self) -> tuple[int | None, float]:
        """The epochs that were trained, and those that the first weights count as."""
        return self.evaluator.plan.epochs, 0.0


def train(run: FinishedRun, numbers: Sequence[int]) -> Winner:
    """Trains the trials with these numbers, or else the best ones, and picks the winner."""
    architecture_of(run.history.trials[0])
    settings = run.settings
    executor = settings.new_executor()
    if numbers:
        settings.changes.refuse("train.top", "--trial names the trials")
    trials = _picked(run, numbers) if numbers else _best(run)
    if not any(architecture_of(trial).pretrained for trial in run.history.trials):
        settings.changes.refuse("pretrained", "this run's networks all start from scratch")
    data = run.read_data(architecture_of(trials[0]))
    for note in data.dataset.notes:
        notify(note)
    schedule = Schedule(full_evaluator(run, data))
    if not settings.changes.executor:
        executor = executor.for_full_training(len(trials), data.dataset.train.source.nbytes)
    return run_training(run, data, trials, schedule, executor)


def full_evaluator(run: FinishedRun, data: DataReader) -> FullEvaluator:
    """The evaluator of `train`. On a build's run it trains as the last round did, and for as long
    as all rounds together, so that its models compare with the build's."""
    settings, chosen = run.settings, run.history.header.chosen
    plan, pinned = settings.train, settings.changes.pinned
    rounds = [one for one in run.history.rounds if one.segments]
    if rounds:
        own, last = FinishedRun(run.folder).settings, rounds[-1].plan
        chosen = last.chosen
        if settings.teacher == own.teacher and "teacher" not in settings.changes.keys:
            settings = replace(settings, teacher=last.teacher)
        if not pinned.batch_size:
            plan = replace(plan, batch_size=last.batch_size)
            pinned = replace(pinned, batch_size=True)
    sources = run_sources(settings, run.folder, run.history.trials, data.dataset)
    ready = Preparation(settings, data, chosen, sources).for_training()
    if rounds and not _has_length(settings, own.train):
        plan = replace(plan, epochs=_epochs_of(rounds, len(ready.dataset.train)))
        pinned = replace(pinned, epochs_are_planned=not own.train.epochs)
        notify("The length is that of the build's own training. --epochs sets another.")
    root = run.folder / FOLDER
    return FullEvaluator(ready.dataset, plan, ready.recipe, root, pinned, ready.credit)


def _has_length(settings: Settings, own: FullTraining) -> bool:
    """Whether a key sets the length of the training. `own` has the run's keys of `train`."""
    plan, changes = settings.train, settings.changes
    return bool(plan.epochs or "epochs" in changes.pinned.values) or any(
        getattr(plan, name) != getattr(own, name) or f"train.{name}" in changes.keys
        for name in ("images", "min_steps")
    )


def _epochs_of(rounds: Sequence[Round], examples: int) -> int:
    """The passes over the data that a build's rounds made."""
    steps = ((one.segments[-1], steps_an_epoch(examples, one.plan.batch_size)) for one in rounds)
    return max(1, round(sum(last.epochs * last.epoch_steps / each for last, each in steps)))


def run_training(
    run: FinishedRun,
    data: DataReader,
    trials: Sequence[Trial],
    schedule: Schedule,
    executor: Executor,
) -> Winner:
    """Trains these trials, and picks the winner among all of the run's models."""
    emit(StageBegan("", "train"))
    with _locked(run.folder):
        new = train_all(trials, schedule, executor)
        winner = pick_winner(new, run, schedule.evaluator, data, schedule.newest_wins_ties)
    is_new = winner.folder in {one.folder for one in new}
    emit(StageEnded("" if is_new else schedule.earlier_stays, "train", winner))
    return winner


def train_all(trials: Sequence[Trial], schedule: Schedule, executor: Executor) -> list[Finalist]:
    evaluator = schedule.evaluator
    networks = {architecture_of(trial): trial for trial in trials}
    going = [trial for network, trial in networks.items() if not evaluator.scores(network)]
    schedule.announce(trials, going)
    with _training_on(executor, evaluator) if going else nullcontext():
        while going := _run_segment(going, schedule, executor):
            pass
    epochs, inherited_epochs = schedule.lengths()
    finalists = [
        Finalist(
            trial.number,
            evaluator.folder(architecture).name,
            trial.accuracy,
            **scores,
            data=evaluator.data_digest,
            epochs=epochs,
            teacher=evaluator.teacher,
            pretrained=evaluator.credit(architecture),
            inherited_epochs=inherited_epochs,
        )
        for trial in trials
        if (scores := evaluator.scores(architecture := architecture_of(trial)))
    ]
    if not finalists:
        raise AllFailedError("Every finalist's training failed.")
    return finalists


def _run_segment(trials: Sequence[Trial], schedule: Schedule, executor: Executor) -> list[Trial]:
    """Trains each trial up to its next pause, and returns those that have not ended."""
    for trial in trials:
        executor.submit(trial.number, schedule.job(trial))
    outcomes = {}
    for _ in trials:
        number, outcome = executor.collect()
        schedule.report(number, outcome)
        outcomes[number] = outcome
    schedule.end_segment(paused := [t for t in trials if isinstance(outcomes[t.number], Paused)])
    return paused


@contextmanager
def _training_on(executor: Executor, evaluator: FullEvaluator) -> Iterator[None]:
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
def _locked(run: Path) -> Iterator[None]:
    try:
        with FileLock(run / FOLDER / ".lock", timeout=0):
            yield
    except Timeout:
        raise HwnasError(f"Another train is at work in {run}.") from None


def _picked(run: FinishedRun, numbers: Sequence[int]) -> list[Trial]:
    trials = run.history.trials
    for number in numbers:
        require(number in range(len(trials)), f"This run has trials 0 to {len(trials) - 1}.")
        trial = trials[number]
        require(trial.complete, f"Trial {number} is a partial network.")
        costs = run.priced(trial).costs
        broken = run.limits.broken_by(costs)
        needs = cost_text({name: costs[name] for name in broken})
        require(not broken, f"Trial {number} breaks a limit of {cost_text(broken)}, with {needs}.")
        require(
            trial.status != "infeasible" or run.is_retargeted,
            f"Trial {number} broke a limit of the search.",
        )
    return [trials[number] for number in dict.fromkeys(numbers)]


def _best(run: FinishedRun) -> list[Trial]:
    """The best few that fit, and that differ in more than their bits."""
    top, objective = run.settings.train.top, run.settings.objective
    distinct: dict[Architecture, Trial] = {}
    rewarded = (with_reward(t, t.accuracy or 0.0, objective) for t in results(run.history.trials))
    for trial in sorted(rewarded, key=rank):
        if len(distinct) < top and run.limits.admit(run.priced(trial).costs):
            distinct.setdefault(architecture_of(trial).topology, trial)
    require(distinct, "This run has evaluated no complete architecture within the limits.")
    return list(distinct.values())

"""`train`: fully trains a run's best candidates, and picks a winner among all its models."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from torch import nn

from hwnas.api.deliverable import input_contract, stored_model, threshold_of
from hwnas.api.finished_run import FinishedRun, architecture_of
from hwnas.architecture import Architecture
from hwnas.config import Overrides, as_pairs
from hwnas.data.base import ImageData
from hwnas.data.dataset import Dataset
from hwnas.data.foreign import Decoded
from hwnas.data.remembered import EXAMPLES
from hwnas.data.scoring import clean_score, metric_name, score
from hwnas.executors import Executor
from hwnas.objectives import Objective
from hwnas.runs.assessment import Assessment
from hwnas.runs.folder import Location
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.process import library_call
from hwnas.support.wording import counted
from hwnas.training.assessing import measurements
from hwnas.training.full import FullEvaluator
from hwnas.training.trained import LoadedModel, predictions
from hwnas.trials.evaluator import InSharedFolder
from hwnas.trials.limits import require_costs
from hwnas.trials.trial import Candidate, Trial, combined_front, rank, results

USED = (
    "train", "model", "loss", "trainer", "augmentation", "data", "executor", "objective", "target",
    "limits", "sure", "teacher", "cache_dir", "cache_max_mb",
)  # fmt: skip
RESUMES = "The same command resumes from the last checkpoint."


@library_call()
def train(
    run: Location,
    overrides: Overrides = None,
    *,
    top: int | None = None,
    trial: int | Sequence[int] | None = None,
    epochs: int | None = None,
) -> Winner:
    """Fully trains a run's best candidates. The same call resumes an interrupted training.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        overrides: Keys of the run's config, such as `model.lr` or `limits.ram_kb`.
        top: How many of the best to train: `train.top`.
        trial: Train these trials instead.
        epochs: `train.epochs`.
    """
    given = [(f"train.{k}", v) for k, v in (("top", top), ("epochs", epochs)) if v is not None]
    finished = FinishedRun(run, as_pairs(overrides) + given, USED)
    architecture_of(finished.history.trials[0])
    objective, executor = finished.config.build("objective"), finished.config.build("executor")
    finished.config.build("sure")  # refuses a bad one before the training
    picked = [] if trial is None else np.ravel(trial).tolist()
    trials = _picked(finished, picked) if picked else _best(finished, objective)
    data = finished.read_data(architecture_of(trials[0]))
    for note in data.dataset.notes:
        print(note)
    evaluator = finished.evaluator(data)
    for note in evaluator.notes:
        print(note)
    if not any(key.startswith("executor") for key in finished.config.named):
        executor = executor.for_full_training(len(trials), data.dataset.train.source.nbytes)
    with locked(finished.folder):
        return crown(train_all(trials, evaluator, executor), finished, evaluator, data)


def crown(
    new: Sequence[Finalist],
    run: FinishedRun,
    evaluator: FullEvaluator,
    data: ImageData | Decoded,
    newest_wins_ties: bool = False,
) -> Winner:
    """Records the best of these and of the run's earlier models."""
    earlier = Winner.read(run.folder).finalists if Winner.exists(run.folder) else ()
    kept = [one for one in earlier if one.folder not in {one.folder for one in new}]
    ranked = _ranked([*new, *kept], run, evaluator, newest_wins_ties)
    winner, assessment = _crowned(ranked, run, evaluator.dataset, data)
    examples = data.splits.remembered(run.history.header.chosen.hold_out)
    examples.write(run.folder / FOLDER / winner.folder / EXAMPLES)
    assessment.write(run.folder)
    winner.write(run.folder)
    return winner


@library_call()
def front(run: Location, overrides: Overrides = None) -> list[Trial]:
    """The Pareto front of the trials that fit, with their costs on the given target."""
    finished = FinishedRun(run, overrides, ("target", "limits"))
    trials = map(finished.priced, results(finished.history.trials))
    fitting = [trial for trial in trials if finished.limits.admit(trial.costs)]
    require(fitting, "This run has evaluated no complete architecture within the limits.")
    return combined_front(fitting)


def load_model(run_dir: Location, quantized: bool = False) -> nn.Module:
    """The winner of `train`, from NCHW images in the data's own units (0 to 255 for pictures) to
    logits. It has `classes` and `input_shape`. The quantized one computes as the board does."""
    run = Path(run_dir).expanduser()
    return LoadedModel(stored_model(run, Winner.read(run).folder), quantized).eval()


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
    require(finalists, "Every finalist's training failed.")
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


def _picked(run: FinishedRun, numbers: Sequence[int]) -> list[Trial]:
    trials = run.history.trials
    for number in numbers:
        require(number in range(len(trials)), f"This run has trials 0 to {len(trials) - 1}.")
        trial = trials[number]
        require(trial.complete, f"Trial {number} is a partial network.")
        require(trial.status == "evaluated", f"Trial {number} was not evaluated: {trial.status}.")
        require(run.limits.admit(run.priced(trial).costs), f"Trial {number} breaks a limit.")
    return list({trials[number].architecture: trials[number] for number in numbers}.values())


def _best(run: FinishedRun, objective: Objective) -> list[Trial]:
    """The best few that fit, and that differ in more than their bits."""
    top, distinct = run.config.build("train").top, dict[Architecture, Trial]()
    rewarded = (_rewarded(t, t.accuracy or 0.0, objective) for t in results(run.history.trials))
    for trial in sorted(rewarded, key=rank):
        if len(distinct) < top and run.limits.admit(run.priced(trial).costs):
            distinct.setdefault(architecture_of(trial).topology, trial)
    require(distinct, "This run has evaluated no complete architecture within the limits.")
    return list(distinct.values())


def _rewarded(trial: Trial, accuracy: float, objective: Objective) -> Trial:
    require_costs("objective", objective.cost_names, trial.costs)
    return replace(trial, reward=objective.reward(accuracy, trial.costs))


def _ranked(
    finalists: Sequence[Finalist], run: FinishedRun, evaluator: FullEvaluator, in_order: bool
) -> list[Finalist]:
    """Best first, by the integer model's reward on validation data. The set-aside come last.
    Equals stay `in_order`, or else go by least work."""
    trials, objective = run.history.trials, run.config.build("objective")

    def judged(one: Finalist) -> Finalist:
        with suppress(HwnasError, IndexError):  # a journal can be cut, and a folder removed
            model, trial = stored_model(run.folder, one.folder), run.priced(trials[one.trial])
            now = evaluator.data_digest, evaluator.dataset.class_names, trial.architecture
            same = (one.data, model.classes, model.network.architecture) == now
            fault = None if run.limits.admit(trial.costs) else "over a limit"
            return replace(one, costs=trial.costs, set_aside=fault if same else "other data")
        return replace(one, set_aside="missing")

    def place(one: Finalist) -> tuple[float, ...]:
        if one.set_aside:
            return np.inf, -one.validation_int8
        return rank(_rewarded(trials[one.trial], one.validation_int8, objective))[
            : 1 if in_order else 2
        ]

    return sorted(map(judged, finalists), key=place)


def _crowned(
    ranked: Sequence[Finalist], run: FinishedRun, dataset: Dataset, data: ImageData | Decoded
) -> tuple[Winner, Assessment]:
    """Only now, with every choice made, is the test split scored."""
    best, balanced, test = ranked[0], dataset.balanced_metric, data.test_split
    model = stored_model(run.folder, best.folder)
    threshold = threshold_of(model, dataset, ranked, run)
    fitted = test.resized(model.input_shape)
    in_float = score(predictions(model.float_logits, fitted), test, balanced)
    predicted = (logits := model.raw_logits(fitted)).argmax(1)
    whole = score(predicted, test, balanced)
    winner = Winner(
        best.trial, best.folder, best.data, in_float.accuracy, whole.accuracy, ranked,
        run.history.trials[best.trial].description, dataset.digest(test), len(test),
        whole.interval, len(dataset.validation), whole.groups, test.leaked_count,
        clean_score(predicted, test, balanced),
    )  # fmt: skip
    return winner, Assessment(
        best.folder, metric_name(balanced), model.classes,
        input_contract(model, dataset, data.resize), run.target.board_name,
        {name: limit for name, limit in run.limits.items() if np.isfinite(limit)}, threshold,
        **measurements(model, threshold, dataset, test, logits, data.splits.names),
    )  # fmt: skip


@contextmanager
def locked(run: Path) -> Iterator[None]:
    try:
        with FileLock(run / FOLDER / ".lock", timeout=0):
            yield
    except Timeout:
        raise HwnasError(f"Another train is at work in {run}.") from None

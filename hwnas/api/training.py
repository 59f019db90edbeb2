"""`train`: fully trains a run's best candidates, and picks a winner among all its models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import nn

from hwnas.api.calls import entry_point
from hwnas.architecture import Architecture
from hwnas.config import Overrides, as_pairs
from hwnas.config.effects import refuse, refuse_idle_training_keys
from hwnas.objectives import Objective
from hwnas.pipeline.deliverable import stored_model
from hwnas.pipeline.finalists import locked, train_all
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.pipeline.winner import pick_winner, with_reward
from hwnas.runs.folder import Location
from hwnas.runs.winner import Winner
from hwnas.support.errors import require
from hwnas.training.trained import LoadedModel
from hwnas.trials.trial import Trial, combined_front, rank, results

USED = (
    "train", "model", "loss", "trainer", "augmentation", "data", "executor", "objective", "target",
    "limits", "sure", "teacher", "cache_dir", "cache_max_mb",
)  # fmt: skip


@entry_point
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
    options = [(f"train.{k}", v) for k, v in (("top", top), ("epochs", epochs)) if v is not None]
    finished = FinishedRun(run, as_pairs(overrides) + options, USED)
    architecture_of(finished.history.trials[0])
    refuse_idle_training_keys(finished.config, finished.stored, searches=False)
    objective, executor = finished.config.build("objective"), finished.config.build("executor")
    finished.config.build("sure")  # refuses a bad one before the training
    picked = [] if trial is None else np.ravel(trial).tolist()
    refuse({"train.top"} & finished.config.typed if picked else (), "--trial names the trials")
    trials = _picked(finished, picked) if picked else _best(finished, objective)
    data = finished.read_data(architecture_of(trials[0]))
    for note in data.dataset.notes:
        print(note)
    evaluator = finished.evaluator(data)
    given = finished.config.typed | finished.config.changes(finished.stored)
    if not any(key.startswith("executor") for key in given):
        executor = executor.for_full_training(len(trials), data.dataset.train.source.nbytes)
    with locked(finished.folder):
        new = train_all(trials, evaluator, executor)
        winner = pick_winner(new, finished, evaluator, data)
    if winner.folder not in {one.folder for one in new}:
        print(
            "This training does no better on validation than an earlier one, which stays the "
            "winner. The test scores are that earlier model's."
        )
    return winner


@entry_point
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
    rewarded = (with_reward(t, t.accuracy or 0.0, objective) for t in results(run.history.trials))
    for trial in sorted(rewarded, key=rank):
        if len(distinct) < top and run.limits.admit(run.priced(trial).costs):
            distinct.setdefault(architecture_of(trial).topology, trial)
    require(distinct, "This run has evaluated no complete architecture within the limits.")
    return list(distinct.values())

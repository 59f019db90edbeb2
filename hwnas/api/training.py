"""`train`: fully trains a run's best candidates, and picks a winner among all its models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hwnas.api.calls import entry_point
from hwnas.config import Overrides, as_pairs
from hwnas.events import Listener
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.runs.winner import FOLDER, Winner
from hwnas.support.errors import require
from hwnas.support.process import loading_torch
from hwnas.trials.trial import Trial, combined_front, results

if TYPE_CHECKING:
    from torch import nn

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
    listener: Listener | None = None,
) -> Winner:
    """Fully trains a run's best candidates. The same call resumes an interrupted training.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        overrides: Keys of the run's config, such as `model.lr` or `limits.ram_kb`.
        top: How many of the best to train: `train.top`.
        trial: Train these trials instead.
        epochs: `train.epochs`.
        listener: Takes the call's events, in place of the terminal.
    """
    options = [(f"train.{k}", v) for k, v in (("top", top), ("epochs", epochs)) if v is not None]
    finished = FinishedRun(run, as_pairs(overrides) + options, USED)
    with loading_torch():
        from hwnas.pipeline import train as stage
    return stage.train(finished, [] if trial is None else np.ravel(trial).tolist())


@entry_point
def front(run: Location, overrides: Overrides = None) -> list[Trial]:
    """The Pareto front of the trials that fit, with their costs on the given target."""
    finished = FinishedRun(run, overrides, ("target", "limits"))
    trials = map(finished.priced, results(finished.history.trials))
    fitting = [trial for trial in trials if finished.limits.admit(trial.costs)]
    require(fitting, "This run has evaluated no complete architecture within the limits.")
    return combined_front(fitting)


@entry_point
def load_model(
    run_dir: Location, quantized: bool = False, *, listener: Listener | None = None
) -> "nn.Module":
    """The winner of `train`, from NCHW images in the data's own units (0 to 255 for pictures) to
    logits. It has `classes` and `input_shape`. The quantized one computes as the board does."""
    run = Path(run_dir).expanduser()
    folder = run / FOLDER / Path(str(Winner.read(run).folder)).name
    with loading_torch():
        from hwnas.training.trained import MODEL, LoadedModel, TrainedModel
    return LoadedModel(TrainedModel.load(folder / MODEL), quantized).eval()

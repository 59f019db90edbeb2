"""The functions that hand a command's arguments to the pipeline.

Each checks what it can before it imports its stage, since torch takes seconds to load. The command
line takes its flags from their signatures, and its help from their docstrings.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hwnas.api.calls import entry_point
from hwnas.api.run import Run
from hwnas.config import Overrides, as_pairs
from hwnas.config.early import check_build_keys, check_data_keys, check_keys
from hwnas.events import Listener
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.runs.front import Point, front_of
from hwnas.runs.summary import Summary
from hwnas.runs.winner import Winner
from hwnas.search.budget import Stopwatch, seconds_in
from hwnas.support.errors import require
from hwnas.support.process import loading_torch, older_objects_frozen
from hwnas.trials.trial import results

if TYPE_CHECKING:
    from lightning import LightningDataModule
    from torch import nn

    from hwnas.data.inspection import Inspection
    from hwnas.frontier import Margin
    from hwnas.pipeline.export import Export

LEAST_SECONDS = 10
_NOT_GIVEN = type("NotGiven", (str,), {})("auto")  # a typed auto also overrules a space
USED_BY_TRAIN = (
    "train", "model", "loss", "trainer", "augmentation", "data", "executor", "objective", "target",
    "limits", "sure", "teacher", "pretrained", "cache_dir", "cache_max_mb",
)  # fmt: skip


@entry_point
def build(
    data: "str | PathLike[str] | LightningDataModule",
    board: str | None = None,
    time: str | float = "10m",
    out: Location | None = None,
    overrides: Overrides = None,
    *,
    from_run: Location | None = None,
    pretrained: Location | Sequence[Location] | None = _NOT_GIVEN,
    listener: Listener | None = None,
) -> Run:
    """Inspects, searches where that pays, trains, exports and reports. The same call resumes it,
    and one with more time goes on from its best model.

    `data` may also be a DataModule, and `time` a number of seconds. A build from another run takes
    that run's board unless it is given one, and keeps that run's test examples out of training.

    Args:
        data: A folder, a zip, a CSV file of labels, an .npz, or Digits.
        board: One that `hwnas boards` lists. Default: stm32f401re.
        time: Such as 90s, 20m or 2h. Default: 10m.
        out: The run's folder. Default: runs/DATA-BOARD.
        overrides: Keys of `fit`, such as `limits.latency_ms`, with values or objects.
        from_run: Start from this run's model, after new data or for another board.
        pretrained: The pretrained networks to search: timm's name for one, a folder, a list of
            those, or null for none. Default: auto, the usual ones where the data is pictures.
        listener: Takes the call's events, in place of the terminal.
    """
    stopwatch = Stopwatch()
    allowed = seconds_in(time, "--time") if isinstance(time, str) else time
    require(
        isinstance(allowed, int | float) and LEAST_SECONDS <= allowed < float("inf"),
        f"--time={time} is too short: even the smallest build needs over {LEAST_SECONDS} seconds."
        if isinstance(allowed, int | float) and allowed < LEAST_SECONDS
        else f"time must be a number of seconds or a text such as '20m', not {time!r}.",
    )
    if pretrained is not _NOT_GIVEN:
        overrides = as_pairs(overrides)
        require("pretrained" not in dict(overrides), "Give pretrained once, and not also as a key.")
        overrides.append(("pretrained", pretrained))
    keys = check_build_keys(data, board, out, overrides)
    with loading_torch():  # torch takes seconds, which count too
        from hwnas.pipeline.building.request import Request
        from hwnas.pipeline.building.rounds import Builder
    with older_objects_frozen():
        request = Request(data, keys, from_run)
        Builder(request, float(allowed or 0), stopwatch).run()
    return Run(request.folder)


@entry_point
def inspect(
    data: "str | PathLike[str] | LightningDataModule",
    overrides: Overrides = None,
    *,
    listener: Listener | None = None,
) -> "Inspection":
    """Reads and audits a data set or a DataModule exactly as `fit` would, and trains nothing.

    Args:
        data: A folder, a zip, a CSV file of labels, an .npz, or a name such as Digits.
        overrides: The `task`, and the `data` keys of `fit`, such as `data.group`.
        listener: Takes the call's events, in place of the terminal.
    """
    keys = check_data_keys(data, overrides)
    with loading_torch():
        from hwnas.config.resolved import Config
        from hwnas.config.settings import Settings
        from hwnas.data.foreign import as_reader
        from hwnas.data.inspection import inspection
    settings = Settings.of(Config(None, keys))
    reader = as_reader(settings.data, labelling=settings.labelling)
    task = settings.task_for(reader.dataset)
    return inspection(type(settings.data).__name__, reader.splits, type(task).__name__)


@entry_point
def fit(
    config: Location | None, overrides: Overrides = None, *, listener: Listener | None = None
) -> Summary:
    """Searches for an architecture, or resumes the search in `run_dir`.

    Args:
        config: A file, or a shipped config's name.
        overrides: Keys of the config, such as `filter.delta`, with values or objects.
        listener: Takes the call's events, in place of the terminal.
    """
    check_keys(config, overrides)
    with loading_torch():
        from hwnas.config.commands import for_fit
        from hwnas.pipeline.search import search
    stopwatch = Stopwatch()
    with older_objects_frozen():
        return search(*for_fit(config, overrides), stopwatch)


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
        run: A run's folder.
        overrides: Keys of the run's config, such as `model.lr` or `limits.ram_kb`.
        top: How many of the best to train: `train.top`.
        trial: Train these trials instead. Each must fit, but may have been pruned or stopped.
        epochs: The length of the training. Default: a build's own, or else by the size of the data.
        listener: Takes the call's events, in place of the terminal.
    """
    options = [(f"train.{k}", v) for k, v in (("top", top), ("epochs", epochs)) if v is not None]
    finished = FinishedRun(run, as_pairs(overrides) + options, USED_BY_TRAIN)
    with loading_torch():
        from hwnas.pipeline import train as stage
    return stage.train(finished, [] if trial is None else np.ravel(trial).tolist())


@entry_point
def front(run: Location, overrides: Overrides = None) -> list[Point]:
    """The trials that fit, and that no other beats in its score, latency, RAM and flash at once.
    The best score comes first.

    Args:
        run: A run's folder.
        overrides: Keys of `limits`, or of `target` for another board's costs.
    """
    finished = FinishedRun(run, overrides, ("target", "limits"))
    trials = results(finished.history.trials)
    if overrides:  # without any, the recorded costs need no torch
        priced = map(finished.priced, trials)
        trials = [trial for trial in priced if finished.limits.admit(trial.costs)]
    require(trials, "This run has evaluated no complete architecture within the limits.")
    return front_of(finished.history.header, trials, Run(finished.folder).winner)


@entry_point
def export(
    run: Location,
    overrides: Overrides = None,
    *,
    out: Location | None = None,
    trial: int | None = None,
    name: str | None = None,
    listener: Listener | None = None,
) -> "Export":
    """Writes a trained model's files for a board, all of them or none. It only reads the run.

    Args:
        run: A run's folder.
        overrides: Keys of the run's config, such as `target.name` to check another board.
        out: The folder to write. Default: RUN/export.
        trial: A trained trial. Default: the winner.
        name: Begins every C symbol, so that two models link together.
        listener: Takes the call's events, in place of the terminal.
    """
    if name is not None:
        from hwnas.backends.firmware import require_name

        require_name(name)
    finished = FinishedRun(run, overrides, ("data", "target", "limits", "sure"))
    with loading_torch():
        from hwnas.pipeline.export import exported
    return exported(finished, out, trial, name)


@entry_point
def report(*runs: Location, out: Location | None = None, listener: Listener | None = None) -> Path:
    """Writes a page about one run, or one that compares many, and gives its path. A folder beside
    it gets each figure as SVG, with its numbers as CSV.

    Args:
        runs: A run, or a folder that holds runs.
        out: The page, a folder for it, or a .csv for a table of the runs in its place. Default:
            report.html in the one folder named, or else in the current one.
        listener: Takes the call's events, in place of the terminal.
    """
    with loading_torch():
        from hwnas.pipeline.report import write_report
    return write_report(runs, out)


@entry_point
def margin(
    config: Location | None,
    overrides: Overrides = None,
    *,
    tasks: int = 60,
    coverage: float = 0.95,
    tolerance: float = 0.01,
    cost: str | None = None,
    quantiles: Sequence[float] = (0.3, 0.9),
    out: Path = Path("margin.json"),
    listener: Listener | None = None,
) -> "tuple[Margin, int]":
    """Calibrates the margin of `Frontier`. Returns it, and the number of scores that it took.

    Args:
        tasks: How many searches to calibrate on. Default: 60.
        coverage: Q, the chance of keeping a solution. Default: 0.95.
        tolerance: A solution's reward is within this of the best: a table's best that fits, or
            else the best that the task found. Default: 0.01.
        cost: The cost whose limit varies. Default: the first.
        quantiles: The limit is drawn between these quantiles of that cost. Default: 0.3 0.9.
        out: The file to write. Default: margin.json.
    """
    check_keys(config, overrides)
    with loading_torch():
        from hwnas.config.commands import for_margin
        from hwnas.frontier.calibration import tasks_needed
        from hwnas.pipeline.margin import calibrate_margin
    needed, (low, high) = tasks_needed(coverage), quantiles
    require(
        tasks >= needed,
        f"A coverage of {coverage} needs {needed} tasks or more: with {tasks} the margin would be "
        "infinite.",
    )
    require(0 <= low <= high <= 1, "--quantiles must be two rising numbers from 0 to 1.")
    require(tolerance >= 0, "--tolerance must be 0 or more.")
    writable = out.parent.is_dir() and not out.is_dir()
    require(writable, f"--out must name a file in a folder that exists, not {out}.")
    settings = for_margin(config, overrides)
    found, scores = calibrate_margin(settings, tasks, coverage, tolerance, cost, quantiles)
    found.save(out)
    return found, scores


@entry_point
def load_model(
    run_dir: Location,
    quantized: bool = False,
    *,
    trial: int | None = None,
    listener: Listener | None = None,
) -> "nn.Module":
    """The winner of `train`, or a trained `trial`, from NCHW images in the data's own units (0 to
    255 for pictures) to logits. It has `classes` and `input_shape`. The quantized one computes as
    the board does."""
    run = Path(run_dir).expanduser()
    chosen = Winner.read(run).finalist(trial, run)
    with loading_torch():
        from hwnas.pipeline.deliverable import model_path
        from hwnas.training.trained import LoadedModel, TrainedModel
    return LoadedModel(TrainedModel.load(model_path(run, chosen.folder)), quantized).eval()

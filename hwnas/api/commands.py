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
    """Goes from data to a verified model for a board: it inspects the data, searches if there is
    time, trains, exports and writes a report. The same call resumes a build, and a call with more
    time continues from its best model.

    `data` may also be a DataModule, and `time` a number of seconds. A build from another run takes
    that run's board unless it is given one, and keeps that run's test examples out of training.

    Args:
        data: A folder, a zip, a CSV file of labels, an .npz file, or the built-in Digits.
        board: A board that `hwnas boards` lists. Default: stm32f401re.
        time: The time that the whole build may take, such as 90s, 20m or 2h. Default: 10m.
        out: The run's folder. Default: runs/DATA-BOARD.
        overrides: Keys of `fit`, such as `limits.latency_ms`, with values or objects.
        from_run: An earlier run whose model to start from, for new data or another board.
        pretrained: The pretrained networks to search: a timm model's name, a folder, a list of
            those, or null for none. Default: auto, which takes three built-in choices for pictures.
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
        config: A YAML file, or the name of a config that comes with hwnas.
        overrides: Keys of the config, such as `filter.delta`. A value may be an object: a whole
            part, as in `"proposer": Evolution(8, 3)`, or an argument, as in `"filter.surrogate":
            Ridge()`.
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
    """Fully trains a run's best candidates, and returns the best model that the run has trained. An
    earlier model stays the winner unless a new one does better on validation. The same call resumes
    an interrupted training.

    Args:
        run: A run's folder.
        overrides: Keys of `train`, `model`, `loss`, `trainer`, `augmentation`, `teacher`, `data`,
            `executor`, `objective`, `target`, `limits`, `sure` and the cache.
        top: How many of the best candidates to train. Default: the run's `train.top`.
        trial: Train the trials with these numbers instead. Each must be within the limits, but may
            have been pruned or stopped.
        epochs: The number of epochs. Default: that of the run's build, or else chosen from the size
            of the data.
        listener: Takes the call's events, in place of the terminal.
    """
    options = [(f"train.{k}", v) for k, v in (("top", top), ("epochs", epochs)) if v is not None]
    finished = FinishedRun(run, as_pairs(overrides) + options, USED_BY_TRAIN)
    with loading_torch():
        from hwnas.pipeline import train as stage
    return stage.train(finished, [] if trial is None else np.ravel(trial).tolist())


@entry_point
def front(run: Location, overrides: Overrides = None) -> list[Point]:
    """Returns the Pareto front: the trials within the limits that no other trial beats in score,
    latency, RAM and flash at once. The best score comes first.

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
    """Writes and verifies a trained model's files for a board. If any check fails, it writes
    nothing.

    Args:
        run: A run's folder.
        overrides: Keys of `data`, `target`, `limits` and `sure`, such as `target.name` to check
            another board.
        out: The folder to write. Default: RUN/export.
        trial: The number of a trained trial to export. Default: the winner.
        name: A prefix for every C symbol, so that two models can be linked into one program.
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
def report(
    *runs: Location,
    out: Location | None = None,
    no_examples: bool = False,
    listener: Listener | None = None,
) -> Path:
    """Writes an HTML page about one run, or a page that compares up to 1,000, and returns its path.
    The run may still be in progress. A folder beside the page gets each figure as SVG, with its
    numbers as CSV. A figure file that you have edited is never overwritten.

    In a comparison, runs that differ in their filter, proposer, gate or stopper become lines. Runs
    that differ only in their seed become a band, and any other difference makes a new panel.

    Args:
        runs: A run, or a folder that holds runs.
        out: The page to write, a folder for it, or a .csv file for a table of the runs instead.
            Default: report.html in the named folder, or in the current one if several are named.
        no_examples: Write a copy to pass on, by default report-no-examples.html. It has none of
            your pictures, sounds or samples, and no paths or names of files or people. It keeps
            the names of runs and classes.
        listener: Takes the call's events, in place of the terminal.
    """
    with loading_torch():
        from hwnas.pipeline.report import write_report
    return write_report(runs, out, no_examples)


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
    """Calibrates the margin of the `Frontier` proposer. Returns the margin, and the number of
    scores that the calibration used.

    Args:
        tasks: How many searches to calibrate on. Default: 60.
        coverage: The probability Q that a pruned search keeps a solution. Default: 0.95.
        tolerance: How far below the best reward a solution may be. The best is a table's best
            within the limit, or else the best that the search found. Default: 0.01.
        cost: The cost whose limit varies between the searches. Default: the first cost.
        quantiles: Each search's limit is drawn between these quantiles of that cost. Default: 0.3
            0.9.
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
    """Returns a run's winner, or the trained `trial`, as a PyTorch module. It maps NCHW inputs in
    the data's own units (0 to 255 for pictures) to logits, and has the attributes `classes` and
    `input_shape`. With `quantized`, it computes exactly as the board does."""
    run = Path(run_dir).expanduser()
    chosen = Winner.read(run).finalist(trial, run)
    with loading_torch():
        from hwnas.pipeline.deliverable import model_path
        from hwnas.training.trained import LoadedModel, TrainedModel
    return LoadedModel(TrainedModel.load(model_path(run, chosen.folder)), quantized).eval()

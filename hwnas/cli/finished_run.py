"""What `hwnas train` and `hwnas export` read from a run folder."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwnas.api.finalists import architecture_of
from hwnas.architecture import Task
from hwnas.config.parser import FitConfig
from hwnas.data.dataset import Dataset, Split
from hwnas.data.foreign import load_dataset, load_test_split
from hwnas.proposers.problem import require_costs, tightest
from hwnas.runs.folder import CONFIG, load_history
from hwnas.runs.winner import FOLDER
from hwnas.support.errors import HwnasError, require
from hwnas.targets import Target
from hwnas.training.full import FullTraining
from hwnas.trials.trial import Costs

_OF_ONE_BOARD = ("core", "mhz", "ram_kb", "flash_kb", "latency_model")


class FinishedRun:
    """`overrides` are keys of `hwnas fit`, such as a `data.path` that has moved."""

    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        self.folder, self.history = folder, load_history(folder)
        self.quoted = shlex.quote(str(folder))
        require(self.history.trials, f"{folder} has no trials yet.")
        self._example = architecture_of(self.history.trials[0])
        if any(word.partition("=")[0] == "--target.name" for word in overrides):
            resets = [f"--target.{key}=null" for key in _OF_ONE_BOARD]
            overrides = ["--target=Board", *resets, *overrides]
        self.cli = FitConfig(["--config", str(folder / CONFIG), *overrides])

    def target_and_limits(self) -> tuple[Target, Costs]:
        target = self.cli.build("target")
        limits = tightest(target.limits, self.cli.config.limits or {})
        require_costs("limits", limits, target.costs(self._example))
        return target, limits

    def read_data(self, task: Task) -> tuple[Dataset, Split]:
        """All that training may see, and the test split."""
        self.data = self.cli.build("data")
        dataset = load_dataset(self.data)
        found, wanted = ((t.classes, t.input_shape.channels) for t in (dataset.task, task))
        require(
            found == wanted and (dataset.resizable or dataset.task == task),
            f"The data now has {found[0]} classes of {dataset.task.input_shape} images, but the "
            f"search was for {task.classes} classes of {task.input_shape}. Restore it, or search "
            "again.",
        )
        return dataset, load_test_split(self.data, dataset)

    def full_training(self, dataset: Dataset) -> FullTraining:
        recipe, augmentation, model = map(self.cli.build, ("train", "augmentation", "model"))
        trainer, identity = self.cli.trainer_and_recipe(model)
        root = self.folder / FOLDER
        return FullTraining(dataset, recipe, augmentation, model, trainer, root, identity["code"])

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with FileLock(self.folder / FOLDER / ".lock", timeout=0):
                yield
        except Timeout:
            raise HwnasError(f"Another train or export is at work in {self.folder}.") from None

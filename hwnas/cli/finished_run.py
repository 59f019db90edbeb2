"""What `hwnas train` and `hwnas export` read from a run folder."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwnas.architecture import Task
from hwnas.cli.config import FitConfig
from hwnas.data.dataset import Dataset, Split
from hwnas.data.foreign import load_dataset, load_test_split
from hwnas.deploy.finalists import FOLDER, architecture_of
from hwnas.errors import HwnasError, require
from hwnas.search.run_folder import CONFIG, load_history


class FinishedRun:
    """`overrides` are keys of `hwnas fit`, such as a `data.path` that has moved."""

    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        self.folder, self.history = folder, load_history(folder)
        self.quoted = shlex.quote(str(folder))
        require(self.history.trials, f"{folder} has no trials yet.")
        architecture_of(self.history.trials[0])
        self.cli = FitConfig(["--config", str(folder / CONFIG), *overrides])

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

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with FileLock(self.folder / FOLDER / ".lock", timeout=0):
                yield
        except Timeout:
            raise HwnasError(f"Another train or export is at work in {self.folder}.") from None

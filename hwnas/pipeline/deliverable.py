"""One of a run's trained models, with all that a device needs beside it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.kinds import kind_of
from hwnas.data.splitting import holding_out
from hwnas.networks.quantized_model import MODEL, QuantizedModel
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.runs.assessment import Assessment, is_built_from_another
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import require
from hwnas.tasks.base import Task, as_rows
from hwnas.tasks.calibration import Promise, Sure

if TYPE_CHECKING:
    from hwnas.data.base import DataReader
    from hwnas.targets.streams import StreamTime
    from hwnas.training.trained import TrainedModel

FORMS = 2  # of each finalist: as it was rounded, and fine-tuned


class Deliverable:
    """The model of one of a run's `finalists`, which is also its task's `Calibration`. It reads
    the data only for what the `assessment` has not recorded."""

    def __init__(
        self,
        run: FinishedRun,
        finalist: Finalist,
        finalists: Sequence[Finalist],
        assessment: Assessment | None = None,
    ) -> None:
        self._run, self._finalists, self._assessment = run, finalists, assessment
        self._changes = run.sure_changes  # refuses a bad one before any data is read
        self.finalist, self._path = finalist, model_path(run.folder, finalist.folder)
        self.model = QuantizedModel.load(self._path)

    @classmethod
    def of(cls, run: FinishedRun, trial: int | None = None) -> "Deliverable":
        """The run's winner, or the best model of a trial."""
        architecture_of(run.history.trials[0])
        winner = Winner.read(run.folder)
        finalist = winner.finalist(trial, run.folder)
        is_winner = finalist.folder == winner.folder
        assessment = Assessment.read(run.folder, winner) if is_winner else None
        return cls(run, finalist, winner.finalists, assessment)

    @cached_property
    def with_float_form(self) -> "TrainedModel":
        from hwnas.training.trained import TrainedModel  # which loads torch

        return TrainedModel.load(self._path)

    @cached_property
    def data(self) -> "DataReader":
        return self._run.read_data(self.model.architecture)

    @cached_property
    def dataset(self) -> Dataset:
        """The data as the training saw it."""
        dataset = self.data.dataset
        if self._run.history.header.chosen.hold_out:
            dataset = holding_out.for_training(dataset)
        require(
            (dataset.digest(), dataset.class_names) == (self.finalist.data, self.model.classes),
            "The data has changed since the training, so its test split may now hold examples that "
            f"the model has seen. Restore it, or run: hwnas train {self._run.quoted}",
        )
        return dataset

    @cached_property
    def input(self) -> dict[str, Any]:
        """The card's account of how a file becomes an input."""
        if self._assessment:
            stored = self._assessment.input
            own = kind_of(stored).c_template  # its C may have been mended since the training
            return {**stored, **({"c_template": own} if own else {})}
        return self.dataset.input_contract(
            self.model.input_shape, self.data.resize, self.model.input
        )

    @cached_property
    def promise(self) -> Promise:
        """The training's promise, unless a key or another board changes it."""
        run, stored = self._run, self._assessment
        if self._changes:
            run.task.require_fit(self.dataset, Sure(**self._changes))
        if stored is None:
            return run.task.calibrate(self, run.settings.sure)
        if self._changes or run.is_retargeted or stored.is_outdated:
            return run.task.revise(stored, self, self._changes)
        return stored.threshold

    @cached_property
    def task(self) -> Task:
        """The run's task, which scores the model as it answers under its promise."""
        return self._run.task.promised(self.promise)

    @property
    def has_read_data(self) -> bool:
        return "data" in vars(self)

    @property
    def metric(self) -> str:
        name = self._run.task.metric_on(self.data.splits.scored[0])
        return "balanced " * self.dataset.balanced_metric + name

    def float_score(self, inputs: Examples) -> float:
        outputs = as_rows(self.with_float_form.float_outputs(inputs))
        return self.task.score(outputs, inputs, self.dataset.balanced_metric).accuracy

    @cached_property
    def examples(self) -> Examples:
        validation, shape = self.dataset.validation, self.model.input_shape
        return self.data.splits.on_device("validation", validation, shape)

    def trained_on(self, most: int) -> Examples:
        some = self.data.dataset.train.divide(most, 0, "trained on")[0]
        return self.data.splits.on_device("train", some, self.model.input_shape)

    @property
    def choices(self) -> int:
        """The number of models that this one was in effect chosen among. One that inherited its
        weights could have begun from each form of each model before it."""
        heirs = sum(bool(one.inherited_epochs) for one in self._finalists)
        fresh = len(self._finalists) - heirs
        return FORMS * (int(fresh * (1 + FORMS) ** heirs) or heirs)

    @property
    def is_held_out(self) -> bool:
        unseen = self._run.history.header.chosen.unseen
        is_unseen = unseen == self.dataset.digest(self.dataset.validation)
        return is_unseen and not is_built_from_another(self._run.folder)

    @property
    def has_known_sources(self) -> bool:
        return self.data.splits.validates_on_known_subjects

    @property
    def is_retargeted(self) -> bool:
        return self._run.is_retargeted

    @property
    def stream_time(self) -> "StreamTime | None":
        return self._run.target.stream_time(self.model.architecture)


def model_path(run: Path, folder: str) -> Path:
    return run / FOLDER / Path(str(folder)).name / MODEL

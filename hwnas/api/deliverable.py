"""One of a run's trained models, with all that a device needs beside it."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hwnas.api.finished_run import FinishedRun, architecture_of
from hwnas.data import holding_out
from hwnas.data.base import ImageData, Resize
from hwnas.data.dataset import Dataset
from hwnas.data.foreign import Decoded
from hwnas.runs.assessment import Assessment, Threshold
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.training.sureness import Sure
from hwnas.training.trained import MODEL, TrainedModel


class Deliverable:
    """The winner, or the best model of `trial`. It reads the data only for what `train` has not
    recorded."""

    def __init__(self, run: FinishedRun, trial: int | None) -> None:
        architecture_of(run.history.trials[0])
        self._run, self.winner = run, Winner.read(run.folder)
        run.config.build("sure")  # refuses a bad one before any data is read
        self.finalist = _finalist(self.winner, trial, run.quoted)
        self.model = stored_model(run.folder, self.finalist.folder)
        is_winner = self.finalist.folder == self.winner.folder
        self._assessment = Assessment.read(run.folder, self.winner) if is_winner else None

    @cached_property
    def data(self) -> ImageData | Decoded:
        return self._run.read_data(self.model.network.architecture)

    @cached_property
    def dataset(self) -> Dataset:
        """As the training saw it."""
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
        if self._assessment:
            return {**self._assessment.input}
        return input_contract(self.model, self.dataset, self.data.resize)

    @cached_property
    def threshold(self) -> Threshold:
        config = self._run.config
        has_stream = self.model.network.architecture.front_end  # whose pace is the board's
        keys = ("sure", "target") if has_stream else ("sure",)
        if self._assessment and not any(key.startswith(keys) for key in config.named):
            return self._assessment.threshold
        return threshold_of(self.model, self.dataset, self.winner.finalists, self._run)


def threshold_of(
    model: TrainedModel, dataset: Dataset, finalists: Sequence[Finalist], run: FinishedRun
) -> Threshold:
    sure: Sure = run.config.build("sure")
    is_unseen = run.history.header.chosen.unseen == dataset.digest(dataset.validation)
    threshold = sure.threshold(model, dataset.validation, len(finalists), is_unseen)
    architecture, latency_ms = model.network.architecture, 0.0
    if architecture.front_end and run.target.is_device:  # a stream must wait for the network
        latency_ms = run.target.costs(replace(architecture, front_end=None)).get("latency_ms", 0.0)
    return replace(threshold, events=sure.events(model, dataset.validation, latency_ms))


def stored_model(run: Path, folder: str) -> TrainedModel:
    return TrainedModel.load(run / FOLDER / Path(str(folder)).name / MODEL)


def input_contract(model: TrainedModel, dataset: Dataset, resize: Resize) -> dict[str, Any]:
    shape = model.input_shape
    return {
        "shape": list(shape),
        **dataset.kind.contract(shape),
        "resize": resize,
        **({"levels": dataset.levels._asdict()} if dataset.levels else {}),
        **asdict(model.input),
    }


def _finalist(winner: Winner, trial: int | None, run: str) -> Finalist:
    for one in winner.finalists:
        if one.folder == winner.folder if trial is None else one.trial == trial:
            return one
    trained = ", ".join(map(str, sorted({one.trial for one in winner.finalists})))
    raise HwnasError(
        f"Trial {trial} has not been trained; trials {trained} have. To train it, run: "
        f"hwnas train {run} --trial {trial}"
    )

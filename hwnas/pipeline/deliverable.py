"""One of a run's trained models, with all that a device needs beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.conformal.selective import reachable
from hwnas.data import holding_out
from hwnas.data.base import DataReader, Resize
from hwnas.data.dataset import Dataset
from hwnas.data.foreign import Decoded
from hwnas.data.splits import Splits
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.runs.assessment import Assessment, is_built_from_another
from hwnas.runs.threshold import Threshold
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import duration
from hwnas.training.sureness import FORMS, LEAST_ODDS, USUAL_FALSE_ALARMS, Sure, margin_at
from hwnas.training.trained import MODEL, TrainedModel

HARDLY_ANY = 0.1  # of the answers


class Deliverable:
    """The winner, or the best model of `trial`. It reads the data only for what `train` has not
    recorded."""

    def __init__(self, run: FinishedRun, trial: int | None) -> None:
        architecture_of(run.history.trials[0])
        self._run, self.winner = run, Winner.read(run.folder)
        self._changes = run.sure_changes  # refuses a bad one before any data is read
        self.finalist = _finalist(self.winner, trial, run.quoted)
        self.model = stored_model(run.folder, self.finalist.folder)
        is_winner = self.finalist.folder == self.winner.folder
        self._assessment = Assessment.read(run.folder, self.winner) if is_winner else None

    @cached_property
    def data(self) -> DataReader | Decoded:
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
        """The training's, unless a key or another board changes it."""
        named, given = self._changes, self._run.sure
        stored = self._usable(self._assessment) if self._assessment else None
        sure = replace(_asked_for(stored), **named) if stored else given
        if "false_alarms" in named:
            given.require_fit(self.dataset.kind)
        if stored and not named:
            return self._with_new_events(stored) if self._run.is_retargeted else stored
        found = self._calibrated(sure)
        if named:
            _show_effect(stored, found)
        return found

    def _calibrated(self, sure: Sure) -> Threshold:
        dataset, splits = self.dataset, self.data.splits
        return threshold_of(self.model, dataset, splits, self.winner.finalists, self._run, sure)

    def _usable(self, assessment: Assessment) -> Threshold:
        """Releases up to 0.5.0 could store margins that hardly anything reaches, and a stream that
        cannot keep up. These are calibrated again, as far as the data is still there."""
        threshold = assessment.threshold
        if assessment.format >= 3:
            return threshold
        margins, reaching, _ = np.array(assessment.answers).T
        leads = np.repeat(margins, np.diff(reaching, prepend=0))
        if np.mean(leads >= threshold.margin) < HARDLY_ANY:
            try:
                return self._calibrated(_asked_for(threshold))
            except HwnasError:
                margin = reachable(margin_at(LEAST_ODDS, self.model), leads)
                print(f"Without the run's data, the margin is {margin}, with no guarantee.")
                return replace(threshold, margin=margin, error=1.0, basis="too_few")
        with suppress(HwnasError):
            threshold = self._with_new_events(threshold)
        return threshold

    def _with_new_events(self, threshold: Threshold) -> Threshold:
        if not threshold.events:
            return threshold
        time = self._run.target.stream_time(self.model.network.architecture)
        events = _asked_for(threshold).events(self.model, self.dataset.validation, time)
        return replace(threshold, events=events)


def threshold_of(
    model: TrainedModel,
    dataset: Dataset,
    splits: Splits,
    finalists: Sequence[Finalist],
    run: FinishedRun,
    sure: Sure | None = None,
) -> Threshold:
    """Calibrates a model on the validation split, as the device would prepare it. `sure` is the
    run's, unless it is given."""
    sure = sure or run.sure
    is_unseen = run.history.header.chosen.unseen == dataset.digest(dataset.validation)
    held_out = is_unseen and not is_built_from_another(run.folder)
    examples = splits.on_device("validation", dataset.validation, model.input_shape)
    threshold = sure.threshold(model, examples, _possible_models(finalists), held_out)
    time = run.target.stream_time(model.network.architecture)
    events = sure.events(model, dataset.validation, time)
    return replace(threshold, events=events, known_sources=splits.validates_on_known_subjects)


def _possible_models(finalists: Sequence[Finalist]) -> int:
    """How many the validation examples had to choose among. One that inherited its weights could
    have begun from each form of each model before it."""
    heirs = sum(bool(one.inherited_epochs) for one in finalists)
    fresh = len(finalists) - heirs
    return int(fresh * (1 + FORMS) ** heirs) or heirs


def _asked_for(threshold: Threshold) -> Sure:
    rate = threshold.events.per_hour if threshold.events else USUAL_FALSE_ALARMS
    return Sure(threshold.wanted_error, threshold.confidence, rate)


def _show_effect(stored: Threshold | None, found: Threshold) -> None:
    """Says what the keys of `sure` did, and refuses a rate of false alarms that can do nothing."""
    if found == stored:
        print(f"The keys of sure are those of the training, so the margin is {found.margin}.")
        return
    was, now = stored.events if stored else None, found.events
    if was and now and was.per_hour != now.per_hour and was.margin == now.margin:
        require(
            now.hours and not (was.lacks_background and now.lacks_background),
            f"sure.false_alarms={now.per_hour:g} cannot act: the validation split has "
            f"{duration(3600 * now.hours)} of background, too little to tell it from "
            f"{was.per_hour:g} an hour. Record more of a quiet class and train again, or leave the "
            "key out.",
        )
    change = _change(stored.margin if stored else None, found.margin)
    print(f"The margin of a sure answer {change}. {found}")
    if now and (not was or was.per_hour != now.per_hour):
        change = _change(was.margin if was else None, now.margin)
        print(f"The margin of an event, in a long recording, {change}. {now.alarm_text()}")


def _change(before: int | None, after: int) -> str:
    if before is None:
        return f"is {after}"
    return f"stays {after}" if before == after else f"goes from {before} to {after}"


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

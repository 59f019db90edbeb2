"""One of a run's trained models, with all that a device needs beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.kinds import kind_of
from hwnas.data.splitting import holding_out
from hwnas.data.splitting.remembered import EXAMPLES, Remembered
from hwnas.events import notify
from hwnas.networks.quantized_model import MODEL, QuantizedModel
from hwnas.pipeline.finished_run import FinishedRun, architecture_of
from hwnas.runs.assessment import Assessment, is_built_from_another
from hwnas.runs.recalibration import ANSWERS, EVENTS, Recalibration, Sample, parts_of
from hwnas.runs.threshold import Pace
from hwnas.runs.winner import FOLDER, Finalist, Winner
from hwnas.support.errors import HwnasError, require
from hwnas.tasks.base import Task, as_rows
from hwnas.tasks.calibration import STREAM_KEYS, Promise, Sure

if TYPE_CHECKING:
    from hwnas.data.base import DataReader
    from hwnas.pipeline.other_data.unseen import Known, OtherData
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
        recalibration: Recalibration | None = None,
    ) -> None:
        self._run, self._finalists, self._assessment = run, finalists, assessment
        self._changes = run.sure_changes  # refuses a bad one before any data is read
        self.finalist, self._path = finalist, model_path(run.folder, finalist.folder)
        self.recalibration = recalibration
        self.model = QuantizedModel.load(self._path)

    @classmethod
    def of(cls, run: FinishedRun, trial: int | None = None) -> "Deliverable":
        """The run's winner, or the best model of a trial."""
        architecture_of(run.history.trials[0])
        winner = Winner.read(run.folder)
        finalist = winner.finalist(trial, run.folder)
        is_winner = finalist.folder == winner.folder
        assessment = Assessment.read(run.folder, winner) if is_winner else None
        recalibration = Recalibration.read(run.folder, finalist.folder)
        return cls(run, finalist, winner.finalists, assessment, recalibration)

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
        """The training's promise or a recalibrated one, unless a key or a board changes it."""
        kept = self.recalibration
        return self._paced(self._revised(kept) if kept else self._from_training(self._changes))

    def _has_other_step(self, promise: Promise) -> bool:
        """Whether this call's target changes how often the promise's stream decides."""
        if not (self.is_retargeted and (events := promise.get(EVENTS))):
            return False
        return not (time := self.stream_time) or time.step != events["step"]

    def _paced(self, promise: Promise) -> Promise:
        """The promise with the share of the core that its stream takes on this call's target."""
        events = promise.get(EVENTS)
        if not (self.is_retargeted and events and (time := self.stream_time)):
            return promise
        former = str(Pace(**events["pace"])) if events.get("pace") else ""
        text = f"{time.pace} {events['promise'].removeprefix(former).strip()}"
        return {**promise, EVENTS: {**events, "pace": asdict(time.pace), "promise": text}}

    def _from_training(self, changes: Mapping[str, Any]) -> Promise:
        run, stored = self._run, self._assessment
        if changes:
            run.task.require_fit(self.dataset, Sure(**changes))
        if stored is None:
            return run.task.calibrate(self, run.settings.sure)
        if changes or stored.is_outdated or self._has_other_step(stored.threshold):
            return run.task.revise(stored, self, changes)
        return stored.threshold

    @cached_property
    def task(self) -> Task:
        """The run's task, which scores the model as it answers under its promise."""
        return self._run.task.promised(self.promise)

    def recalibrated(
        self, promise: Promise, other: "OtherData", name: str, group: str | None
    ) -> Recalibration:
        """Calibrates `promise` again on other data, which is recorded under that `name` and
        `group`. A part of the promise that this data does not change keeps its earlier data."""
        other = other.without_own_tests()
        found = self._calibrated_on(other, promise, self._changes)
        sample, before = Sample(name, group, other.digests), parts_of(promise)
        samples = dict(self.recalibration.samples if self.recalibration else {})
        for part, now in parts_of(found).items():
            has_moved = part in samples and samples[part].digests == sample.digests
            if has_moved or (now.get("is_new", True) and now != before.get(part)):
                samples[part] = sample
        return Recalibration(samples=samples, sure=asdict(self._sure(self._changes)), promise=found)

    def _sure(self, changes: Mapping[str, Any]) -> Sure:
        earlier = self.recalibration or self._assessment
        return replace(Sure(**earlier.sure) if earlier else self._run.settings.sure, **changes)

    def _calibrated_on(
        self, other: "OtherData", promise: Promise, changes: Mapping[str, Any]
    ) -> Promise:
        for low in (one for one in other.findings if one.kind == "low_rate"):
            require(not other.is_mostly(low), f"{low.text} So no promise can rest on this data.")
        if changes:
            self._run.task.require_fit(other.dataset(other.kept), Sure(**changes))
        return self._run.task.recalibrate(promise, other, self._sure(changes))

    def _revised(self, kept: Recalibration) -> Promise:
        """A recalibrated promise. If a key or the board changes one of its parts, that part is
        calibrated again on the data that it came from."""
        notify(str(kept))
        parts, promise = parts_of(kept.promise), kept.promise
        is_split = len({str(kept.samples.get(part)) for part in parts}) > 1
        for part in parts if is_split else [ANSWERS]:
            changes = {
                key: value
                for key, value in self._changes.items()
                if not is_split or (key in STREAM_KEYS) == (part == EVENTS)
            }
            has_events = part == EVENTS or (EVENTS in parts and not is_split)
            if not (changes or (has_events and self._has_other_step(kept.promise))):
                continue
            if sample := kept.samples.get(part):
                found = self._calibrated_on(self._read_again(sample), kept.promise, changes)
            else:
                found = self._from_training(changes)
            if part == EVENTS:
                promise = {**promise, EVENTS: found[EVENTS]}
            else:
                promise = {**found, EVENTS: promise[EVENTS]} if is_split else found
        for _, text in self._run.task.promise_facts(promise) if promise != kept.promise else ():
            notify(text)
        return promise

    def _read_again(self, sample: Sample) -> "OtherData":
        from hwnas.pipeline.other_data.unseen import OtherData  # which predict need not load

        try:
            other = OtherData(self.known, sample.data, sample.group).without_own_tests()
            require(other.digests == sample.digests, f"{sample.data} has changed since.")
        except HwnasError as error:
            stored = Recalibration.path(self._run.folder, self.finalist.folder)
            raise HwnasError(
                f"This call changes the promise, which takes that data again. {error} Give it to "
                f"hwnas evaluate --calibrate, or remove {stored} for the training's promise."
            ) from error
        return other

    @cached_property
    def known(self) -> "Known":
        """The run's record of the examples that the model has seen, or else one from the data."""
        from hwnas.pipeline.other_data.seen import Seen
        from hwnas.pipeline.other_data.unseen import Known

        run, winner = self._run, Winner.read(self._run.folder)
        path, seen = model_path(run.folder, winner.folder).with_name(EXAMPLES), None
        if self.finalist.data == winner.data and path.exists():
            remembered, seen = Remembered.read(path), Seen.read(run.folder, winner)
        else:
            self.dataset  # noqa: B018  (it refuses data that has changed)
            remembered = self.data.splits.remembered(run.history.header.chosen.hold_out)
        return Known(run, self.model, self.input, remembered, seen or Seen(folder=""))

    @property
    def is_balanced(self) -> bool:
        """Whether the model's score is the mean of the scores of each class."""
        stored = self._assessment
        return stored.metric.startswith("balanced ") if stored else self.dataset.balanced_metric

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
        """The number of models that validation in effect chose among. One with inherited weights
        could have begun from the rounded or the fine-tuned form of each model before it."""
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

"""Fits a recipe to the data: the augmentation that is safe, and the teacher if it helps."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from hwnas.config.settings import Settings
from hwnas.data.augmentation import OFF, Augmentation
from hwnas.data.base import DataReader
from hwnas.data.dataset import Dataset
from hwnas.data.splitting import holding_out
from hwnas.events import notify
from hwnas.networks.source import Source
from hwnas.runs.events import Chosen
from hwnas.runs.folder import EARLIER
from hwnas.runs.identity import digest
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import require
from hwnas.training.cache import Cache
from hwnas.training.classifier import Classifier
from hwnas.training.harm import HarmTrial, HasTime, Trial
from hwnas.training.mirrors import MIRRORS, unfamiliar
from hwnas.training.recipe import Recipe
from hwnas.training.teacher import Teacher, TeacherError
from hwnas.training.teacher_targets import can_be_taught, with_teacher_targets


@dataclass(frozen=True)
class Prepared:
    """A data set and a recipe that are ready to train. `parts` identify the recipe as the user gave
    it, before any trial. `teacher` is None if there is none, or if it did not help."""

    dataset: Dataset
    recipe: Recipe
    teacher: Teacher | None
    parts: Mapping[str, object]
    chosen: Chosen

    @property
    def credit(self) -> Mapping[str, str | None] | None:
        """The teacher's name and licence."""
        return self.teacher.credit if self.teacher else None


class Preparation:
    """Settles the augmentation and the teacher by short trials on the examples of the search.

    What a run has already `chosen` is not tried again, since a trial may end differently on another
    CPU. `has_time` can cut trials short. `descriptions` caches the teacher's outputs for a run that
    has no cache of its own.
    """

    def __init__(
        self,
        settings: Settings,
        data: DataReader,
        chosen: Chosen,
        sources: Sequence[Source] = (),
        has_time: HasTime = lambda seconds: True,
        descriptions: Cache | None = None,
    ) -> None:
        self._has_time, self._descriptions = has_time, descriptions
        self._settings, self._data, self._chosen = settings, data, chosen
        self._begun, whole = settings.begun, data.dataset
        self._recipe = replace(settings.recipe, sources=sources)
        self._recipe.require_fit(whole, settings.sure)
        if settings.teacher is not None and not settings.task.has_classes:
            raise TeacherError("A teacher teaches classes, which this task does not have.")
        if settings.teacher is not None and not can_be_taught(whole):
            raise TeacherError(
                "A teacher describes grey or colour pictures, and this data is neither."
            )
        require(
            settings.teacher is not None or data.unlabelled is None,
            "data.unlabelled needs a teacher, such as --teacher=facebook/dinov2-small.",
        )
        require(
            chosen.hold_out
            or whole.validation.learned is None
            or not whole.validation.learned.any(),
            "proxy.hold_out=false would score on examples that the earlier run trained on.",
        )
        self._teacher = None if settings.teacher is None else Teacher(settings.teacher)
        self.searched = whole
        if chosen.hold_out:  # an earlier model has learned the usual half, which would flatter it
            has_earlier = any(source.name == EARLIER for source in sources)
            self.searched = (
                holding_out.for_training(whole) if has_earlier else holding_out.for_search(whole)
            )

    @cached_property
    def cache(self) -> Cache | None:
        folder = self._settings.cache_dir
        return Cache(folder, self._settings.cache_max_mb) if folder else None

    def for_search(self) -> Prepared:
        prepared, whole = self._prepared(self.searched), self._data.dataset
        if len(self.searched.validation) == len(whole.validation):
            return prepared
        unseen = whole.digest(holding_out.held(whole))
        return replace(prepared, chosen=replace(prepared.chosen, unseen=unseen))

    def for_training(self) -> Prepared:
        whole = self._data.dataset
        return self._prepared(holding_out.for_training(whole) if self._chosen.hold_out else whole)

    def _prepared(self, dataset: Dataset) -> Prepared:
        chosen, parts = self._chosen, self._recipe.parts
        if teacher := self._teacher:
            parts["teacher"] = teacher
            if unlabelled := self._data.read_unlabelled():
                parts["data.unlabelled"] = dataset.digest(unlabelled)
            described = self._taught(teacher, replace(dataset, unlabelled=unlabelled))
            chosen = replace(chosen, teachers={**chosen.teachers, digest(teacher): bool(described)})
            dataset, teacher = (described, teacher) if described else (dataset, None)
        settled = self._untried | self._settled(self._recipe.augmentation)
        chosen = replace(chosen, augmentation={**chosen.augmentation, **settled})
        recipe = replace(self._recipe, augmentation=replace(self._recipe.augmentation, **settled))
        if self._has_own_step and (
            teacher or recipe.augmentation.clutter or recipe.augmentation.mixing
        ):
            notify(
                f"{type(recipe.model).__name__} has its own training_step. A teacher, clutter and "
                "mixing are learned from only where that hands its batch on to Classifier's."
            )
        return Prepared(dataset, recipe, teacher, parts, chosen)

    def _taught(self, teacher: Teacher, dataset: Dataset) -> Dataset | None:
        """The data set with the teacher's targets, or None where the teacher does not help."""
        with TemporaryDirectory(prefix="hwnas-") as spare:  # so that it describes nothing twice
            cache = self.cache or self._descriptions or Cache(spare)
            devices = self._recipe.trainer.devices
            teach = partial(with_teacher_targets, teacher=teacher, cache=cache, devices=devices)
            helps = self._chosen.teachers.get(digest(teacher))
            if helps or (helps is None and self._helps(teach(self.searched))):
                return teach(dataset)
        notify(f"The teacher {teacher.name} is dropped: it does not help on this data.")
        if dataset.unlabelled:
            notify("Without it, data.unlabelled is of no use.")
        return None

    @property
    def _has_own_step(self) -> bool:
        return type(self._recipe.model).training_step is not Classifier.training_step

    @cached_property
    def _trial(self) -> Trial | None:
        task, shift = self._recipe.task, self._recipe.augmentation.shift
        if task.trial is None:
            return None
        trial: Trial = resolve_name(task.trial)(task, self.searched, shift, self._has_time)
        return trial

    def _helps(self, described: Dataset) -> bool:
        """Whether the teacher knows the classes better than a network after seconds of training."""
        if not isinstance(self._trial, HarmTrial):  # the task has no trial that could tell
            return True
        theirs, ours = self._trial.accuracies(described.validation)
        notify(f"On validation, the teacher scores {theirs}, and a tiny network {ours}.")
        return theirs.accuracy > ours.accuracy

    @cached_property
    def _untried(self) -> dict[str, Any]:
        """The values of the null keys that need no trial. A run that has begun keeps its own."""
        asked = asdict(self._recipe.augmentation)
        known = self._chosen.augmentation if self._begun else {}
        given = {name: known.get(name) if own is None else own for name, own in asked.items()}
        usual = self.searched.kind.untried(given, self._has_time)
        settled = {name: known.get(name, usual[name]) for name in usual if asked[name] is None}
        if used := [f"{name} {amount:g}" for name, amount in settled.items() if amount]:
            notify(f"Augmentation that needs no trial: {', '.join(used)}.")
        return settled

    def _unfamiliar(self, mirrors: Sequence[str]) -> list[str]:
        """An earlier model cannot judge them, since it may have learned from mirrored pictures."""
        task, dataset = self._recipe.task, self.searched
        source = next((one for one in self._recipe.sources if one.name != EARLIER), None)
        if not (mirrors and source and task.has_classes and can_be_taught(dataset)):
            return []
        return unfamiliar(mirrors, source, dataset, task)

    def _settled(self, augmentation: Augmentation) -> dict[str, Any]:
        """Chooses a value for each key of the augmentation that is null."""
        dataset, usual = self.searched, self.searched.kind.usual
        settled = {name: OFF[name] for name in augmentation.undecided}
        if dataset.kind.front_ends and not legacy(self._begun).tries_signals:
            # The run began with no trial for sounds and sensors, and left the other keys null.
            return settled | {name: usual[name] for name in settled if name in usual}
        usual = self._recipe.task.safe_changes(usual, dataset)
        names = [name for name in usual if getattr(augmentation, name) is None]
        names = [n for n in names if n != "white_balance" or dataset.train.shape.channels == 3]
        names = [n for n in names if n not in ("mixing", "clutter") or not self._has_own_step]
        if not (names and self._recipe.task.trial):
            return settled | {name: usual[name] for name in names}
        known = self._chosen.augmentation
        if not self._begun and {*names} - {*known}:  # what is handed on was never tried with them
            known = {name: amount for name, amount in known.items() if not amount}
        tried, is_cut_short = {}, False
        if (new := [name for name in names if name not in known]) and (trial := self._trial):
            tried, is_cut_short = trial.safe(new), trial.was_cut_short
            tried |= dict.fromkeys(self._unfamiliar([n for n in MIRRORS if tried.get(n)]), False)
        settled |= {name: {**known, **tried}[name] for name in names}
        used = [n if v is True else f"{n} {v:g}" for n, v in settled.items() if v]
        off = ", ".join(name for name in names if not settled[name])
        why = "harmful or untested for lack of time" if is_cut_short else "harmful on this data"
        notify(
            f"Augmentation: {', '.join(used) or 'nothing more'}."
            + f" Off, as {why}: {off}." * bool(off)
        )
        return settled

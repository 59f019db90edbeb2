"""Short trainings of one tiny network, which tell what would harm this data."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from hwnas.data.augmentation import OFF, Augmentation
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights, mean_score
from hwnas.networks.network import Network
from hwnas.runs.scores import Score
from hwnas.support.seeding import generator
from hwnas.tasks import Task
from hwnas.tasks.classify.likelihood import best_factor
from hwnas.training import tiny
from hwnas.training.erasure import Confusion, confusion, erased_pairs, noise_in
from hwnas.training.mirrors import MIRRORS, Chances, loses_a_class, loses_skill, surely_above

USUAL_TRAINING_S = 4.0
# A fault harms where the doubt grows by this factor and more. Any augmentation slows a training
# as short as this one, and a camera's faults are worth some of that.
DOUBT_FACTOR, DOUBT_SLACK = 2.0, 0.02
# A front end costs more than a step, so its examples are made once and shown this many times.
REPEATS = 5
PROBES, PROBES_A_CLASS = 256, 12  # changed examples that a confusion is measured on
# A pair's confusion counts on validation where it would cost this much accuracy. A gross one also
# counts on training examples, since validation shows little where it is other people.
ACCURACY_LOST, GROSS_CONFUSION = 0.02, 0.12
SMALLER_SHARES, UNNOTICED_CONFUSION = (1 / 2, 1 / 4), 0.005

Amounts = Mapping[str, Any]
HasTime = Callable[[float], bool]


class Trial(ABC):
    """Finds which of a task's `safe_changes` do no harm on a data set. `has_time` says whether so
    many more seconds may be spent, and augmentations that the trial does not reach stay off.
    `shift` is the key of the augmentation. Every training has that shift, unless it is on trial."""

    def __init__(
        self,
        task: Task,
        dataset: Dataset,
        shift: float | None = None,
        has_time: HasTime = lambda seconds: True,
    ) -> None:
        self._has_time, self._training_s, self.was_cut_short = has_time, USUAL_TRAINING_S, False
        self._task, self._dataset = task, tiny.small_sample(dataset)
        self._usual = task.safe_changes(dataset.kind.usual, dataset)
        is_still = not dataset.resizable or (shift is None and "shift" in self._usual)
        self._base = replace(Augmentation(**OFF), shift=0 if is_still else shift)
        self._pool = tiny.STEPS * tiny.BATCH_SIZE // REPEATS
        self._drawing_s = 0.0  # of one changed example

    @abstractmethod
    def safe(self, names: Collection[str]) -> dict[str, Any]:
        """For each of these augmentations, its usual amount if that is safe, else less or none."""

    def _drawn(self, split: Examples, amounts: Amounts, count: int) -> Examples:
        """Draws `count` augmented examples, balanced by class. All amounts get the same ones."""
        rng, augmentation = generator(0, "harm"), replace(self._base, **amounts)
        classes = [np.flatnonzero(split.labels == label) for label in np.unique(split.labels)]
        each = [np.resize(rng.permutation(own), -(-count // len(classes))) for own in classes]
        rows, images = rng.permutation(np.concatenate(each)), []
        began = time.monotonic()
        for some in np.array_split(rows, -(-len(rows) // tiny.BATCH_SIZE)):
            made = split.kind.varied(split, some, augmentation, rng)
            images.append(split.images(some) if made is None else made)
        if amounts:
            self._drawing_s = (time.monotonic() - began) / len(rows)
        targets = None if split.targets is None else split.targets[rows]
        return Examples.of(np.concatenate(images), split.labels[rows], targets)

    def _amounts(self, names: Collection[str]) -> dict[str, Any]:
        return {name: self._usual[name] for name in names}

    def _is_late(self, seconds: float) -> bool:
        is_late = not self._has_time(seconds)
        self.was_cut_short |= is_late
        return is_late

    @cached_property
    def _plain(self) -> Network:
        return self._trained(())

    def _trained(self, names: Collection[str]) -> Network:
        dataset, amounts = self._dataset, self._amounts(names)
        if dataset.kind.is_stream:
            train = self._drawn(dataset.train, amounts, self._pool)
            dataset, amounts = replace(dataset, train=train), {}
        began = time.monotonic()
        network = tiny.trained(dataset, replace(self._base, **amounts), self._task)
        self._training_s = time.monotonic() - began
        return network


class HarmTrial(Trial):
    """The trial for classes. It scores by the chance of each validation example's label, which is
    steadier than a count of mistakes."""

    @property
    def _probes(self) -> int:
        return max(PROBES, PROBES_A_CLASS * len(self._dataset.class_names))

    @cached_property
    def _caused(self) -> dict[tuple[str, float], Confusion]:
        return {}

    def safe(self, names: Collection[str]) -> dict[str, Any]:
        none = {name: OFF[name] for name in names}
        if "_plain" not in vars(self) and self._is_late(self._training_s):
            return none
        mirrors = [name for name in MIRRORS if name in names and not self._mirror_harms(name)]
        faults = [name for name in self._usual if name in names and name not in MIRRORS]
        suspects = self._suspects(faults)
        kept = [name for name in faults if name not in suspects]
        for name in suspects:
            is_known = len(suspects) == 1  # that very trial has just failed
            kept += [] if is_known or self._suspects([*kept, name]) else [name]
        less = {name: self._unnoticed_amount(name) for name in suspects if name not in kept}
        return none | less | self._amounts([*mirrors, *kept])

    def accuracies(self, taught: Examples) -> tuple[Score, Score]:
        """The teacher's accuracy on validation, from its beliefs, and the tiny network's."""
        assert taught.beliefs is not None
        own = self._dataset.validation
        beliefs = taught.beliefs[np.isin(taught.indices, own.indices)]
        ours, balanced = self._chances(self._plain), self._dataset.balanced_metric
        return (
            mean_score(beliefs.argmax(1) == own.labels, own, balanced),
            mean_score(ours.argmax(1) == own.labels, own, balanced),
        )

    def _suspects(self, names: list[str]) -> list[str]:
        """The augmentations that may be to blame, if a training with all of them does worse."""
        if self._dataset.kind.is_stream:
            return self._erasing(names)
        return names if self._faults_harm(names) else []

    def _mirror_harms(self, name: str) -> bool:
        """Whether mirroring changes the class: the plain network then fails on mirrored images."""
        labels, usual = self._dataset.validation.labels, self._right(self._plain)
        mirrored, classes = self._right(self._plain, MIRRORS[name]), len(self._dataset.class_names)
        return loses_skill(usual, mirrored, classes) or loses_a_class(usual, mirrored, labels)

    def _faults_harm(self, names: Collection[str]) -> bool:
        if not names:
            return False
        usual = 1 - self._right(self._plain)
        if self._is_late(self._training_s):
            return True
        doubt = 1 - self._right(self._trained(names))
        is_large = self._mean(doubt) > DOUBT_FACTOR * self._mean(usual) + DOUBT_SLACK
        return is_large and surely_above(doubt - usual, 0, 1.5)

    def _erasing(self, names: list[str]) -> list[str]:
        """The changes that erase a difference between two classes. Recordings are often few, so
        each is scored under many draws of a change."""
        splits = self._dataset.validation, self._dataset.train
        usuals = [self._confusion(self._plain, split, {}) for split in splits]
        costly = ACCURACY_LOST * len(self._dataset.class_names) / 2
        slacks = min(costly, GROSS_CONFUSION), GROSS_CONFUSION
        least = min(map(noise_in, usuals, slacks))
        caused = {name: self._caused_by(name, self._usual[name]) for name in names}
        noticed = [name for name in names if caused[name].max() > least]
        drawn = self._pool + len(noticed) * len(splits) * self._probes
        if not noticed or self._is_late(self._training_s + drawn * self._drawing_s):
            return noticed
        network, erased = self._trained(names), np.zeros(usuals[0].shape, bool)
        for name in noticed:
            for split, usual, slack in zip(splits, usuals, slacks, strict=True):
                left = self._confusion(network, split, self._amounts([name]))
                erased |= erased_pairs(usual, caused[name], left, slack)
        # Two changes may each hide one of two cues, so all that confuse such a pair are suspect.
        return [name for name in noticed if (erased & (caused[name] > least)).any()]

    def _unnoticed_amount(self, name: str) -> Any:
        """A smaller amount under which the plain network tells all classes apart, or else none."""
        shares = SMALLER_SHARES if self._dataset.kind.is_stream else ()
        amounts = (share * self._usual[name] for share in shares)
        unnoticed = (a for a in amounts if self._caused_by(name, a).max() < UNNOTICED_CONFUSION)
        return next(unnoticed, OFF[name])

    def _caused_by(self, name: str, amount: float) -> Confusion:
        """The confusion that an augmentation adds on the plain network's training examples. If
        there is no time to measure it, it counts as total."""
        if (name, amount) not in self._caused:
            network, train = self._plain, self._dataset.train
            if self._is_late(self._probes * self._drawing_s):
                return np.ones((1, 1))
            changed, plain = (self._confusion(network, train, a) for a in ({name: amount}, {}))
            self._caused[name, amount] = changed - plain
        return self._caused[name, amount]

    def _confusion(self, network: Network, split: Examples, amounts: Amounts) -> Confusion:
        probes = self._drawn(split, amounts, self._probes)
        return confusion(softmax(tiny.logits(network, self._dataset, probes), 1), probes.labels)

    def _chances(self, network: Network, *mirrored: int) -> Chances:
        """Each class's chance on validation. Mixing lowers a network's confidence, so they are at
        the temperature that suits the unmirrored pictures."""
        dataset, split = self._dataset, self._dataset.validation
        usual, logits = (tiny.logits(network, dataset, split, *axes) for axes in ((), mirrored))
        factor, _ = best_factor(usual, split.labels, dataset.balanced_metric)
        return np.asarray(softmax(factor * logits, axis=1))

    def _right(self, network: Network, *mirrored: int) -> Chances:
        labels = self._dataset.validation.labels
        return self._chances(network, *mirrored)[np.arange(len(labels)), labels]

    def _mean(self, values: NDArray[Any]) -> float:
        weights = example_weights(self._dataset.validation.labels, self._dataset.balanced_metric)
        return float(np.average(values, weights=weights))

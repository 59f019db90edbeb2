"""Short trainings of one tiny network, which tell what would harm this data."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from hwnas.architecture import Architecture, Block, Shape, Task
from hwnas.data.augmentation import FOR_PHOTOS, Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights
from hwnas.networks.network import Network
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy
from hwnas.training.recipe import Recipe, new_network
from hwnas.training.temperature import best_factor
from hwnas.training.trainers import TrainerTemplate, isolated

SIDE, WIDTHS, STEPS, BATCH_SIZE = 32, (16, 32, 48, 48), 250, 32
USUAL_TRAINING_S = 4.0
SAMPLE = Proxy(fraction=1.0, max_images=2000, max_validation=500)
MIRRORS = {"flip": 3, "upside_down": 2}  # and the axis of each
FAULTS = ("light", "white_balance", "crop", "rotation", "blur", "noise", "mixing", "clutter")
# A mirror harms where it takes this share of the skill over all classes, or of one class's chance.
SKILL_LOST, CLASS_LOST = 0.3, 0.7
# A fault harms where the doubt grows by this factor and more. Any augmentation slows a training
# as short as this one, and a camera's faults are worth some of that.
DOUBT_FACTOR, DOUBT_SLACK = 2.0, 0.02

Chances = NDArray[np.float64]
HasTime = Callable[[float], bool]


class HarmTrial:
    """It scores by the chance of each validation example's label, which is steadier than a count
    of mistakes. `has_time` says whether so many more seconds may be spent. What is left untried
    then counts as harmful."""

    def __init__(
        self, dataset: Dataset, shift: float | None, has_time: HasTime = lambda seconds: True
    ) -> None:
        self._has_time, self._training_s, self.was_cut_short = has_time, USUAL_TRAINING_S, False
        height, width, channels = dataset.train.shape
        shrink = min(1, SIDE / max(height, width))
        shape = Shape(max(1, round(height * shrink)), max(1, round(width * shrink)), channels)
        self._dataset, self._shift = SAMPLE.subset(dataset).resized(shape), shift

    def safe(self, names: Collection[str]) -> dict[str, Any]:
        """Each of these keys' value for photos, or else none of it."""
        if "_plain" not in vars(self) and self._is_late():
            return {name: type(FOR_PHOTOS[name])() for name in names}
        kept = [name for name in MIRRORS if name in names and not self._mirror_harms(name)]
        faults = [name for name in FAULTS if name in names]
        if self._faults_harm(faults):
            harmless: list[str] = []
            for name in faults:
                harmless += [] if self._faults_harm([*harmless, name]) else [name]
            faults = harmless
        kept += faults
        return {n: FOR_PHOTOS[n] if n in kept else type(FOR_PHOTOS[n])() for n in names}

    def accuracies(self, taught: Examples) -> tuple[float, float]:
        """The teacher's, from its beliefs on validation, and the tiny network's."""
        assert taught.beliefs is not None
        own = self._dataset.validation
        beliefs = taught.beliefs[np.isin(taught.indices, own.indices)]
        answers = beliefs.argmax(1), self._chances(self._plain).argmax(1)
        return self._mean(answers[0] == own.labels), self._mean(answers[1] == own.labels)

    def _mirror_harms(self, name: str) -> bool:
        """Where mirroring means nothing, a network that never saw it knows mirrored pictures."""
        labels, usual = self._dataset.validation.labels, self._right(self._plain)
        lost = usual - self._right(self._plain, MIRRORS[name])
        skill = usual.mean() - 1 / len(self._dataset.class_names)
        return _surely_above(lost, SKILL_LOST * skill, 2) or any(
            _surely_above(lost[labels == label], CLASS_LOST * usual[labels == label].mean(), 3)
            for label in np.unique(labels)
        )

    def _faults_harm(self, names: Collection[str]) -> bool:
        if not names:
            return False
        usual = 1 - self._right(self._plain)
        if self._is_late():
            return True
        doubt = 1 - self._right(self._trained(names))
        is_large = self._mean(doubt) > DOUBT_FACTOR * self._mean(usual) + DOUBT_SLACK
        return is_large and _surely_above(doubt - usual, 0, 1.5)

    def _is_late(self) -> bool:
        self.was_cut_short |= not self._has_time(self._training_s)
        return self.was_cut_short

    @cached_property
    def _plain(self) -> Network:
        return self._trained(())

    def _trained(self, names: Collection[str]) -> Network:
        augmentation = replace(Augmentation(self._shift), **{n: FOR_PHOTOS[n] for n in names})
        trainer = TrainerTemplate({"max_epochs": -1, "max_steps": STEPS, "accelerator": "cpu"})
        recipe = Recipe(Classifier(0.02, optimizer="muon"), trainer, augmentation)
        began = time.monotonic()
        with isolated(seed=0, threads=1):
            network = new_network(_tiny(self._dataset.task))
            recipe.fit(network, recipe.data(self._dataset, BATCH_SIZE, seed=0))
        self._training_s = time.monotonic() - began
        return network.eval()

    @torch.no_grad()
    def _chances(self, network: Network, *mirrored: int) -> Chances:
        """At the temperature that suits the unmirrored pictures, since mixing lowers confidence."""
        split = self._dataset.validation
        images = [batch.images for batch in Batches(self._dataset, split, 128)]
        usual, logits = (
            torch.cat([network(batch.flip(axes)) for batch in images]).double().numpy()
            for axes in ((), mirrored)
        )
        factor, _ = best_factor(usual, split.labels, self._dataset.balanced_metric)
        return np.asarray(softmax(factor * logits, axis=1))

    def _right(self, network: Network, *mirrored: int) -> Chances:
        labels = self._dataset.validation.labels
        return self._chances(network, *mirrored)[np.arange(len(labels)), labels]

    def _mean(self, values: NDArray[Any]) -> float:
        weights = example_weights(self._dataset.validation.labels, self._dataset.balanced_metric)
        return float(np.average(values, weights=weights))


def _tiny(task: Task) -> Architecture:
    side, blocks = max(task.input_shape[:2]), []
    for index, width in enumerate(WIDTHS):
        stride = 2 if side > max(4, SIDE >> (index + 1)) else 1
        blocks.append(Block("plain", width, stride=stride))
        side //= stride
    return Architecture(tuple(blocks), task)


def _surely_above(values: Chances, least: float, errors: float) -> bool:
    """Whether their mean is above `least`, and also that many standard errors above zero."""
    mean = float(values.mean())
    return len(values) > 1 and mean > max(least, errors * values.std(ddof=1) / len(values) ** 0.5)

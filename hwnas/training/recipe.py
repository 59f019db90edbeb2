"""The one function that trains a network, and all that decides how."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from lightning import Callback
from torch import nn
from torch.optim.swa_utils import update_bn

from hwnas.architecture import Architecture
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset
from hwnas.data.scoring import draws_in
from hwnas.networks.network import Network
from hwnas.networks.source import Source
from hwnas.runs.scores import Estimate, interval_of
from hwnas.support.errors import require
from hwnas.support.parts import amend
from hwnas.tasks import Classify, Sure, Task
from hwnas.tasks.classify.likelihood import likelihood
from hwnas.tasks.classify.merging import merged_logits
from hwnas.training.checkpoints import ArchiveCheckpoints, Checkpoints
from hwnas.training.classifier import Classifier
from hwnas.training.data import TrainingData, judged
from hwnas.training.loss import CrossEntropy, Loss
from hwnas.training.mining import HardNegatives
from hwnas.training.probes import refit_head
from hwnas.training.quantize import FakeQuantization
from hwnas.training.trainers import TrainerTemplate
from hwnas.training.transfer import FineTuning, freeze, transfer
from hwnas.training.validation_outputs import ValidationOutputs
from hwnas.trials.evaluator import Evaluator, GpuWish

NORM_IMAGES = 128
DIVERGED = "training diverged: the weights are no longer finite. Try a lower {}.lr."


@dataclass(frozen=True)
class Recipe:
    model: Classifier
    trainer: TrainerTemplate
    augmentation: Augmentation
    loss: Loss | None = None
    task: Task = field(default_factory=Classify)
    sources: Sequence[Source] = ()  # an architecture names its own, so they identify nothing here

    @property
    def parts(self) -> dict[str, object]:
        """The parts that identify this recipe, by their config keys."""
        parts = vars(self) | {"trainer": self.trainer.settings}
        del parts["sources"]
        if type(self.task) is Classify:  # like any default, it is left out of an identity
            del parts["task"]
        return {key: part for key, part in parts.items() if part is not None}

    def require_fit(self, dataset: Dataset, sure: Sure) -> None:
        """Refuses keys that this data or this task would ignore."""
        dataset.kind.require_fit(self.augmentation, dataset.train.shape.channels)
        self.task.require_fit(dataset, sure)
        needs_classes = {
            "augmentation.mixing": self.augmentation.mixing,
            "augmentation.clutter": self.augmentation.clutter,
            "loss=CrossEntropy": isinstance(self.loss, CrossEntropy),
        }
        for key, is_set in needs_classes.items():
            require(
                self.task.has_classes or not is_set,
                f"{key} needs classes, which the task {type(self.task).__name__} does not have.",
            )

    def changed(self, model: Mapping[str, Any], trainer: Mapping[str, Any]) -> "Recipe":
        amend(template := copy.deepcopy(self.model), **model)
        return replace(self, model=template, trainer=self.trainer.changed(trainer))

    def data(self, dataset: Dataset, batch_size: int, seed: int) -> TrainingData:
        return TrainingData(judged(dataset, self.task), batch_size, self.augmentation, seed)

    def start(self, network: Network, dataset: Dataset) -> None:
        """Gives a new network the pretrained weights that its architecture names, if any."""
        if wanted := network.architecture.pretrained:
            found = {source.identity: source for source in self.sources}
            require(
                wanted in found,
                f"An architecture starts from {wanted}, but the weights at hand are "
                f"{', '.join(found) or 'none'}. Your own space must list it in `sources`.",
            )
            transfer(network, found[wanted], dataset, self.task)

    def fit(
        self,
        network: nn.Module,
        data: TrainingData,
        checkpoints: Checkpoints | None = None,
        watchers: Sequence[Callback] = (),
    ) -> None:
        """Trains the network. With `checkpoints`, it goes on from where an earlier call ended."""
        module = self.model.around(network, data.dataset, self.task)
        if self.loss is not None:
            module.training_loss = copy.deepcopy(self.loss)
        own = [*watchers, checkpoints] if checkpoints else [*watchers]
        if isinstance(network, Network) and network.architecture.pretrained:
            own.append(FineTuning(data.dataset))
        if data.hard and self.task.has_classes:
            own.insert(0, HardNegatives(data.dataset, data.hard, data.seed))
        plugins = [ArchiveCheckpoints(checkpoints.path)] if checkpoints else []
        start = checkpoints.path if checkpoints and checkpoints.path.exists() else None
        self.trainer.for_fitting(own, plugins).fit(module, datamodule=data, ckpt_path=start)
        network.zero_grad()
        if isinstance(network, Network) and not has_diverged(network):
            refit_head(network, data.dataset, self.task)

    def refresh_norms(self, network: Network, data: TrainingData) -> None:
        """Recomputes batch norm's running statistics. Partway through a training they lag far
        behind the weights, and a score would mostly show that. Pretrained ones stay."""
        if network.architecture.pretrained:
            return
        sample, _ = data.dataset.train.divide(NORM_IMAGES, data.seed, "norms")
        batches = (batch.images for batch in Batches(data.dataset, sample, len(sample)))
        update_bn(batches, self.model.around(network, data.dataset, self.task))

    def score(
        self, network: Network, data: TrainingData, kind: str = "accuracy"
    ) -> Estimate | None:
        """The validation score with each block's weights rounded to its bits. None if diverged."""
        if has_diverged(network):
            return None
        watchers = [ValidationOutputs()] if kind == "likelihood" else []
        trainer = self.trainer.build(callbacks=[FakeQuantization(), *watchers], precision="32-true")
        module = self.model.around(network, data.dataset, self.task)
        metrics = trainer.validate(module, datamodule=data, verbose=False)[0]
        if not math.isfinite(metrics["val_loss"]):
            return None
        balanced = data.dataset.balanced_metric
        draws = draws_in(data.dataset.validation, balanced)
        if watchers:
            logits, labels = merged_logits(watchers[0].rows, data.dataset.validation)
            return likelihood(logits, labels, balanced, draws)
        accuracy = round(metrics["val_accuracy"], 6)
        return Estimate(accuracy, interval_of(accuracy, draws))


class RecipeEvaluator(Evaluator):
    """An evaluator that trains by a recipe, on the devices that its trainer asks for."""

    recipe: Recipe

    @property
    def gpu_wish(self) -> GpuWish:
        return self.recipe.trainer.devices.wish

    @property
    def gpus(self) -> int:
        return self.recipe.trainer.devices.gpus()


def new_network(architecture: Architecture) -> Network:
    """A network to train. `Recipe.start` or a checkpoint replaces its random weights."""
    return freeze(Network(architecture)).to(memory_format=torch.channels_last)


def has_diverged(network: nn.Module) -> bool:
    return not all(tensor.isfinite().all() for tensor in network.state_dict().values())

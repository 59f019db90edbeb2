"""The LightningModule that trains one candidate."""

import copy
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import MeanMetric

from hwnas.data.batches import Batch, Extras
from hwnas.data.dataset import Dataset
from hwnas.networks.network import Network
from hwnas.support.errors import require
from hwnas.support.parts import Part
from hwnas.tasks import Task
from hwnas.tasks.base import as_rows
from hwnas.tasks.classify.merging import as_scored, merged
from hwnas.training.distillation import Imitation, last_features
from hwnas.training.loss import Loss
from hwnas.training.muon import Muon

WARMUP_SHARE = 0.25
Optimizer = Literal["adamw", "muon"]


class Classifier(Part, LightningModule):
    """The LightningModule. Each candidate trains in a copy of it, as its `network`, on a one-cycle
    schedule.

    Args:
        lr: The peak learning rate. A pretrained network gets 0.05 to 0.3 times this, rising with
            the amount of data.
        weight_decay: The weight decay of convolutions and dense layers. It is scaled in the same
            way for a pretrained network.
        label_smoothing: The share of each label that is spread over all classes.
        optimizer: `adamw`, or `muon`, which orthogonalizes the convolutions' updates and needs
            fewer steps.
    """

    network: nn.Module
    task: Task
    mean_loss: MeanMetric
    class_weights: Tensor | None
    quiet: Sequence[int] = ()
    quiet_draws: int | None = None
    _dataset: Dataset
    imitation: Imitation | None

    def __init__(
        self,
        lr: float = 0.01,
        weight_decay: float = 0.01,
        label_smoothing: float = 0.0,
        optimizer: Optimizer = "adamw",
    ) -> None:
        super().__init__()
        require(lr > 0, f"model.lr must be above 0, not {lr}.")
        require(weight_decay >= 0, f"model.weight_decay must be 0 or more, not {weight_decay}.")
        require(0 <= label_smoothing < 1, "model.label_smoothing must lie in [0, 1).")
        self.lr, self.weight_decay, self.label_smoothing = lr, weight_decay, label_smoothing
        self.optimizer = optimizer
        self.training_loss: Loss | None = None
        self._outputs: list[Tensor] = []

    def around(self, network: nn.Module, dataset: Dataset, task: Task) -> Self:
        """A copy of this template that trains `network`."""
        module = copy.deepcopy(self)
        module.network, module.task, module._dataset = network, task, dataset
        module.mean_loss = MeanMetric(nan_strategy="disable")
        module.quiet, classes = dataset.kind.quiet, np.arange(len(dataset.class_names))
        counts = np.bincount(as_scored(dataset.train).labels, minlength=len(classes))
        counts = counts[merged(classes, module.quiet)]
        weights = torch.tensor(counts.mean() / counts.clip(1), dtype=torch.float32)
        module.quiet_draws = dataset.kind.quiet_draws
        is_weighted = dataset.balanced_metric and not module.quiet_draws
        module.register_buffer("class_weights", weights if is_weighted else None)
        maps, module.imitation = dataset.train.maps, None
        if maps is not None and isinstance(network, Network):
            module.imitation = Imitation(network, maps.shape[1])
        return module

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(images)
        return logits

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The task's loss. `labels` are the examples' targets, where they have targets."""
        return self.task.loss(logits, labels, self)

    def _batch_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        if self.training_loss is None:
            return self.loss(logits, batch.truth)
        loss: Tensor = self.training_loss(self, logits, batch)
        return loss

    def training_step(self, batch: Batch | tuple[Tensor, Tensor], batch_index: int) -> Tensor:
        if not isinstance(batch, Batch):  # from a subclass that made examples of its own
            batch = Batch(*batch, indices=torch.empty(0, dtype=torch.int64))
        batch = self.task.presented(batch)
        if batch.extras is not None:
            return self._with_extras(batch, batch.extras)
        return self._batch_loss(self(batch.images), batch)

    def _with_extras(self, batch: Batch, extras: Extras) -> Tensor:
        """The loss with a teacher, clutter or mixing. One pass keeps batch norm alike for all."""
        with last_features(self.network) as features:
            logits = self(torch.cat([batch.images, extras.images]))
        own, others = logits.split([len(batch.images), len(extras.images)])
        loss = self._batch_loss(own, batch)
        if extras.mixed:
            partners = Batch(batch.images, batch.labels.roll(1), batch.indices.roll(1))
            loss = (1 - extras.mixed) * loss + extras.mixed * self._batch_loss(own, partners)
        rest = functional.cross_entropy(others, extras.beliefs, reduction="sum")
        loss = (len(own) * loss + rest) / len(logits)
        if self.imitation is not None and extras.maps is not None:
            loss = loss + self.imitation(features[0], extras.maps)
        return loss

    def validation_step(self, batch: Batch, batch_index: int) -> None:
        self._outputs.append(logits := self(batch.images))
        self.mean_loss.update(self.loss(logits, batch.truth), len(logits))

    def on_validation_epoch_end(self) -> None:
        outputs, split = as_rows(torch.cat(self._outputs)), self._dataset.validation
        self._outputs.clear()
        reached = split.subset(np.arange(len(split)) < len(outputs))  # the trainer may limit them
        score = self.task.score(outputs, reached, self._dataset.balanced_metric)
        self.log("val_accuracy", score.accuracy)
        self.log("val_loss", self.mean_loss.compute())
        self.mean_loss.reset()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        parameters = list(self.parameters())
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        # A fused optimizer unscales float16 gradients itself, too late for clipping or for Muon.
        scaled = self.trainer.precision == "16-mixed" and self.optimizer == "muon"
        kind = Muon if self.optimizer == "muon" else torch.optim.AdamW
        optimizer = kind(groups, self.lr, fused=not (scaled or self.trainer.gradient_clip_val))
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: one_cycle(s, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: up in a line over the first quarter, then down to zero."""
    progress = (step + 0.5) / steps
    return max(0.0, min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE)))

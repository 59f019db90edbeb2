"""What the tasks with an anomaly score share: their outputs, and how those are learned."""

import copy
from abc import ABC
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from hwnas.architecture import TaskShape
from hwnas.data.augmentation import OFF
from hwnas.data.dataset import Dataset
from hwnas.support.errors import require
from hwnas.support.parts import amend
from hwnas.support.seeding import derive_seed, generator
from hwnas.tasks.anomaly.baseline import MOST_GRID_MODES, MOST_MODES, SUSPICIONS, Baseline, Head
from hwnas.tasks.anomaly.description import MOST_FEATURES, OF_A_PICTURE, Spectrum
from hwnas.tasks.base import Task
from hwnas.tasks.calibration import Calibration

if TYPE_CHECKING:
    from torch import Tensor

    from hwnas.data.batches import Batch

BASELINE_EXAMPLES, BASELINE_PICTURES = 2000, 600
SUSPICION_WEIGHT = 0.2  # beside a spectrum
SUSPICION_UNIT, MOST_SUSPICION = 0.5, 4.0  # more would coarsen all of the int8 outputs
CODE_BYTES = 2000  # of the score and of learning a baseline, with 64-bit division
NEAR = 0.05  # a spectrum's error, below which its loss is a square


class Detecting(Task, ABC):
    """`features` is how many of a signal's are described, and 0 for pictures."""

    features: int | None

    def fitted(self, dataset: Dataset) -> Self:
        height, _, channels = dataset.train.shape
        features = 0 if dataset.resizable else min(height * channels, MOST_FEATURES)
        if self.features is None:
            amend(task := copy.copy(self), features=features)
            return task
        require(
            not (self.features and dataset.resizable),
            "task.features is for signals, and this data is pictures. Leave it out.",
        )
        least = int(dataset.kind.is_stream)
        require(
            least <= self.features <= features,
            f"task.features must lie in {least} to {features} for this data, not {self.features}.",
        )
        return self

    @property
    def is_grid(self) -> bool:
        return self.features == 0

    @property
    def _spectrum(self) -> Spectrum:
        assert self.features, "The task must first be fitted to its data."
        return Spectrum(self.features)

    @property
    def _described(self) -> int:
        return OF_A_PICTURE if self.is_grid else self._spectrum.size

    def _shape(self, dataset: Dataset, classes: int) -> TaskShape:
        outputs = classes + self._described + SUSPICIONS
        modes = MOST_GRID_MODES if self.is_grid else MOST_MODES
        flash = CODE_BYTES + (self._described + 2) * (4 * modes + 2)
        head: Literal["grid", "pooled"] = "grid" if self.is_grid else "pooled"
        return TaskShape(dataset.train.shape, outputs, head, answer_bytes=flash)

    def presented(self, batch: "Batch") -> "Batch":
        """Every second example gets a made-up fault. A row of the targets is then the label,
        whether it has one, and for a signal its spectrum."""
        import torch

        from hwnas.tasks.anomaly.made_up import with_faults

        # The batch's own order seeds it, so that a resumed training draws the same.
        rng = generator(derive_seed(batch.indices.tolist()), "made-up faults")
        images = with_faults(batch.images, self.is_grid, rng)
        is_faulty = torch.arange(len(images), device=images.device) % 2
        columns = [torch.stack([batch.labels, is_faulty], 1).float()]
        columns += [] if self.is_grid else [self._spectrum.of(images)]
        return replace(batch, images=images, targets=torch.cat(columns, 1))

    def _suspicion_loss(self, outputs: "Tensor", is_faulty: "Tensor") -> "Tensor":
        """A hypersphere classifier's (Ruff et al., 2020), on the most suspicious cell."""
        import torch

        own = outputs[:, -SUSPICIONS:].float()
        worst = (own / SUSPICION_UNIT).square().mean(1).reshape(len(own), -1).amax(1)
        radius = (worst + 1).sqrt() - 1
        losses = torch.where(is_faulty > 0, -torch.log(1e-6 - torch.expm1(-radius)), radius)
        excess = (own.abs() - MOST_SUSPICION).relu().square().mean(1)
        return losses.mean() + excess.reshape(len(own), -1).amax(1).mean()

    def _presented_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """The means count as much as all of the amplitudes."""
        from torch.nn.functional import smooth_l1_loss

        suspicion = self._suspicion_loss(outputs, targets[:, 1])
        if self.is_grid:
            return suspicion
        found = outputs[:, -self._described - SUSPICIONS : -SUSPICIONS].float()
        errors = smooth_l1_loss(found, targets[:, 2:], reduction="none", beta=NEAR)
        means, amplitudes = errors[:, : self.features], errors[:, self.features :]
        return means.mean() + amplitudes.mean() + SUSPICION_WEIGHT * suspicion

    def _baseline(self, calibration: Calibration, classes: int = 0) -> Baseline:
        """That of the integer model's outputs for training examples."""
        model, most = calibration.model, BASELINE_PICTURES if self.is_grid else BASELINE_EXAMPLES
        levels = model.raw_logits(calibration.trained_on(most))
        head = Head(levels.shape[1], self._described, self.is_grid, model.output, classes)
        return Baseline.fitted(head, levels)

    def safe_changes(self, usual: Mapping[str, Any], dataset: Dataset) -> Mapping[str, Any]:
        """Any change but a shift could be the very fault, so all others stay off."""
        return {key: on if key == "shift" else OFF[key] for key, on in usual.items()}

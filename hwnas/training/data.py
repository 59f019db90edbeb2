"""The DataModule of every training, and the share of the data that the proxy uses."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from lightning import LightningDataModule

from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches, HardRows
from hwnas.data.dataset import MAX_VALIDATION, Dataset
from hwnas.support.errors import require
from hwnas.tasks import Task

MAX_BYTES = 2 << 30
MIN_BATCHES = 8
FEWEST_MINED = 300  # windows. A training sees each of fewer often enough
SCORING_BATCH_ELEMENTS = 200_000  # activations of this many input values stay in a CPU's cache


@dataclass(frozen=True)
class Proxy:
    """The short training that scores each candidate. Its epochs are `trainer.max_epochs`.

    Args:
        fraction: The share of the training examples that a candidate trains on: the paper's rho.
        min_images: Train on at least this many, where the data has them.
        max_images: Train on at most this many. Null lifts the limit.
        max_validation: Score on at most this many validation examples.
        batch_size: The batch size. It is lowered on small data, to give eight steps an epoch.
        seed: Seeds the subset and each training. The search's seed affects neither.
        min_steps: Adds epochs until a training has this many steps. A `trainer.max_epochs` on the
            command line lifts a config's value.
        score: `accuracy`, or `likelihood`, which is exp(-validation loss) and separates candidates
            better on few examples. `auto` takes `likelihood` below 1,000 examples.
        hold_out: Hide half of the validation split from the search. That half calibrates "not sure"
            with a guarantee, and the full training also learns from the other half.
        min_scored: If validation has fewer independent examples than this, candidates are
            cross-validated on up to three folds, until this many examples are scored.
    """

    fraction: float = 0.1
    min_images: int = 500
    max_images: int | None = None
    max_validation: int = MAX_VALIDATION
    batch_size: int = 64
    seed: int = 0
    min_steps: int = 0
    score: Literal["accuracy", "likelihood", "auto"] = "accuracy"
    hold_out: bool = False
    min_scored: int = 0

    def __post_init__(self) -> None:
        require(0 < self.fraction <= 1, f"proxy.fraction must lie in (0, 1], not {self.fraction}.")
        require(self.batch_size >= 4, f"proxy.batch_size must be 4 or more: {self.batch_size}.")
        require(self.min_steps >= 0, f"proxy.min_steps must be 0 or more, not {self.min_steps}.")
        require(self.min_scored >= 0, "proxy.min_scored must be 0 or more.")
        require(self.max_validation > 0, "proxy.max_validation must be above 0.")
        require(self.max_images is None or self.max_images > 0, "proxy.max_images must be above 0.")

    def subset(self, dataset: Dataset) -> Dataset:
        count = max(round(self.fraction * len(dataset.train)), self.min_images)
        train, _ = dataset.train.divide(min(count, self.max_images or count), self.seed, "proxy")
        validation, _ = dataset.validation.divide(self.max_validation, self.seed, "scoring")
        others = (
            dataset.unlabelled
            and dataset.unlabelled.divide(
                self.max_images or len(dataset.unlabelled), self.seed, "proxy"
            )[0].in_memory()
        )
        size = (len(train) + len(validation)) * train.shape.elements * train.source.itemsize
        require(
            size <= MAX_BYTES,
            f"The proxy's {len(train) + len(validation):,} examples take {size / (1 << 30):.1f} "
            "GiB in each worker; the limit is 2 GiB. Lower proxy.max_images or .max_validation.",
        )
        return replace(
            dataset, train=train.in_memory(), validation=validation.in_memory(), unlabelled=others
        )


def judged(dataset: Dataset, task: Task) -> Dataset:
    """The data set with the validation examples that the task scores on. They are made once."""
    if dataset.is_judged:
        return dataset
    return replace(dataset, validation=task.judged(dataset.validation, dataset), is_judged=True)


def fitted_batch_size(examples: int, batch_size: int) -> int:
    return max(4, min(batch_size, examples // MIN_BATCHES))


def steps_an_epoch(examples: int, batch_size: int) -> int:
    return math.ceil(examples / fitted_batch_size(examples, batch_size))


def epochs_for(steps: int, examples: int, batch_size: int) -> int:
    return math.ceil(steps / steps_an_epoch(examples, batch_size))


class TrainingData(LightningDataModule):
    """One training's view of a data set, on the device that its Trainer uses."""

    def __init__(
        self, dataset: Dataset, batch_size: int, augmentation: Augmentation, seed: int
    ) -> None:
        super().__init__()
        self.dataset, self.augmentation, self.seed = dataset, augmentation, seed
        self.batch_size = fitted_batch_size(len(dataset.train), batch_size)
        self._unlabelled = max(batch_size - self.batch_size, batch_size // 2)
        is_open = dataset.kind.mined(dataset.train)
        self.hard = HardRows(is_open) if is_open.sum() >= FEWEST_MINED else None
        self._least = min(batch_size, dataset.kind.least_batch)

    def train_dataloader(self) -> Batches:
        assert self.trainer is not None
        device, epochs = self.trainer.strategy.root_device, self.trainer.max_epochs or 0
        limits = (
            self.trainer.max_steps,
            epochs * steps_an_epoch(len(self.dataset.train), self.batch_size),
        )
        return Batches(
            self.dataset,
            self.dataset.train,
            self.batch_size,
            self.augmentation,
            self.seed,
            device,
            unlabelled=self._unlabelled,
            steps=min((steps for steps in limits if steps > 0), default=math.inf),
            least=self._least,
            hard=self.hard,
        )

    def val_dataloader(self) -> Batches:
        assert self.trainer is not None
        device, split = self.trainer.strategy.root_device, self.dataset.validation
        size = max(16, SCORING_BATCH_ELEMENTS // split.shape.elements)
        return Batches(
            self.dataset, split, size if device.type == "cpu" else 8 * size, device=device
        )

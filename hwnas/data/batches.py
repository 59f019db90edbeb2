"""Whole-batch indexing and augmentation, in place of a DataLoader's work on each image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hwnas.data.dataset import Dataset, Examples
from hwnas.support.errors import require
from hwnas.support.seeding import generator

MAX_RESIDENT_BYTES = 2 << 30


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training images. The default is safe for digits and spectrograms.

    Args:
        shift: The largest shift along each axis, as a share of that side, rounded down to whole
            pixels. The edge is repeated. Null is 0.08 for pictures and 0 for other values.
        flip: Mirror half of the images left to right. Right for photos, wrong for text and sound.
    """

    shift: float | None = None
    flip: bool = False

    def __post_init__(self) -> None:
        require(
            0 <= (self.shift or 0) < 0.5, f"augmentation.shift must lie in [0, 0.5): {self.shift}."
        )

    def share(self, pictures: bool) -> float:
        return 0.08 * pictures if self.shift is None else self.shift

    def draw(
        self, count: int, height: int, width: int, pictures: bool, rng: np.random.Generator
    ) -> Tensor:
        """For each image, the source row of each row, then the source column of each column."""
        axes = []
        for side in (height, width):
            reach = int(self.share(pictures) * side)
            shifts = rng.integers(-reach, reach + 1, size=(count, 1))
            axes.append(np.clip(np.arange(side) + shifts, 0, side - 1).astype(np.int16))
        if self.flip:
            axes[1] = np.where(rng.random((count, 1)) < 0.5, axes[1][:, ::-1], axes[1])
        return torch.from_numpy(np.concatenate(axes, axis=1))


@dataclass
class Batch:
    """It unpacks as `images, labels`. `indices` are the examples' places in the data as it was
    read, such as their rows in `x_train`, whatever the subset and the shuffling."""

    images: Tensor
    labels: Tensor
    indices: Tensor

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return Batch(*(t.to(device, non_blocking=non_blocking) for t in vars(self).values()))

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.images, self.labels))

    def __getitem__(self, index: int) -> Tensor:
        return (self.images, self.labels)[index]

    def __len__(self) -> int:
        return 2


class Batches:
    """Normalized channels-last batches of a split. With an augmentation they are also shuffled."""

    def __init__(
        self,
        dataset: Dataset,
        split: Examples,
        batch_size: int,
        augmentation: Augmentation | None = None,
        seed: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.dataset, self.split = dataset, split
        self.augmentation, self.seed, self.device = augmentation, seed, torch.device(device)
        self.count = -(-len(split) // batch_size)
        self.epoch = 0
        self.labels = torch.from_numpy(split.labels).to(self.device)
        self.indices = torch.from_numpy(split.indices).to(self.device)
        on_host = self.device.type == "cpu"
        large = len(split) * split.shape.elements * split.source.itemsize > MAX_RESIDENT_BYTES
        self.resident = None if on_host or large else torch.from_numpy(split.images()).to(device)

    @property
    def sampler(self) -> "Batches":
        """Lightning tells a loader's sampler the epoch, so a resumed training shuffles alike."""
        return self

    batch_sampler = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        height, width, _ = self.split.shape
        order, moves = torch.arange(len(self.split)), None
        if self.augmentation:
            rng = generator(self.seed, "epoch", self.epoch)
            order = torch.from_numpy(rng.permutation(len(self.split)))
            moves = self.augmentation.draw(len(order), height, width, self.dataset.resizable, rng)
            moves = moves.to(self.device)
        self.epoch += 1
        # Batches of nearly equal size leave no tiny last one to upset batch norm.
        for positions in order.to(self.device).tensor_split(self.count):
            images = self._gather(positions)
            if moves is not None:
                images = _moved(images, moves[positions].long())
            images = images.float().sub_(self.dataset.offset).div_(self.dataset.scale)
            yield Batch(images.permute(0, 3, 1, 2), self.labels[positions], self.indices[positions])

    def _gather(self, positions: Tensor) -> Tensor:
        if self.resident is None:
            return torch.from_numpy(self.split.images(positions.cpu().numpy())).to(self.device)
        return self.resident[positions]


def _moved(images: Tensor, moves: Tensor) -> Tensor:
    count, height, width, channels = images.shape
    rows = moves[:, :height] + height * torch.arange(count, device=images.device)[:, None]
    images = images.view(-1, width, channels).index_select(0, rows.flatten())
    columns = moves[:, height:, None] * channels + torch.arange(channels, device=images.device)
    index = columns.view(count, 1, -1).expand(-1, height, -1)
    return images.view(count, height, -1).gather(2, index).view(count, height, width, channels)

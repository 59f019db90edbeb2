"""Whole-batch indexing and augmentation, in place of a DataLoader's work on each image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hwnas.data.augmentation import Augmentation
from hwnas.data.dataset import Dataset, Examples, Images
from hwnas.data.distortions import Framing, Moves, distorted, random_moves, reframed
from hwnas.support.seeding import generator

MAX_RESIDENT_BYTES = 2 << 30
MIXED_SHARE, HARD_SHARE = 0.75, 0.3
CLUTTER_WEIGHT = 4.0  # as good as four times as many, which would slow the training


class Extras(NamedTuple):
    """What a batch teaches beyond its labels.

    Attributes:
        images: More of them, with no label.
        beliefs: The chances that those should get, times their weight.
        maps: A teacher's NCHW descriptions, moved as the images were: of the batch's own images,
            and then of the first of the others.
        mixed: The share of each of the batch's own images that comes from the one before.
    """

    images: Tensor
    beliefs: Tensor
    maps: Tensor | None
    mixed: float = 0.0


@dataclass
class Batch:
    """A batch of examples. It unpacks as `images, labels`.

    Attributes:
        indices: Each example's place in the data as it was read, such as its row in `x_train`. With
            `proxy.hold_out`, the rows of `x_val` are numbered on from there.
        targets: The truth, for a task whose answer is not a class.
        framing: How an augmentation has moved the images away from their targets.
    """

    images: Tensor
    labels: Tensor
    indices: Tensor
    extras: Extras | None = None
    targets: Tensor | None = None
    framing: Framing | None = None

    @property
    def truth(self) -> Tensor:
        """What a task's loss compares with: the targets, or else the labels."""
        return self.labels if self.targets is None else self.targets

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        def sent(tensor: Any) -> Any:
            is_tensor = isinstance(tensor, Tensor)
            return tensor.to(device, non_blocking=non_blocking) if is_tensor else tensor

        extras = self.extras and Extras(*map(sent, self.extras))
        images, labels, indices = sent(self.images), sent(self.labels), sent(self.indices)
        framing = self.framing and Framing(*map(sent, self.framing))
        return Batch(images, labels, indices, extras, sent(self.targets), framing)

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.images, self.labels))

    def __getitem__(self, index: int) -> Tensor:
        return (self.images, self.labels)[index]

    def __len__(self) -> int:
        return 2


class HardRows:
    """The `rows` of a training split that a network now gets most wrong, of those that `is_open`
    marks. They stand in for some of the others that it marks."""

    def __init__(self, is_open: NDArray[np.bool_]) -> None:
        self.is_open, self.rows = is_open, np.zeros(0, np.int64)

    def among(self, rows: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        if not len(self.rows):
            return rows
        is_replaced = self.is_open[rows] & (rng.random(len(rows)) < HARD_SHARE)
        return np.where(is_replaced, rng.choice(self.rows, len(rows)), rows)


class Batches:
    """Normalized channels-last batches of a split. With an augmentation they are for training:
    shuffled, and with up to `unlabelled` of the data's unlabelled pictures each. Given the
    training's `steps`, mixing ends early, so that the network ends on pictures as they are.
    Batches of fewer than `least` examples are filled up with others of the epoch."""

    def __init__(
        self,
        dataset: Dataset,
        split: Examples,
        batch_size: int,
        augmentation: Augmentation | None = None,
        seed: int = 0,
        device: torch.device | str = "cpu",
        unlabelled: int = 0,
        steps: float = math.inf,
        least: int = 0,
        hard: HardRows | None = None,
    ) -> None:
        self.dataset, self.split = dataset, split
        self.augmentation, self.seed, self.device = augmentation, seed, torch.device(device)
        self.count = -(-len(split) // batch_size)
        self._least, self._hard = least, hard
        self.epoch, self._mixed_epochs = 0, MIXED_SHARE * steps / self.count
        self._unlabelled = min(unlabelled, -(-len(dataset.unlabelled or ()) // self.count))
        self.labels = torch.from_numpy(split.labels).to(self.device)
        self.indices = torch.from_numpy(split.indices).to(self.device)
        self._targets = None if split.targets is None else self._sent(split.targets)
        on_host = self.device.type == "cpu"
        large = len(split) * split.shape.elements * split.source.itemsize > MAX_RESIDENT_BYTES
        self.resident = None if on_host or large else torch.from_numpy(split.images()).to(device)

    @property
    def sampler(self) -> "Batches":
        """Stands in for a sampler, so that Lightning sets the epoch and a resume shuffles alike."""
        return self

    batch_sampler = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        order, moves = np.arange(len(self.split)), None
        rng = generator(self.seed, "epoch", self.epoch)
        if self.augmentation:
            order = self.split.kind.drawn(self.split, rng)
            on_stored = self.split.kind.on_stored(self.augmentation)
            moves = self._moves(on_stored, len(order), rng)
        self.epoch += 1
        for rows, made in self._parts(order, rng):
            positions, extras, framing = torch.from_numpy(rows).to(self.device), None, None
            if self.augmentation and moves is not None:
                images = self._gather(positions) if made is None else self._sent(made)
                extras = self._extras(on_stored, rows, rng)
                own = moves.of(positions)
                images, extras, framing = self._changed(on_stored, images, own, extras, rng)
            else:
                images = self._normalized(self._gather(positions).float().permute(0, 3, 1, 2))
            targets = None if self._targets is None else self._targets[positions]
            labels, indices = self.labels[positions], self.indices[positions]
            yield Batch(images, labels, indices, extras, targets, framing)

    def _parts(
        self, order: NDArray[np.int64], rng: np.random.Generator
    ) -> Iterator[tuple[NDArray[np.int64], Images | None]]:
        """Each batch's rows, and its examples where their kind makes them afresh."""
        split, augmentation, everyone = self.split, self.augmentation, np.arange(len(order))

        def made(places: NDArray[np.int64]) -> Images | None:
            if self._hard:
                order[places] = self._hard.among(order[places], rng)
            rows = order[places]
            return split.kind.varied(split, rows, augmentation, rng) if augmentation else None

        # Batches of nearly equal size leave no tiny last one to upset batch norm.
        parts = np.array_split(everyone, self.count)
        if len(parts[-1]) >= self._least:
            for places in parts:
                own_images = made(places)
                yield order[places], own_images
            return
        # Making an example costs more than training on it, so batches share those of the epoch.
        pieces = [piece for places in parts if (piece := made(places)) is not None]
        images = np.concatenate(pieces) if pieces else None
        for own in parts:
            places = np.r_[own, rng.permutation(np.delete(everyone, own))][: self._least]
            yield order[places], None if images is None else images[places]

    def _changed(
        self,
        augmentation: Augmentation,
        images: Tensor,
        moves: Moves,
        extras: Extras | None,
        rng: np.random.Generator,
    ) -> tuple[Tensor, Extras | None, Framing]:
        """Augments a batch and its extra images alike, so that no change gives those away."""
        own, height, width, _ = images.shape
        if extras:
            more = self._moves(augmentation, len(extras.images), rng)
            images = torch.cat([images, extras.images])
            moves = Moves(*(torch.cat(pair) for pair in zip(moves, more, strict=True)))
        images = moves.applied(images).float().permute(0, 3, 1, 2)
        images, views = distorted(augmentation, images, rng)
        images, (views, shifts) = self._normalized(images), moves.behind(views, height, width)
        if extras and (maps := extras.maps) is not None:
            extras = extras._replace(maps=reframed(maps, views[: len(maps)], *maps.shape[2:]))
        if extras and augmentation.mixing and self.epoch <= self._mixed_epochs:
            share = float(rng.beta(augmentation.mixing, augmentation.mixing))
            extras = extras._replace(mixed=min(share, 1 - share))
            _mix(images, extras, own, self._unlabelled)
        extras = extras and extras._replace(images=images[own:])
        return images[:own], extras, Framing(views[:own], shifts[:own])

    def _normalized(self, images: Tensor) -> Tensor:
        if self.dataset.bounds:
            images = images.clamp_(*self.dataset.bounds)
        return images.sub_(self.dataset.offset).div_(self.dataset.scale)

    def _moves(self, augmentation: Augmentation, count: int, rng: np.random.Generator) -> Moves:
        moves = random_moves(
            augmentation, count, *self.split.shape[:2], self.dataset.resizable, rng
        )
        return Moves(*(tensor.to(self.device) for tensor in moves))

    def _extras(
        self, augmentation: Augmentation, rows: NDArray[np.int64], rng: np.random.Generator
    ) -> Extras | None:
        """A batch's clutter, unlabelled pictures and teacher's maps, before augmentation."""
        if self.split.maps is None and not (augmentation.clutter or augmentation.mixing):
            return None
        classes, images = len(self.dataset.class_names), self.split.images(rows[:0])
        if count := math.ceil((len(rows) + self._unlabelled) * (augmentation.clutter or 0)):
            images = (stock := self.split.kind.clutter(self.split.shape))[
                rng.integers(len(stock), size=count)
            ]
        beliefs = np.full((count, classes), CLUTTER_WEIGHT / classes, np.float32)
        maps = None if self.split.maps is None else self.split.maps[rows]
        if maps is not None and (pool := self.dataset.unlabelled):
            assert pool.beliefs is not None and pool.maps is not None
            some = rng.integers(len(pool), size=self._unlabelled)
            images = np.concatenate([pool.images(some), images])
            beliefs = np.concatenate([pool.beliefs[some], beliefs])
            maps = np.concatenate([maps, pool.maps[some]])
        return Extras(
            torch.from_numpy(images).to(self.device),
            torch.from_numpy(beliefs).to(self.device),
            None if maps is None else torch.from_numpy(maps).to(self.device, torch.float32),
        )

    def _gather(self, positions: Tensor) -> Tensor:
        if self.resident is None:
            return self._sent(self.split.images(positions.cpu().numpy()))
        return self.resident[positions]

    def _sent(self, images: Images) -> Tensor:
        return torch.from_numpy(images).to(self.device)


def _mix(images: Tensor, extras: Extras, own: int, unlabelled: int) -> None:
    """Mixup in place, of the labelled and the unlabelled each among themselves, not of clutter."""
    groups = [slice(own), slice(own, own + unlabelled)]
    wholes = [images] if extras.maps is None else [images, extras.maps]
    for part in (
        *(whole[group] for whole in wholes for group in groups),
        extras.beliefs[:unlabelled],
    ):
        part.lerp_(part.roll(1, 0), extras.mixed)

"""Decodes any LightningDataModule once, so that it trains as fast as the built-in data."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from hwnas.data.base import ImageData, Resize
from hwnas.data.batches import Batch
from hwnas.data.dataset import Dataset, Examples, make_dataset
from hwnas.support.errors import HwnasError, require

MAX_BYTES = 8 << 30


def as_image_data(data: LightningDataModule) -> "ImageData | Decoded":
    return data if isinstance(data, ImageData) else Decoded(data)


class Decoded:
    """Offers what `ImageData` does."""

    resize: Resize = "stretch"

    def __init__(self, data: LightningDataModule) -> None:
        self._data, self._name = data, type(data).__name__

    @cached_property
    def dataset(self) -> Dataset:
        data = self._data
        require(is_overridden("train_dataloader", data), f"{self._name} has no train_dataloader.")
        with _repeatable():
            data.prepare_data()
            data.setup("fit")
            train = _decode(data.train_dataloader())
            has_validation = is_overridden("val_dataloader", data)
            validation = _decode(data.val_dataloader()) if has_validation else None
        classes = max(int(split.labels.max()) for split in (train, validation) if split) + 1
        return make_dataset(train, validation, tuple(map(str, range(classes))))

    @cached_property
    def test_split(self) -> Examples:
        require(
            is_overridden("test_dataloader", self._data),
            f"{self._name} has no test_dataloader, so there is nothing to score the winner on. Add "
            "one; the search need not run again.",
        )
        shape = self.dataset.train.shape
        with _repeatable():
            self._data.setup("test")
            test = _decode(self._data.test_dataloader())
        require(test.shape == shape, "The test images differ in shape from the others.")
        return test


@contextmanager
def _repeatable() -> Iterator[None]:
    """Shuffling must not change the data's digest from run to run."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def _decode(loader: Iterable[Any]) -> Examples:
    images, labels, size = [], [], 0
    for batch in loader:
        match tuple(batch) if isinstance(batch, Batch) else batch:
            case (torch.Tensor(ndim=4) as x, torch.Tensor(ndim=1) as y) if y.min() >= 0:
                x = x if x.dtype == torch.uint8 else x.float()
                images.append(x.permute(0, 2, 3, 1).numpy())
                labels.append(y.numpy())
            case _:
                raise HwnasError(
                    "A DataModule's batches must be pairs of NCHW images and class indices."
                )
        size += images[-1].nbytes
        require(size <= MAX_BYTES, "The DataModule yields more than the limit of 8 GiB a split.")
    require(
        len({batch.shape[1:] for batch in images}) == 1,
        "A DataModule must yield at least one batch, and images of one shape.",
    )
    return Examples.of(np.concatenate(images), np.concatenate(labels))

"""Decodes any LightningDataModule once, so that it trains as fast as the built-in data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from hwnas.data.base import ImageData
from hwnas.data.dataset import Dataset, Split, make_dataset
from hwnas.support.errors import HwnasError, require

MAX_BYTES = 8 << 30


def load_dataset(data: LightningDataModule) -> Dataset:
    if isinstance(data, ImageData):
        return data.dataset
    require(
        is_overridden("train_dataloader", data), f"{type(data).__name__} has no train_dataloader."
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # shuffling must not change the fingerprint from run to run
        data.prepare_data()
        data.setup("fit")
        train = _decode(data.train_dataloader())
        has_validation = is_overridden("val_dataloader", data)
        validation = _decode(data.val_dataloader()) if has_validation else None
    classes = max(int(split.labels.max()) for split in (train, validation) if split) + 1
    return make_dataset(train, validation, tuple(map(str, range(classes))))


def load_test_split(data: LightningDataModule, dataset: Dataset) -> Split:
    if isinstance(data, ImageData):
        return data.test_split
    require(
        is_overridden("test_dataloader", data),
        f"{type(data).__name__} has no test_dataloader, so there is nothing to score the winner "
        "on. Add one; the search need not run again.",
    )
    data.setup("test")
    test = _decode(data.test_dataloader())
    require(test.shape == dataset.train.shape, "The test images differ in shape from the others.")
    return test


def _decode(loader: Iterable[Any]) -> Split:
    images, labels, size = [], [], 0
    for batch in loader:
        match batch:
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
    return Split.of(np.concatenate(images), np.concatenate(labels))

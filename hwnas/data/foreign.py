"""Decodes any LightningDataModule once, so that it trains as fast as the built-in data."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from numpy.typing import NDArray

from hwnas.data.arrays.glitches import bounded, require_finite
from hwnas.data.arrays.labels import ROLES, class_indices, class_names, classes_in, plain_labels
from hwnas.data.base import DataReader, ReaderVersion
from hwnas.data.batches import Batch
from hwnas.data.dataset import Dataset, Examples, Images
from hwnas.data.findings import Finding
from hwnas.data.splitting.remembered import Remembered
from hwnas.data.splitting.splits import Source, Splits
from hwnas.runs.events import Header
from hwnas.runs.upgrades import restore_defaults
from hwnas.support.errors import HwnasError, require

MAX_BYTES = 8 << 30
_REMEDY = "yield them as uint8, or save them for --data=Arrays --data.kind=pictures"
_KEYS = {"x": ROLES["x"] | {"img", "input", "pixel_values"}, "y": ROLES["y"] | {"class", "cls"}}


def as_reader(
    data: LightningDataModule,
    begun: Header | None = None,
    earlier: Remembered | None = None,
    labelling: str | None = None,
) -> DataReader:
    """Any DataModule as a reader. A run that has `begun` splits it as it did then, and what an
    `earlier` run had stays in its splits. Without a `labelling`, the files tell theirs."""
    ours = data if isinstance(data, DataReader) else Decoded(data)
    ours = ours.after(earlier) if earlier else ours
    if begun:
        restore_defaults([ours], begun)
    return ours.labelled(labelling) if labelling else ours


class Decoded(DataReader):
    """Reads another DataModule's batches. Its test split is read only when it is asked for."""

    reader: ReaderVersion | None = None
    _carves_test = False

    def __init__(self, data: LightningDataModule) -> None:
        super().__init__()
        self._data, self._name = data, type(data).__name__

    @cached_property
    def _without_test(self) -> Splits:
        return self._as_labelled(lambda: self._split(self._fitting[0]))

    @property
    def dataset(self) -> Dataset:
        return self._without_test.dataset

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self._without_test.findings

    def read(self) -> Source:
        source, values = self._fitting
        if is_overridden("test_dataloader", self._data):
            with _repeatable():
                self._data.setup("test")
                test = self._examples("test_dataloader", values)[0]
            require(
                test.shape == source.train.shape, "The test images differ in shape from the others."
            )
            source = replace(source, test=test)
        return source

    @property
    def test_split(self) -> Examples:
        if (test := self.splits.test) is None:
            raise HwnasError(
                f"{self._name} has no test_dataloader, so there is nothing to score the winner on. "
                "Add one; the search need not run again."
            )
        return test

    @cached_property
    def _fitting(self) -> tuple[Source, NDArray[Any]]:
        """The training and validation splits, and the label that each class has in the batches."""
        data, validation = self._data, None
        require(is_overridden("train_dataloader", data), f"{self._name} has no train_dataloader.")
        with _repeatable():
            data.prepare_data()
            data.setup("fit")
            train, values = self._examples("train_dataloader", None)
            if is_overridden("val_dataloader", data):
                validation = self._examples("val_dataloader", values)[0]
                require(
                    validation.shape == train.shape,
                    "The validation images differ in shape from the training images.",
                )
        return Source(class_names(values, None), train, validation, remedy=_REMEDY), values

    def _examples(self, loader: str, values: NDArray[Any] | None) -> tuple[Examples, NDArray[Any]]:
        batches = getattr(self._data, loader)()
        try:
            images, labels = _decode(batches)
            require_finite(loader, images)
            own = self.labelling.of_array(loader, labels)
            labels = own.strata if own else plain_labels(loader, labels)
            values = classes_in(labels) if values is None else values
            indices = class_indices(loader, labels, values)
            return Examples.of(images, indices, own.rows if own else None), values
        except HwnasError as error:
            error.args = (f"{self._name}: {error}",)  # its type may name another labelling
            raise

    def _split(self, source: Source) -> Splits:
        return super()._split(source if self.reader else bounded(source))


@contextmanager
def _repeatable() -> Iterator[None]:
    """Seeds a loader's shuffling, so that the data's digest is the same in every run."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def _decode(loader: Iterable[Any]) -> tuple[Images, NDArray[Any]]:
    images, labels, size = [], [], 0
    for batch in loader:
        x, y = _pair(batch)
        x = x if x.dtype == torch.uint8 else x.float()
        images.append(x.detach().cpu().numpy())
        labels.append(y.detach().cpu().numpy() if isinstance(y, torch.Tensor) else np.asarray(y))
        require(
            labels[-1].shape[:1] == x.shape[:1],
            f"a batch has {len(x)} images, but labels of shape {labels[-1].shape}.",
        )
        size += images[-1].nbytes
        require(size <= MAX_BYTES, "it yields more than the limit of 8 GiB a split.")
    require(
        len({batch.shape[1:] for batch in images}) == 1,
        "it must yield at least one batch, and images of one shape.",
    )
    whole = np.concatenate([b[..., None] if b.ndim == 3 else np.moveaxis(b, 1, 3) for b in images])
    return whole, np.concatenate(labels)


def _pair(batch: Any) -> tuple[torch.Tensor, Any]:
    """A batch's images and labels. Anything else in it, such as names, is left."""
    if isinstance(batch, Mapping):
        keys = [[key for key in batch if str(key).lower() in _KEYS[role]] for role in "xy"]
        require(
            [*map(len, keys)] == [1, 1],
            "a batch that is a dict needs one key for images and one for labels, such as 'image' "
            f"and 'label'. Its keys are: {', '.join(map(str, batch))}.",
        )
        batch = [batch[key] for (key,) in keys]
    match tuple(batch) if isinstance(batch, Batch) else batch:
        case (torch.Tensor(ndim=3 | 4) | np.ndarray(ndim=3 | 4) as x, y, *_):
            return torch.as_tensor(x), y
    raise HwnasError("its batches must be pairs or dicts of NCHW images and their labels.")

"""The base of the built-in DataModules."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from lightning import LightningDataModule

from hwnas.data.batches import Augmentation, Batches
from hwnas.data.dataset import VALIDATION_FRACTION, Dataset, Examples, make_dataset, require_images
from hwnas.support.errors import require
from hwnas.support.parts import Part, arguments_of

TEST_FRACTION = 0.15
BATCH_SIZE = 64
Resize = Literal["stretch", "center_crop"]


@dataclass(frozen=True)
class Source:
    """A data set as it is stored. Splits that it lacks are carved from `train`."""

    class_names: tuple[str, ...]
    train: Examples
    validation: Examples | None = None
    test: Examples | None = None
    notes: tuple[str, ...] = ()


class ImageData(Part, LightningDataModule, ABC):
    resize: Resize = "stretch"
    """How a picture of another shape becomes an input."""

    def __init__(
        self, validation_fraction: float = VALIDATION_FRACTION, split_seed: int = 0
    ) -> None:
        """
        Args:
            validation_fraction: The share of the training images, up to 5,000 of them, that is
                held out for validation where the data has no such split.
            split_seed: Seeds the carving of splits.
        """
        super().__init__()
        require(
            0 < validation_fraction <= 0.5,
            f"data.validation_fraction must lie in (0, 0.5], not {validation_fraction}.",
        )
        self.validation_fraction, self.split_seed = validation_fraction, split_seed

    def __str__(self) -> str:
        """Lightning's own would read all the data, and takes `Batches` for a list of loaders."""
        arguments = (f"{name}={value!r}" for name, value in (arguments_of(self) or {}).items())
        return f"{type(self).__name__}({', '.join(arguments)})"

    @abstractmethod
    def read(self) -> Source: ...

    @cached_property
    def _source(self) -> Source:
        source = self.read()
        if source.test is not None:
            return source
        count = round(TEST_FRACTION * len(source.train))
        require_images(source.train, source.class_names, 3 if source.validation is None else 2)
        test, train = source.train.divide(count, self.split_seed, "test")
        return replace(source, train=train, test=test)

    @cached_property
    def dataset(self) -> Dataset:
        """The training and validation splits: all that a search sees."""
        source = self._source
        dataset = make_dataset(
            source.train,
            source.validation,
            source.class_names,
            self.validation_fraction,
            self.split_seed,
        )
        return replace(dataset, notes=source.notes + dataset.notes)

    @property
    def test_split(self) -> Examples:
        assert self._source.test is not None
        return self._source.test

    def train_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.train, BATCH_SIZE, Augmentation())

    def val_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.validation, BATCH_SIZE)

    def test_dataloader(self) -> Batches:
        return Batches(self.dataset, self.test_split, BATCH_SIZE)

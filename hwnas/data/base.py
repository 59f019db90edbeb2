"""The base of the DataModules that read a data set whole."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, Self, get_args

from lightning import LightningDataModule

from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import VALIDATION_FRACTION, Dataset, Examples
from hwnas.data.findings import Finding
from hwnas.data.kinds import Resize as Resize
from hwnas.data.splitting.remembered import Remembered
from hwnas.data.splitting.splits import Grouping, Source, Splits
from hwnas.support.errors import require
from hwnas.support.parts import Part, arguments_of

BATCH_SIZE = 64
ReaderVersion = Literal["0.5"]


class DataReader(Part, LightningDataModule, ABC):
    """Implement `read`. The splits, the audit and the loaders follow from what it returns."""

    resize: Resize = "stretch"
    """How a picture of another shape becomes an input."""
    unlabelled: str | None = None
    _earlier: Remembered | None = None
    _carves_test = True

    def __init__(
        self,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        grouping: Grouping | None = None,
    ) -> None:
        """
        Args:
            validation_fraction: The share of the training examples, up to 5,000 of them, that is
                held out for validation where the data has no such split.
            split_seed: Seeds the carving of splits.
            grouping: `auto`, which null means, keeps copies and near-copies in one split.
                `report` only tells of them, and `none` does not look.
        """
        super().__init__()
        require(
            0 < validation_fraction <= 0.5,
            f"data.validation_fraction must lie in (0, 0.5], not {validation_fraction}.",
        )
        require(
            grouping in (None, *get_args(Grouping)),
            f"data.grouping must be one of {', '.join(get_args(Grouping))}, not {grouping!r}.",
        )
        self.validation_fraction, self.split_seed = validation_fraction, split_seed
        self.grouping = grouping

    def __str__(self) -> str:
        """The class and its arguments. Lightning's own text would read all the data."""
        given = (arguments_of(self) or {}).items()
        arguments = (f"{name}={value!r}" for name, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"

    @abstractmethod
    def read(self) -> Source:
        """The examples as they are stored. It is called once."""

    @cached_property
    def splits(self) -> Splits:
        return self._split(self.read())

    def _split(self, source: Source) -> Splits:
        fraction, grouping = self.validation_fraction, self.grouping or "auto"
        return Splits(source, fraction, self.split_seed, grouping, self._carves_test, self._earlier)

    def after(self, earlier: Remembered) -> Self:
        """A copy that keeps the examples of an earlier run in their splits."""
        other = copy.copy(self)
        other.__dict__ = {k: v for k, v in vars(self).items() if not isinstance(v, Splits)}
        other._earlier = earlier
        return other

    @property
    def dataset(self) -> Dataset:
        """The training and validation splits: all that a search sees."""
        return self.splits.dataset

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.splits.findings

    @property
    def test_split(self) -> Examples:
        assert self.splits.test is not None
        return self.splits.test

    def read_unlabelled(self) -> Examples | None:
        """Examples that only a teacher can say anything of."""
        return None

    def train_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.train, BATCH_SIZE, Augmentation())

    def val_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.validation, BATCH_SIZE)

    def test_dataloader(self) -> Batches:
        return Batches(self.dataset, self.test_split, BATCH_SIZE)

"""The base of the DataModules that read a data set whole."""

from lightning import LightningDataModule

from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.reading import Reader
from hwnas.data.reading import ReaderVersion as ReaderVersion

BATCH_SIZE = 64


class DataReader(Reader, LightningDataModule):
    """Implement `read`. The splits, the audit and the loaders follow from what it returns."""

    def train_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.train, BATCH_SIZE, Augmentation())

    def val_dataloader(self) -> Batches:
        return Batches(self.dataset, self.dataset.validation, BATCH_SIZE)

    def test_dataloader(self) -> Batches:
        return Batches(self.dataset, self.test_split, BATCH_SIZE)

"""Public data sets: scikit-learn's digits, and torchvision's downloads."""

from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from platformdirs import user_cache_path

from hwnas.data.base import DataReader
from hwnas.data.dataset import VALIDATION_FRACTION, Examples
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.events import notify
from hwnas.support.errors import HwnasError


class Digits(DataReader):
    """1,797 handwritten digits of 8x8 pixels, embedded in scikit-learn."""

    def read(self) -> Source:
        from sklearn.datasets import load_digits  # slow, and only this reader needs it

        digits = load_digits()
        images = np.round(digits.images * 255 / 16).astype(np.uint8)[..., None]
        return Source(tuple(map(str, digits.target_names)), Examples.of(images, digits.target))


class _Torchvision(DataReader):
    torchvision_name: ClassVar[str]
    megabytes: ClassVar[int]

    def __init__(
        self,
        root: str | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        grouping: Grouping | None = None,
    ) -> None:
        """
        Args:
            root: Where torchvision keeps the download. Null is the user's cache folder.
            validation_fraction: The share of the training images, up to 5,000 of them, that is held
                out for validation.
            split_seed: Seeds the random choice of that share.
            grouping: `auto` or null keeps copies and near-copies in one split. `report` only
                reports them, and `none` does not look for them.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        self.root = root

    def read(self) -> Source:
        root = Path(self.root).expanduser() if self.root else user_cache_path("hwnas") / "data"
        try:
            train, test = self._parts(root)
        except Exception as error:  # torchvision raises many kinds for a bad link or file
            cause = " ".join(str(error).split())[:300]
            raise HwnasError(
                f"{self.torchvision_name} could not be downloaded or read in {root} ({cause}). "
                "Check the connection, or set --data.root to a folder that holds torchvision's "
                "files. The data set Digits needs no download."
            ) from error
        splits = []
        for part in (train, test):
            images = np.asarray(part.data)
            splits.append(
                Examples.of(images.reshape(*images.shape[:3], -1), np.asarray(part.targets))
            )
        return Source(tuple(train.classes), splits[0], test=splits[1])

    def _parts(self, root: Path) -> list[Any]:
        """The training set and the test set, downloaded if they are not there."""
        from torchvision import datasets  # takes seconds, and most runs never need it

        kind = getattr(datasets, self.torchvision_name)
        with suppress(RuntimeError):  # its files are missing or incomplete
            return [kind(root, train=part) for part in (True, False)]
        notify(f"Downloading {self.torchvision_name} ({self.megabytes} MB) to {root}.")
        return [kind(root, train=part, download=True) for part in (True, False)]


class MNIST(_Torchvision):
    """70,000 handwritten digits of 28x28 pixels."""

    torchvision_name, megabytes = "MNIST", 12


class FashionMNIST(_Torchvision):
    """70,000 grey pictures of clothes of 28x28 pixels."""

    torchvision_name, megabytes = "FashionMNIST", 31


class CIFAR10(_Torchvision):
    """60,000 colour photos of 32x32 pixels in 10 classes."""

    torchvision_name, megabytes = "CIFAR10", 170


class CIFAR100(_Torchvision):
    """60,000 colour photos of 32x32 pixels in 100 classes."""

    torchvision_name, megabytes = "CIFAR100", 169

"""Examples whose answer is no class."""

from dataclasses import replace

import numpy as np
import pytest

import hwnas
from hwnas.data import Augmentation
from hwnas.data.base import DataReader
from hwnas.data.batches import Batches
from hwnas.data.dataset import Examples
from hwnas.data.splitting import holding_out
from hwnas.data.splitting.splits import Source


class Measured(DataReader):
    """Each example's target is its first pixel."""

    def __init__(self, strata: int = 1, grouped: bool = False):
        super().__init__()
        self.strata, self.grouped = strata, grouped

    def read(self):
        images = np.random.default_rng(0).integers(256, size=(200, 8, 8, 1), dtype=np.uint8)
        images[1] = images[0]
        labels = (np.arange(200) == 0) * (self.strata - 1)
        examples = Examples.of(images, labels, images[:, 0, 0].astype(np.float32))
        keys = [f"object {i // 5}" for i in range(200)] * self.grouped
        return Source(("all", "rare")[: self.strata], examples, keys=keys)


@pytest.mark.parametrize("reader", [Measured(), Measured(2), Measured(grouped=True)])
def test_targets_follow_their_examples_and_no_finding_is_about_classes(reader):
    dataset = holding_out.for_training(reader.dataset)
    assert len(dataset.validation) < len(reader.dataset.validation)
    for split in dataset.train, dataset.validation, reader.splits.scored[0]:
        np.testing.assert_array_equal(split.targets, split.images()[:, 0, 0])
    for batch in Batches(dataset, dataset.train, 16, Augmentation(shift=0)):
        images, _ = batch
        np.testing.assert_array_equal(batch.to("cpu").targets, 128 * images[:, :, 0, 0])
    assert "class" not in hwnas.inspect(reader).text() + reader.splits.scored[1]


def test_targets_enter_the_digest():
    dataset = Measured().dataset
    other = replace(dataset.train, targets=dataset.train.targets + 1)
    assert dataset.digest(other) != dataset.digest(dataset.train)

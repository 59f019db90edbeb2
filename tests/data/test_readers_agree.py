"""The same images and labels give the same data from an archive and from a DataModule."""

import numpy as np
import pytest
import torch
from lightning import LightningDataModule

import hwnas
from hwnas import HwnasError
from hwnas.data import Arrays
from hwnas.data.foreign import as_reader
from tests.data.scenes import finding, scene

X, Y = np.stack([scene(number, (12, 10)) for number in range(60)]), np.arange(60) % 3


class Mine(LightningDataModule):
    def __init__(self, batch, x=X, y=Y):
        super().__init__()
        self.batch, self.x, self.y = batch, torch.from_numpy(x).permute(0, 3, 1, 2), y

    def train_dataloader(self):
        return [self.batch(self.x[i : i + 16], self.y[i : i + 16]) for i in range(0, 48, 16)]

    def test_dataloader(self):
        return [self.batch(self.x[46:], self.y[46:])]


@pytest.mark.parametrize(
    ("labels", "batch"),
    [
        (Y + 1, lambda x, y: (x, torch.tensor(y))),
        (2 * Y - 1, lambda x, y: (x, torch.tensor(y)[:, None].float())),
        (np.eye(3)[Y], lambda x, y: (x, torch.tensor(y))),
        (np.array(["a", "b", "é"])[Y], lambda x, y: (x, tuple(y.tolist()))),
        (Y, lambda x, y: {"image": x, "label": torch.tensor(y), "path": ["p"] * len(y)}),
        (Y, lambda x, y: {"pixel_values": x, "labels": torch.tensor(y)}),
        (Y, lambda x, y: (x.numpy(), y, "a third thing")),
    ],
    ids=["1 to 3", "a column", "one-hot", "names", "dict", "transformers", "triple"],
)
def test_labels_and_batches(labels, batch):
    np.savez("data.npz", x=X[:48], y=labels[:48], x_test=X[46:], y_test=labels[46:])
    ours, theirs = Arrays("data.npz"), as_reader(Mine(batch, y=labels))
    assert theirs.dataset.class_names == ours.dataset.class_names
    assert theirs.dataset.digest() == ours.dataset.digest()
    assert theirs.test_split.labels.tolist() == Y[46:].tolist()
    assert theirs.test_split.leaked_count == finding(ours, "test_leak").count == 2


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (lambda x, y: {"picture": x, "kind": y}, "Its keys are: picture, kind"),
        (lambda x, y: x, "pairs or dicts"),
        (lambda x, y: (x, y[:3]), r"16 images, but labels of shape \(3,\)"),
        (lambda x, y: (x, y + 0.5), "whole numbers"),
        (lambda x, y: (x * np.nan, y), "NaN"),
    ],
)
def test_batches_that_cannot_work(batch, cause):
    with pytest.raises(HwnasError, match=f"Mine: .*{cause}"):
        _ = as_reader(Mine(batch), labelling="classes").dataset


@pytest.mark.usefixtures("brief_preparation")
def test_large_float_photos_get_the_remedy_that_works():
    x = np.stack([scene(number, (224, 224)) for number in range(12)]) / np.float32(255)
    np.savez("data.npz", x=x, y=Y[:12])
    keys = {"data": "Arrays", "data.path": "data.npz", "target.name": "stm32f401re"}
    keys |= {"executor": "Serial", "max_evaluations": 1, "trainer.max_epochs": 1}
    with pytest.raises(HwnasError, match=r"ram_kb.*set --data\.kind=pictures") as caught:
        hwnas.fit("deploy", keys)
    assert "Raise the limit" not in str(caught.value)
    assert hwnas.fit("deploy", keys | {"data.kind": "pictures"}).evaluated == 1

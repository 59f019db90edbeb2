import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, TensorDataset
from torchvision import datasets

from hwnas import HwnasError
from hwnas.architecture import Shape, TaskShape
from hwnas.data import MNIST, Arrays, Digits
from hwnas.data.arrays import npz
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.foreign import as_reader
from hwnas.events import listening
from hwnas.tasks import Classify

X = np.random.default_rng(0).integers(0, 256, size=(60, 12, 10, 3), dtype=np.uint8)
Y = np.arange(60) % 3


def load(channels="auto", **arrays):
    np.savez("data.npz", **arrays)
    return Arrays("data.npz", channels)


def test_splits_are_disjoint_stratified_and_seeded():
    data = Digits()
    splits = data.dataset.train, data.dataset.validation, data.test_split
    assert sorted(np.concatenate([split.rows for split in splits])) == list(range(1797))
    assert np.ptp(np.bincount(splits[1].labels)) <= 2
    assert data.dataset.digest() == Digits().dataset.digest()
    assert data.dataset.digest() != Digits(split_seed=1).dataset.digest()


def test_the_test_split_does_not_reach_a_search():
    first = load(x_train=X, y_train=Y, x_test=X[:9], y_test=Y[:9]).dataset.digest()
    assert first == load(x_train=X, y_train=Y, x_test=255 - X[:6], y_test=Y[:6]).dataset.digest()


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "Y": Y[:, None].astype(np.float32)},
        {"train_images": X.transpose(0, 3, 1, 2), "train_labels": np.eye(3)[Y]},
        {"arr_0": X.astype(np.int64), "arr_1": Y * 5 + 1},
        {"x_train": np.asfortranarray(X), "y_train": np.array(["a", "b", "é"])[Y]},
        {"x_train": X, "y_train": np.array([b"a", b"b", b"c"])[Y], "extra": np.array([{}])},
    ],
)
def test_arrays_as_people_save_them(arrays):
    assert (
        load(**arrays).labelled("classes").dataset.digest()
        == load(x_train=X, y_train=Y).dataset.digest()
    )


def test_large_arrays_are_mapped_from_disk(monkeypatch):
    expected = load(x_train=X, y_train=Y).dataset.digest()
    monkeypatch.setattr(npz, "IN_MEMORY_BYTES", 1000)
    dataset = Arrays("data.npz").dataset
    assert isinstance(dataset.train.source, np.memmap)
    assert dataset.digest() == expected


@pytest.mark.parametrize(("mean", "as_read"), [(-36, -3), (-240, 0)])
def test_spectrograms_are_scaled_and_centred_only_if_far_from_zero(mean, as_read):
    dataset = load(x=np.random.default_rng(0).normal(mean, 12, (60, 49, 10)), y=Y).dataset
    images, _ = next(iter(Batches(dataset, dataset.train, 100)))
    assert images.shape[1:] == (1, 49, 10)
    assert (images.mean(), images.std()) == pytest.approx((as_read, 1), abs=0.03)


def test_imbalance_changes_the_metric_and_says_so():
    dataset = load(x=X, y=(np.arange(60) < 8).astype(int), class_names=["ok", "crack"]).dataset
    assert dataset.balanced_metric
    assert "'crack'" in dataset.notes[0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x_train": X}, "one array of images and one of labels"),
        ({"x": X, "y": Y[:50]}, "60 images but 'y' has 50"),
        ({"x": X.reshape(60, -1), "y": Y}, "Reshape"),
        ({"x": X * np.nan, "y": Y}, "NaN"),
        ({"x": X, "y": Y + 0.5}, "whole numbers"),
        ({"x": X, "y": Y * 0}, "two classes"),
        ({"x": X, "y": np.r_[Y[1:], 7]}, "fewer than 3 training examples: 7"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X, "y": Y, "x_test": X[:, 1:], "y_test": Y}, "training images are"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 1}, "labels that training lacks"),
    ],
)
def test_bad_arrays(arrays, cause):
    with pytest.raises(HwnasError, match=cause):
        load(**arrays).labelled("classes").dataset.digest()


@pytest.fixture
def mnist_mirror(tmp_path, monkeypatch):
    """torchvision's real download code, pointed at a server on the loopback interface."""
    resources = []
    for name, _ in datasets.MNIST.resources:
        array = X[..., 0] if "images" in name else (np.arange(60) % 10).astype(np.uint8)
        header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
        (tmp_path / name).write_bytes(content := gzip.compress(header + array.tobytes()))
        resources.append((name, hashlib.md5(content).hexdigest()))
    monkeypatch.setattr(datasets.MNIST, "resources", resources)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield tmp_path
        server.shutdown()


def test_download(mnist_mirror):
    data, events = MNIST("downloads"), []
    with listening(events.append):
        assert Classify().shape(data.dataset) == TaskShape(Shape(12, 10, 1), 10)
        MNIST("downloads").read()
    assert [event.text for event in events] == ["Downloading MNIST (12 MB) to downloads."]
    assert np.array_equal(data.test_split.images()[..., 0], X[..., 0])


def test_failed_download(mnist_mirror):
    next(mnist_mirror.glob("t10k-images*")).unlink()
    with pytest.raises(HwnasError, match=r"MNIST could not be downloaded.*Digits needs no"):
        MNIST("downloads").read()


def test_any_datamodule_is_decoded_the_same_way_each_time():
    class Mine(LightningDataModule):
        def train_dataloader(self):
            images = torch.from_numpy(X).permute(0, 3, 1, 2) / 255
            return DataLoader(TensorDataset(images, torch.from_numpy(Y)), 16, shuffle=True)

    dataset = as_reader(Mine()).dataset
    assert (Classify().shape(dataset), len(dataset.train), len(dataset.validation)) == (
        TaskShape(Shape(12, 10, 3), 3),
        48,
        12,
    )
    assert dataset.digest() == as_reader(Mine()).dataset.digest()


def test_augmented_images_are_shifted_or_mirrored_originals():
    dataset = load(x=X[:3].repeat(40, axis=0), y=Y[:3].repeat(40)).dataset
    used = set()
    for images, labels in Batches(dataset, dataset.train, 16, Augmentation(0.1, flip=True)):
        for image, label in zip((images * 128).permute(0, 2, 3, 1).numpy(), labels, strict=True):
            padded = np.pad(X[label], ((1, 1), (1, 1), (0, 0)), mode="edge")
            [move] = [
                (top, left, step)
                for top, left in np.ndindex(3, 3)
                for step in (1, -1)
                if np.array_equal(image, padded[top : top + 12, left : left + 10][:, ::step])
            ]
            used.add(move)
    assert len(used) > 12


def test_pictures_or_values_is_decided_once_for_all_splits():
    x = np.arange(60 * 16, dtype=np.int16).reshape(60, 4, 4)
    data = load(x_train=x, y_train=Y, x_test=x % 200, y_test=Y)
    assert data.dataset.train.source.dtype == data.test_split.source.dtype == np.float32
    np.savez("unit.npz", x=x % 256 / 255, y=Y)
    np.testing.assert_array_equal(
        Arrays("unit.npz", kind="pictures").read().train.source[..., 0], x % 256
    )
    np.savez("bytes.npz", x=x.astype(np.uint8), y=Y)
    assert not Arrays("bytes.npz", kind="values").dataset.resizable


def test_by_default_a_spectrogram_is_never_shifted():
    dataset = load(x=np.broadcast_to(np.arange(40.0), (60, 49, 40)), y=Y).dataset
    images, _ = next(iter(Batches(dataset, dataset.train, 100, Augmentation())))
    assert (images == images[0]).all()

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas import HwnasError
from hwnas.architecture import Shape
from hwnas.data import ImageFolder, spill
from hwnas.data.levels import Levels
from hwnas.data.pictures.decoding import decode


def put(path, image=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image or Image.new("RGB", (12, 12), "red")).save(path, **options)


def fill(folder, names=("a", "b"), count=4):
    for name in names:
        for index in range(count):
            put(f"{folder}/{name}/{index}.png")


def test_a_folder_as_people_have_it():
    fill("photos", ["cafe\u0301", "猫", "train"])
    put("photos/猫/PHONE.JPG", Image.new("CMYK", (300, 200)), format="JPEG")
    put("photos/猫/holiday/grey.bmp", Image.new("L", (5, 9)))
    put("photos/猫/no extension", format="WEBP")
    for hidden in ("photos/.DS_Store", "photos/猫/._0.png", "photos/猫/Thumbs.db"):
        Path(hidden).write_text("x")
    put("photos/.thumbnails/0.png")
    Path("photos/empty").mkdir()
    Path("photos/notes.txt").write_text("x")
    Path("photos/猫/empty.jpg").touch()
    Path("photos/猫/cut.png").write_bytes(Path("photos/猫/0.png").read_bytes()[:45])
    Path(os.fsdecode(b"photos/train/caf\xe9.jpg")).touch()
    Path("photos/猫/loop").symlink_to(".")
    Path("photos/猫/gone.jpg").symlink_to("nowhere")
    data = ImageFolder("photos")
    dataset, notes = data.dataset, "\n".join(data.dataset.notes)
    assert dataset.class_names == ("café", "train", "猫")
    assert dataset.train.shape == (12, 12, 3)
    splits = dataset.train, dataset.validation, data.test_split
    assert sorted(np.concatenate([split.rows for split in splits])) == list(range(15))
    assert all(set(split.labels) == {0, 1, 2} for split in splits)
    for name in ("notes.txt", "empty.jpg", "cut.png", "gone.jpg", "caf\\xe9", "empty: a class"):
        assert name in notes
    assert "Skipped 6" in notes


def test_given_splits_are_kept_even_inside_an_unpacked_archive():
    fill("photos/inner/Train")
    fill("photos/inner/valid", ["A", "b"], 1)
    fill("photos/inner/test", ["b"], 2)
    data = ImageFolder("photos", size=(6, 8), colour="grey")
    assert (len(data.dataset.train), data.dataset.validation.labels.tolist()) == (8, [0, 1])
    assert (data.test_split.labels.tolist(), data.test_split.shape) == ([1, 1], (6, 8, 1))
    fill("photos/inner/test", ["c"])
    with pytest.raises(HwnasError, match="classes that training lacks: c"):
        ImageFolder("photos").read()


def test_rotation_transparency_depth_and_cropping():
    def read(path, resize="stretch"):
        return decode(Path(path), Shape(4, 4, 1), resize, Levels(0, 65535).to_bytes).astype(int)

    halves = Image.fromarray(np.repeat([[0] * 8 + [255] * 8], 16, axis=0).astype(np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise, so the dark left half is on top
    put("turned.jpg", halves, exif=exif)
    assert read("turned.jpg")[0].max() < 10 < 245 < read("turned.jpg")[3].min()
    put("clear.png", Image.new("RGBA", (4, 4), (0, 0, 0, 0)))
    assert (read("clear.png") == 255).all()
    put("deep.png", Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)))
    assert (read("deep.png") == 100).all()
    put("wide.png", Image.fromarray(np.pad(np.full((8, 12), 200, np.uint8), ((0, 0), (20, 20)))))
    assert (read("wide.png", "center_crop") == 200).all()
    assert read("wide.png")[:, 0].max() < 10


def test_large_data_goes_to_a_file_and_reads_the_same(monkeypatch):
    fill("photos")
    small = ImageFolder("photos").dataset
    monkeypatch.setattr(spill, "IN_MEMORY_BYTES", 1000)
    large = ImageFolder("photos").dataset
    assert isinstance(large.train.source, np.memmap)
    assert large.digest() == small.digest()
    assert (large.resized(Shape(5, 5, 3)).train.images() == [255, 0, 0]).all()


@pytest.mark.parametrize(
    ("layout", "complaint"),
    [
        ({}, "no folder"),
        ({"": 5}, "no readable images in class folders"),
        ({"a": 5}, "two classes or more"),
        ({"a": 5, "b": 2}, "fewer than 3 training examples: b"),
        ({"train": 5, "test": 5}, "no train folder with a folder for each class"),
    ],
)
def test_layouts_that_cannot_work(layout, complaint):
    for name, count in layout.items():
        fill("photos", [name], count)
    with pytest.raises(HwnasError, match=complaint):
        _ = ImageFolder("photos").dataset


def test_splits_under_other_names_and_a_layout_that_reads_two_ways():
    fill("photos/training_set")
    fill("photos/SegTest", count=1)
    assert ImageFolder("photos").read().test.labels.tolist() == [0, 1]
    for vehicle in ("bus", "train"):
        fill(f"vehicles/{vehicle}", ["day", "night"])
    with pytest.raises(HwnasError, match="could be classes or splits"):
        ImageFolder("vehicles").read()

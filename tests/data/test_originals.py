"""A score is taken on what the device's loader makes of each original file."""

import shutil

import numpy as np
import pytest
from PIL import Image

from hwnas import HwnasError
from hwnas.architecture import Shape
from hwnas.backends.resizing import loaded
from hwnas.data import Arrays, ImageFolder
from hwnas.data.pictures.decoding import as_loaded
from tests.data.scenes import put, scene

SHAPE = Shape(12, 12, 3)


def speckled(number):
    return np.random.default_rng(number).integers(256, size=(40, 60, 3), dtype=np.uint8)


@pytest.mark.parametrize(("path", "resize"), [("photos", "stretch"), ("all.zip", "center_crop")])
def test_a_file_is_resized_once(path, resize):
    for number in range(20):
        put(f"photos/{'ab'[number // 10]}/{number:02}.png", Image.fromarray(speckled(number)))
    shutil.make_archive("all", "zip", "photos")
    data = ImageFolder(path, size=16, resize=resize)
    test = data.test_split
    expected = [loaded(speckled(row), SHAPE, resize == "center_crop") for row in test.indices]
    np.testing.assert_array_equal(data.splits.on_device("test", test, SHAPE).images(), expected)
    assert np.abs(test.resized(SHAPE).images().astype(int) - expected).mean() > 1


def test_an_array_is_its_own_original():
    np.savez("data.npz", x=[*map(speckled, range(20))], y=np.arange(20) % 2)
    data = Arrays("data.npz")
    expected = [loaded(speckled(row), SHAPE, False) for row in data.test_split.indices]
    found = data.splits.on_device("test", data.test_split, SHAPE)
    np.testing.assert_array_equal(found.images(), expected)


def test_a_photo_past_any_frame_is_all_but_the_same(tmp_path):
    put("large.png", image := scene(0, (2400, 300)), compress_level=0)
    found = as_loaded(tmp_path / "large.png", SHAPE, "center_crop", None)
    assert np.abs(found.astype(int) - loaded(np.asarray(image), SHAPE, True)).max() <= 1


def test_a_file_that_is_gone_is_named():
    for number in range(20):
        put(f"photos/{'ab'[number // 10]}/{number:02}.png", scene(number))
    data = ImageFolder("photos", size=16)
    test = data.test_split
    shutil.rmtree("photos/a")
    with pytest.raises(HwnasError, match=r"a/\d\d.png can no longer be read"):
        data.splits.on_device("test", test, SHAPE)

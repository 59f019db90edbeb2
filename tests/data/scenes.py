"""Made-up photos, and the ways in which they come to be there twice."""

import io
from pathlib import Path

import numpy as np
from PIL import Image


def scene(number, size=(32, 32)):
    coarse = np.random.default_rng(number).integers(256, size=(7, 7, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def resaved(image, side, quality):
    image.resize((side, side)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def frame(number, index):
    """The camera shakes, the light flickers and the sensor is noisy."""
    rng = np.random.default_rng([number, index])
    left, top = rng.integers(3, size=2)
    pixels = np.asarray(scene(number, (34, 34)))[top : top + 32, left : left + 32]
    noisy = pixels * rng.uniform(0.9, 1.1) + rng.normal(0, 3, pixels.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def put(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def fill(folder, names=("a", "b"), count=4, first=0):
    """No two alike, within one call or across calls with another `first`."""
    for number in range(first, first + count * len(names)):
        put(f"{folder}/{names[(number - first) // count]}/{number:03}.png", scene(number))


def rows_by_split(data):
    return [split.rows for split in (data.dataset.train, data.dataset.validation, data.test_split)]


def cut_objects(data, size):
    """How many lie in two splits, where each is `size` examples in a row."""
    objects = [set(rows // size) for rows in rows_by_split(data)]
    assert all(objects)
    return sum(map(len, objects)) - len(set.union(*objects))


def finding(data, kind):
    [found] = [one for one in data.findings if one.kind == kind]
    return found

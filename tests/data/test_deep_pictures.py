"""16-bit and float pictures get one scale for the whole data set."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas.data import Arrays, ImageFolder
from tests.data.scenes import finding, put

RAMP = np.linspace(0, 1, 256).reshape(16, 16)
GAINS = np.array([1, 0.5, 0.25, 0.8, 0.6, 0.4])
EXPECTED = 255 * GAINS[:, None, None] * RAMP


def store(values, suffix="tif", folder="photos"):
    for number, one in enumerate(values):
        put(
            f"{folder}/{'ab'[2 * number // len(values)]}/{number:03}.{suffix}", Image.fromarray(one)
        )


@pytest.mark.parametrize(
    ("black", "white", "dtype", "suffix"),
    [
        (0, 1023, np.uint16, "tif"),
        (0, 4095, np.uint16, "png"),
        (29000, 31000, ">u2", "tif"),
        (-500, 70000, np.int32, "tif"),
        (-12.5, 340, np.float32, "tif"),
        (0, 0.0078125, np.float32, "tif"),
    ],
)
def test_one_scale_spans_the_values_and_keeps_dim_pictures_dim(black, white, dtype, suffix):
    store((black + (white - black) * EXPECTED / 255).astype(dtype), suffix)
    data = ImageFolder("photos")
    assert np.abs(data.read().train.images()[..., 0] - EXPECTED).max() < 1
    assert data.dataset.levels == (black, white)


def test_sixteen_bit_colour_keeps_its_low_byte():
    def chunk(kind, content):
        body = kind + content
        return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))

    expected = EXPECTED[..., None] * [1, 0.5, 0.1]
    for number, values in enumerate(np.round(expected * 1023 / 255).astype(">u2")):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0))
        rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in values)))
        (path := Path(f"photos/{'ab'[number // 3]}/{number}.png")).parent.mkdir(parents=True, exist_ok=True)  # fmt: skip
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))
    assert np.abs(ImageFolder("photos").read().train.images() - expected).max() < 1


def test_a_hot_pixel_or_a_gap_does_not_set_the_scale():
    values = (EXPECTED * 4).astype(np.float32)
    values[1, 3, 3], values[2, 5, 5] = 65535, np.nan
    store(values)
    images = ImageFolder("photos").read().train.images()
    assert len(np.unique(images[0])) > 200
    assert (images[1, 3, 3], images[2, 5, 5]) == (255, 0)
    assert "1 of them are clipped" in finding(ImageFolder("photos"), "deep_pictures").text


def test_one_saturated_frame_does_not_set_the_scale():
    store([*np.round(EXPECTED * 4).astype(np.uint16), np.full((16, 16), 65535, np.uint16)])
    assert len(np.unique(ImageFolder("photos").read().train.images()[0])) > 200


def test_held_out_pictures_take_the_scale_of_training():
    store(np.round(EXPECTED * 4).astype(np.uint16), folder="photos/train")
    store(np.round(EXPECTED * 8).astype(np.uint16), folder="photos/test")
    test = ImageFolder("photos").test_split.images()[..., 0]
    assert np.abs(test - np.minimum(2 * EXPECTED, 255)).max() < 1


@pytest.mark.parametrize("values", [np.round(EXPECTED * 4).astype(np.uint16), EXPECTED / 4000])
def test_an_archive_of_pictures_is_scaled_as_a_folder_is(values):
    np.savez("data.npz", x=values, y=np.arange(6) // 3)
    data = Arrays("data.npz", kind="pictures")
    assert np.abs(data.read().train.images()[..., 0] - EXPECTED).max() < 1
    assert data.dataset.levels == (0, values.max())

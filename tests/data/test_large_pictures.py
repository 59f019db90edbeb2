"""A phone's 200-megapixel photo is read, and a picture past a limit is told the limit."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas.architecture import Shape
from hwnas.data.kinds import UnreadableError
from hwnas.data.pictures.decoding import bytes_by, decode, native_shape


def test_a_photo_of_200_megapixels_is_read_and_turned():
    photo, exif = Image.new("L", (16_320, 12_240)), Image.Exif()
    photo.paste(200, (0, 0, 8160, 12_240))
    exif[0x0112] = 6  # to be turned clockwise, which brings the bright left half to the top
    photo.save(path := Path("photo.jpg"), exif=exif)
    assert native_shape(path) == (16_320, 12_240, 1)
    pixels = decode(path, Shape(8, 8, 1), "stretch", bytes_by(None)).astype(int)
    assert np.abs(pixels[:3] - 200).max() <= 2 and pixels[5:].max() <= 2


@pytest.mark.parametrize(("kind", "side"), [("JPEG", 17_400), ("PNG", 13_500)])
def test_a_picture_past_its_limit_is_told_the_limit(kind, side):
    Image.new("L", (8, 8)).save(file := io.BytesIO(), kind)
    content = bytearray(file.getvalue())
    if kind == "JPEG":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into(">II", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    Path("large").write_bytes(content)
    with pytest.raises(UnreadableError, match=r"300 megapixels for a JPEG, and 178 for other"):
        native_shape(Path("large"))

"""Decodes picture files of any size, format and colour mode to one shape."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hwnas.architecture import Shape
from hwnas.data.base import Resize

# Pillow hands some other formats, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_TURNED = (5, 6, 7, 8)


class UnreadableError(Exception):
    pass


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=FORMATS) as image:
            yield image
    except UnidentifiedImageError as error:
        heic = path.suffix.lower() in (".heic", ".heif")
        raise UnreadableError("HEIC: save it as JPEG" if heic else "not an image") from error
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise UnreadableError(" ".join(str(error).split())[:100] or "damaged") from error


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Large photos and odd metadata are normal here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def native_shape(path: Path) -> Shape:
    """As the picture is meant to be seen. Its channels are 1 or 3."""
    with _opened(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in _TURNED
        height, width = image.size if turned else image.size[::-1]
        return Shape(height, width, 1 if image.mode in _GREY_MODES else 3)


def decode(path: Path, shape: Shape, resize: Resize) -> NDArray[np.uint8]:
    with _opened(path) as image:
        image.draft(None, (2 * max(shape[:2]),) * 2)  # a large JPEG decodes far faster scaled down
        ImageOps.exif_transpose(image, in_place=True)
        image = _eight_bits(image)
        if image.has_transparency_data:
            image = image.convert("RGBA")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image, size = image.convert("L" if shape.channels == 1 else "RGB"), shape[1::-1]
        if resize == "center_crop":
            image = ImageOps.fit(image, size, Image.Resampling.BILINEAR)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip these modes at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    scales = (1, 255) if image.mode == "F" else (255, 65535) if image.mode == "I" else (65535,)
    full = next((scale for scale in scales if 0 <= values.min() <= values.max() <= scale), None)
    if full is None:
        raise ValueError("its values are measurements, not brightness: use --data=Arrays")
    return Image.fromarray(np.round(values / full * 255).astype(np.uint8))

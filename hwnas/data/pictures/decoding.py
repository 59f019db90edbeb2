"""Decodes picture files of any size, format, depth and colour mode to one shape."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, UnidentifiedImageError

from hwnas.architecture import Shape
from hwnas.backends.resizing import loaded
from hwnas.data.kinds import Resize, UnreadableError
from hwnas.data.levels import Levels
from hwnas.support.errors import missing_extra

# Pillow hands some other formats, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
MAX_JPEG_PIXELS = 300_000_000
_LIMIT_LOCK = Lock()
LARGEST_FRAME = 2048
"""No board's camera gives more. A larger photo is first reduced to this many times the input:"""
REDUCED_TIMES = 8
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_TURNED = (5, 6, 7, 8)
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"mif1", b"msf1")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

ToBytes = Callable[[NDArray[Any]], NDArray[np.uint8]]
"""Converts a deep picture's HWC values to 8 bits."""


def _refuse_deep(values: NDArray[Any]) -> NDArray[np.uint8]:
    raise UnreadableError("16-bit or float, and the training pictures are 8-bit")


def bytes_by(levels: Levels | None) -> ToBytes:
    """The conversion for further pictures of a data set with these levels, or with no deep one."""
    return levels.to_bytes if levels else _refuse_deep


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles it if it is turned.
        with path.open("rb") as file:
            try:
                image: Image.Image = Image.open(file, formats=FORMATS)
            except UnidentifiedImageError:
                image = _heif(file)
            except Image.DecompressionBombError:
                image = _large_jpeg(file)
            with image:
                yield image
    except UnreadableError:
        raise
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise UnreadableError(" ".join(str(error).split())[:100] or "damaged") from error


def _large_jpeg(file: IO[bytes]) -> Image.Image:
    """Pillow's limit is for pictures that are decoded whole. A JPEG is decoded at an eighth of its
    width and height, so one from a phone's 200-megapixel camera takes little memory."""
    file.seek(0)
    # SyntaxError is Pillow's word for another format. Its limit is a global, hence the lock.
    with _LIMIT_LOCK, suppress(SyntaxError, Image.DecompressionBombError):
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_JPEG_PIXELS
        try:
            image = JpegImagePlugin.JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = usual
        if image.width * image.height <= MAX_JPEG_PIXELS:
            return image
    raise UnreadableError(
        f"too large: the limit is {MAX_JPEG_PIXELS // 10**6} megapixels for a JPEG, and "
        f"{2 * (usual or 0) // 10**6} for other formats"
    )


def _heif(file: IO[bytes]) -> Image.Image:
    file.seek(0)
    start = file.read(12)
    if start[:4] in (b"II*\0", b"MM\0*"):
        raise UnreadableError("a TIFF that is damaged, or of a kind such as float colour")
    if start[4:8] != b"ftyp" or start[8:] not in _HEIF_BRANDS:
        raise UnreadableError("not an image")
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableError(str(missing_extra("HEIC", "heic"))) from error
    file.seek(0)
    # Unlike the usual opener, this registers nothing with Pillow.
    return pillow_heif.HeifImageFile(file)  # type: ignore[no-untyped-call]


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Large photos and odd metadata are normal here."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def native_shape(path: Path) -> Shape:
    """A picture's shape once it is turned upright. Its channels are 1 or 3."""
    return shape_and_orientation(path)[0]


def shape_and_orientation(path: Path) -> tuple[Shape, int]:
    """Its upright shape, and the EXIF orientation that makes it so, of which 1 does nothing."""
    with _opened(path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        turned = orientation in _TURNED and image.format != "TIFF"  # whose size Pillow has turned
        height, width = image.size if turned else image.size[::-1]
        shape = Shape(height, width, 1 if image.mode in _GREY_MODES else 3)
        return shape, int(orientation) if orientation and orientation in range(9) else 1


def decode(
    path: Path, shape: Shape, resize: Resize, to_bytes: ToBytes = _refuse_deep
) -> NDArray[np.uint8]:
    """The picture in this shape. `to_bytes` takes a 16-bit or float one to 8 bits."""
    with _opened(path) as image:
        deep_colour = _is_deep_colour(image)
        image.draft(None, (2 * max(shape[:2]),) * 2)  # a large JPEG decodes far faster scaled down
        ImageOps.exif_transpose(image, in_place=True)
        if deep_colour:
            pixels = np.array(image)
            values = pixels[..., :3].astype(np.uint16) << 8 | _low_bytes(path)[..., :3]
            pixels[..., :3] = to_bytes(values)
            image = Image.fromarray(pixels)
        elif image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
            values = np.asarray(image)[..., None]
            image = Image.fromarray(to_bytes(values)[..., 0])
        if image.has_transparency_data:
            image = image.convert("RGBA")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image, size = image.convert("L" if shape.channels == 1 else "RGB"), shape[1::-1]
        if resize == "center_crop":
            image = ImageOps.fit(image, size, Image.Resampling.BILINEAR)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR))


def _is_deep_colour(image: Image.Image) -> bool:
    if image.format not in ("PNG", "TIFF") or not isinstance(image, ImageFile.ImageFile):
        return False
    return any(_raw_mode(t.args)[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") for t in image.tile[:1])


def _raw_mode(arguments: Any) -> str:
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _low_bytes(path: Path) -> NDArray[np.uint8]:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the
    low one."""

    def swapped(arguments: Any) -> Any:
        mode = _raw_mode(arguments)[:-1] + _OTHER_BYTE[_raw_mode(arguments)[-1]]
        return mode if isinstance(arguments, str) else (mode, *arguments[1:])

    with path.open("rb") as file, Image.open(file, formats=FORMATS) as image:
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)


def as_loaded(path: Path, shape: Shape, resize: Resize, levels: Levels | None) -> NDArray[np.uint8]:
    """The input that the device's loader makes of a picture file."""
    height, width, channels = native_shape(path)
    if max(height, width) > LARGEST_FRAME:
        share = min(1, REDUCED_TIMES * max(shape.height / height, shape.width / width))
        height, width = max(1, round(share * height)), max(1, round(share * width))
    frame = Shape(height, width, channels)
    pixels = decode(path, frame, "stretch", bytes_by(levels)).reshape(frame)
    return loaded(pixels, shape, crops=resize == "center_crop")

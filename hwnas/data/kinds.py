"""A kind of input: how its examples are fitted to a network, varied, tested and shown."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from hwnas.architecture import FrontEnd, Shape
from hwnas.data.augmentation import FOR_PHOTOS, Augmentation
from hwnas.data.clutter import clutter
from hwnas.data.distortions import blurred, lit, noisy
from hwnas.support.errors import require

if TYPE_CHECKING:
    from hwnas.data.dataset import Examples

Images = NDArray[Any]
"""NHWC: uint8 pictures, a front end's int8 features, or other values as float32."""

UNCHANGED, CAST = "Unchanged", "Red +10%, blue -10%"
EXHIBIT_SIDE, BLANKS = 96, 50


class Display(NamedTuple):
    """A JPEG, and for a sound a WAV file."""

    picture: bytes
    sound: bytes | None = None


class InputKind:
    """As it is, this is for arrays of real numbers, which are left alone."""

    name, noun = "values", "image"
    zero_level: int | None = None
    """The int8 that a network's zero is, where the device's input is the stored integers."""
    scaling: tuple[float, float] | None = None
    """The data set's offset and scale, where they do not depend on the data."""
    front_ends: Sequence[FrontEnd] = ()
    """Those that a search may choose from. The first made the stored examples."""

    def offers(self, stored: Shape, wanted: Shape) -> bool:
        return stored == wanted

    def fitted(self, split: "Examples", shape: Shape) -> Iterator[Images]:
        def resize(images: Images) -> Images:
            batch = torch.from_numpy(images).permute(0, 3, 1, 2)
            batch = interpolate(batch, shape[:2], mode="bilinear", antialias=True)
            return batch.permute(0, 2, 3, 1).numpy()

        return map(resize, split.chunks())

    def contract(self, shape: Shape) -> dict[str, Any]:
        """Its entries of the card's `input`."""
        return {"colour": "none"}

    def samples(self, split: "Examples") -> NDArray[Any] | None:
        """What the device's front end would make the examples from."""
        return None

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        augmentation.require_only(("flip", "upside_down"), "Arrays of values")

    @property
    def usual(self) -> Mapping[str, Any]:
        """What null keys of the augmentation become, unless a trial finds that they do harm.
        Of two that only harm together, it keeps the first."""
        return {}

    def varied(
        self,
        split: "Examples",
        rows: NDArray[np.int64],
        augmentation: Augmentation,
        rng: np.random.Generator,
    ) -> Images | None:
        """Training examples that are made afresh. None leaves it to `on_stored`."""
        return None

    def on_stored(self, augmentation: Augmentation) -> Augmentation:
        """What is left to do to a batch as pictures."""
        return augmentation

    def clutter(self, shape: Shape) -> Images:
        """Examples of nothing."""
        return clutter(shape)

    def faults(self, split: "Examples") -> Iterator[tuple[str, Images]]:
        """The examples under each named fault of a real device."""
        return iter(())

    def blanks(self, shape: Shape) -> Images | None:
        return None

    def display(self, split: "Examples", position: int) -> Display:
        values = split.images(slice(position, position + 1))[0]
        if values.dtype != np.uint8:
            values = np.interp(values, (values.min(), values.max()), (0, 255))
        pixels = values if values.shape[2] == 3 else values.mean(axis=2)
        image = Image.fromarray(pixels.astype(np.uint8))
        image.thumbnail((EXHIBIT_SIDE, EXHIBIT_SIDE))
        return Display(as_jpeg(image))


class Pictures(InputKind):
    name, zero_level, scaling = "pictures", -128, (0.0, 128.0)

    def offers(self, stored: Shape, wanted: Shape) -> bool:
        return stored.channels == wanted.channels

    def contract(self, shape: Shape) -> dict[str, Any]:
        return {"colour": {1: "grey", 3: "rgb"}.get(shape.channels, "none")}

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        augmentation.require_only(FOR_PHOTOS, "Pictures")
        require(
            channels == 3 or not augmentation.white_balance,
            "augmentation.white_balance needs red, green and blue, which these pictures lack.",
        )

    @property
    def usual(self) -> Mapping[str, Any]:
        return FOR_PHOTOS

    def faults(self, split: "Examples") -> Iterator[tuple[str, Images]]:
        rng = np.random.default_rng(0)
        faults: dict[str, Callable[[Tensor], Tensor]] = {
            UNCHANGED: lambda images: images,
            "0.7 times the light": lambda images: lit(images, np.array([[0.7]])),
            "1.3 times the light": lambda images: lit(images, np.array([[1.3]])),
            CAST: lambda images: lit(images, np.array([[1.1, 1, 0.9]])),
            "Blur of 0.7 pixels": lambda images: blurred(images, 0.7),
            "Noise of 8 levels": lambda images: noisy(images, np.array([8.0]), rng),
        }
        if split.shape.channels != 3:
            del faults[CAST]
        for name, fault in faults.items():
            changed = [fault(images.float()).round().byte() for images in split.batches()]
            yield name, torch.cat(changed).permute(0, 2, 3, 1).numpy()

    def blanks(self, shape: Shape) -> Images:
        """Flat frames, half of them grey and half of any colour."""
        colours = np.random.default_rng(0).integers(256, size=(BLANKS, 1, 1, shape.channels))
        colours[::2] = np.linspace(0, 255, BLANKS // 2).reshape(-1, 1, 1, 1)
        return colours.astype(np.uint8) * np.ones(shape, np.uint8)


VALUES, PICTURES = InputKind(), Pictures()


def as_jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()

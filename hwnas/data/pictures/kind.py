"""8-bit pictures, which may be resized. Only the methods for training import torch."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.backends.resizing import loaded
from hwnas.data.augmentation import FOR_PHOTOS, Augmentation
from hwnas.data.kinds import BLANKS, UNCHANGED, InputKind, ModelInput, Traits
from hwnas.data.levels import Levels
from hwnas.data.pictures.decoding import as_loaded, bytes_by, decode, quiet_pillow
from hwnas.data.stored import Images, StoredExamples
from hwnas.support.errors import require

CAST = "Red +10%, blue -10%"


class Pictures(InputKind):
    name, noun, file_noun = "pictures", "image", "picture"
    resizable, zero_level, scaling = True, -128, (0.0, 128.0)

    @classmethod
    def load(cls, file: str, model: ModelInput) -> Images:
        contract = model.contract
        levels = Levels(**contract["levels"]) if "levels" in contract else None
        with quiet_pillow():
            if model.as_in_0_5:  # which resized with Pillow, and not as the device does
                return decode(Path(file), model.shape, contract["resize"], bytes_by(levels))
            return as_loaded(Path(file), model.shape, contract["resize"], levels)

    def offers(self, stored: Shape, wanted: Shape) -> bool:
        return stored.channels == wanted.channels

    def contract(self, shape: Shape) -> dict[str, Any]:
        """Files and cameras have one or three channels. A device takes any others as values."""
        colour = {1: "grey", 3: "rgb"}.get(shape.channels)
        return super().contract(shape) | ({"colour": colour} if colour else {"kind": "values"})

    def fitted(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        import torch

        for images in split.chunks():
            batch = torch.from_numpy(images).permute(0, 3, 1, 2)
            batch = torch.nn.functional.interpolate(
                batch, shape[:2], mode="bilinear", antialias=True
            )
            yield batch.permute(0, 2, 3, 1).numpy()

    def on_device(self, split: StoredExamples, shape: Shape) -> Iterator[Images]:
        return (loaded(one, shape, crops=False) for one in chain.from_iterable(split.chunks()))

    def clutter(self, shape: Shape) -> Images:
        from hwnas.data.pictures.clutter import clutter

        return clutter(shape)

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        augmentation.require_only(FOR_PHOTOS, "Pictures")
        require(
            channels == 3 or not augmentation.white_balance,
            "augmentation.white_balance needs red, green and blue, which these pictures lack.",
        )

    @property
    def usual(self) -> Mapping[str, Any]:
        return FOR_PHOTOS

    def faults(self, split: StoredExamples) -> Iterator[tuple[str, Images]]:
        import torch

        from hwnas.data.distortions import blurred, lit, noisy

        rng = np.random.default_rng(0)
        faults: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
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

    def traits(self, split: StoredExamples) -> Traits:
        def measured(images: Images) -> NDArray[np.float32]:
            planes = [images[..., i].astype(np.float32) for i in range(images.shape[3])]
            grey = np.mean(planes, axis=0)
            light, contrast = grey.mean((1, 2)), grey.std((1, 2))
            edges = abs(np.diff(grey, axis=2)).sum((1, 2)) / grey[0].size
            cast = (planes[0] - planes[-1]).mean((1, 2))
            return np.stack(
                [light, contrast / (light + 1), edges / (contrast + 1), cast / (light + 1)]
            )

        words = [("darker", "brighter"), ("lower in contrast", "higher in contrast")]
        words += [("more blurred", "sharper or noisier"), ("bluer", "redder")]
        values = np.hstack([*map(measured, split.chunks())])
        return dict(zip(words[: 4 if split.shape.channels == 3 else 3], values, strict=False))

    def blanks(self, shape: Shape) -> Images:
        """Flat frames, half of them grey and half of any colour."""
        colours = np.random.default_rng(0).integers(256, size=(BLANKS, 1, 1, shape.channels))
        colours[::2] = np.linspace(0, 255, BLANKS // 2).reshape(-1, 1, 1, 1)
        return colours.astype(np.uint8) * np.ones(shape, np.uint8)

"""Random changes to training examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hwnas.data.distortions import beside, blurred, framings, lit, noisy, reframed
from hwnas.support.errors import require

FOR_PHOTOS: Mapping[str, Any] = {
    "flip": True, "upside_down": True, "light": 0.4, "white_balance": 0.14, "crop": 0.3,
    "rotation": 12.0, "blur": 1.0, "noise": 10.0, "mixing": 0.3, "clutter": 0.1,
}  # fmt: skip
"""What each null becomes, unless that harms the data."""

FOR_SIGNALS = ("stretch", "gain", "background", "masking")
OFF: Mapping[str, Any] = {
    **{name: type(usual)() for name, usual in FOR_PHOTOS.items()},
    **dict.fromkeys(("shift", *FOR_SIGNALS), 0.0),
}
"""The value of each key that changes nothing."""
_LIMITS = {
    "crop": 0.75, "rotation": 180, "light": 0.9, "white_balance": 0.75, "blur": 8, "noise": 128,
    "mixing": 10, "clutter": 1, "stretch": 0.5, "gain": 60, "background": 1, "masking": 0.5,
}  # fmt: skip
RELIT_SHARE = 0.7  # the rest keep the true light, which may say something of the class
TINT = 0.2  # lamps differ mostly from warm to cold, and by this share of that in other ways


class Moves(NamedTuple):
    """For each image and for its rows and then its columns: the shift, and -1 if mirrored."""

    shifts: Tensor
    signs: Tensor

    def of(self, positions: Tensor) -> "Moves":
        return Moves(self.shifts[positions], self.signs[positions])

    def applied(self, images: Tensor) -> Tensor:
        """To NHWC images, whose edge is repeated."""
        (count, height, width, channels), device = images.shape, images.device
        rows, columns = self._sources(0, height), self._sources(1, width)
        rows += height * torch.arange(count, device=device)[:, None]
        images = images.view(-1, width, channels).index_select(0, rows.flatten())
        columns = columns[..., None] * channels + torch.arange(channels, device=device)
        index = columns.view(count, 1, -1).expand(-1, height, -1)
        return images.view(count, height, -1).gather(2, index).view(count, height, width, channels)

    def behind(self, views: Tensor, height: int, width: int) -> Tensor:
        """From `framings` of the moved images to those of the images as they were."""
        views = views * self.signs.flip(1)[..., None]
        views[..., 2] += 2 * self.shifts.flip(1) / beside(views, np.array([width, height], float))
        return views

    def _sources(self, axis: int, side: int) -> Tensor:
        places = torch.arange(side, device=self.signs.device)
        places = torch.where(self.signs[:, axis, None] < 0, places.flip(0), places)
        return (places + self.shifts[:, axis, None]).clamp_(0, side - 1)


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training examples. The default is safe for digits and spectrograms. Null
    takes a value that suits the kind of input, unless a short trial finds that it does harm.

    Args:
        shift: The largest shift along each axis, as a share of that side, rounded down to whole
            pixels. The edge is repeated. Null is 0.08 for pictures, with no trial, and 0 for
            arrays of values.
        flip: Mirror half of the images left to right. Right for photos, wrong for text and sound.
        upside_down: Mirror half of them top to bottom. Right for things seen from above.
        crop: The largest share of each side that is cut off, in half of the pictures.
        rotation: The largest turn, in degrees, of those same pictures.
        light: The largest share by which a picture is made brighter or darker.
        white_balance: The largest share by which red rises as blue falls, or the reverse.
        blur: The widest Gaussian, in pixels, in an eighth of the pictures.
        noise: The largest standard deviation, in levels of 255, in another eighth.
        mixing: Each picture is blended with another, by a share from Beta(mixing, mixing): mixup.
        clutter: Made-up pictures of nothing for each real one. The model learns to be unsure of
            them.
        stretch: For sounds and sensors, the largest share by which time runs faster or slower.
        gain: The largest change of loudness or strength, in decibels.
        background: The share of windows that get noise, or for sounds their background.
        masking: The largest share of a sound's frames and of its bands that is blanked.
    """

    shift: float | None = None
    flip: bool | None = False
    upside_down: bool | None = False
    crop: float | None = 0.0
    rotation: float | None = 0.0
    light: float | None = 0.0
    white_balance: float | None = 0.0
    blur: float | None = 0.0
    noise: float | None = 0.0
    mixing: float | None = 0.0
    clutter: float | None = 0.0
    stretch: float | None = None
    gain: float | None = None
    background: float | None = None
    masking: float | None = None

    def __post_init__(self) -> None:
        require(
            0 <= (self.shift or 0) < 0.5, f"augmentation.shift must lie in [0, 0.5): {self.shift}."
        )
        for name, limit in _LIMITS.items():
            value = getattr(self, name) or 0
            require(0 <= value <= limit, f"augmentation.{name} must lie in 0 to {limit}: {value}.")

    @property
    def undecided(self) -> list[str]:
        return [name for name in FOR_PHOTOS if getattr(self, name) is None]

    def require_only(self, keys: Collection[str], kind: str) -> None:
        given = [f"augmentation.{key}" for key in (*FOR_PHOTOS, *FOR_SIGNALS) if getattr(self, key)]
        foreign = [key for key in given if key.partition(".")[2] not in keys]
        require(not foreign, f"{kind} take no {' or '.join(foreign)}.")

    def share(self, pictures: bool) -> float:
        return 0.08 * pictures if self.shift is None else self.shift

    def draw(
        self, count: int, height: int, width: int, pictures: bool, rng: np.random.Generator
    ) -> Moves:
        reaches = (int(self.share(pictures) * side) for side in (height, width))
        shifts = np.hstack([rng.integers(-reach, reach + 1, size=(count, 1)) for reach in reaches])
        signs = np.ones_like(shifts)
        for axis, mirrors in ((1, self.flip), (0, self.upside_down)):
            if mirrors:
                signs[rng.random(count) < 0.5, axis] = -1
        return Moves(torch.from_numpy(shifts), torch.from_numpy(signs))

    def distorted(self, images: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A shuffled NCHW batch of floats from 0 to 255, which it may change in place, and its
        `framings`. The costly changes take only some of it, which also keeps the rest as sharp as
        the device's input."""
        count, channels, height, width = images.shape
        views = torch.eye(2, 3, device=images.device).repeat(count, 1, 1)
        if self.crop or self.rotation:
            half = len(images[::2])
            # A few are seen from further away, so that the mean size stays near the true one.
            kept = (1 - (self.crop or 0)) ** rng.uniform(-0.3, 1, half)
            degrees = (self.rotation or 0) * rng.uniform(-1, 1, half)
            centres = abs(1 - kept)[:, None] * rng.uniform(-1, 1, (half, 2))
            views[::2] = beside(images, framings(1 / kept, degrees, centres, width / height))
            images[::2] = reframed(images[::2], views[::2], height, width)
        if self.light or self.white_balance:
            relit = rng.random((count, 1)) < RELIT_SHARE
            gains = 1 + relit * (self.light or 0) * rng.uniform(-1, 1, (count, 1))
            if self.white_balance:
                casts = rng.uniform(-1, 1, (count, 1)) * [1, 0, -1]
                casts += TINT * rng.uniform(-1, 1, (count, channels))
                gains = gains * (1 + relit * self.white_balance * casts)
            images = lit(images, gains)
        if self.blur:
            images[1::8] = blurred(images[1::8], self.blur * rng.uniform(0.3, 1))
        if self.noise:
            images[3::8] = noisy(images[3::8], self.noise * rng.random(len(images[3::8])), rng)
        return images, views

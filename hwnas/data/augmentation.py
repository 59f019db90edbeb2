"""Random changes to training examples."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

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

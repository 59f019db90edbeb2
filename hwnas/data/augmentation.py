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

FOR_WORDS = ("voice", "babble", "speech", "decoys")
FOR_SIGNALS = ("stretch", "gain", "background", "masking", *FOR_WORDS)
OFF: Mapping[str, Any] = {
    **{name: type(usual)() for name, usual in FOR_PHOTOS.items()},
    **dict.fromkeys(("shift", *FOR_SIGNALS), 0.0),
}
"""The value of each key that changes nothing."""
_LIMITS = {
    "crop": 0.75, "rotation": 180, "light": 0.9, "white_balance": 0.75, "blur": 8, "noise": 128,
    "mixing": 10, "clutter": 1, "stretch": 0.5, "gain": 60, "background": 1, "masking": 0.5,
    "voice": 2, "babble": 1, "speech": 1, "decoys": 1,
}  # fmt: skip


@dataclass(frozen=True)
class Augmentation:
    """Random changes to training examples. Null takes the usual amount, unless a short training
    shows that it harms this data. `build` and the config `deploy` set every key to null. Arrays of
    values take only `shift`, `flip` and `upside_down`. A `model` with its own `training_step` gets
    `mixing` and `clutter` only if you give an amount.

    Args:
        shift: The largest shift, as a share of a picture's side or of a window. Usually 0.08 for
            pictures, 0.15 for sounds, 0.1 for sensors and 0 for arrays of values. A window moves by
            up to half where its recording continues. A picture's shift is checked for harm only in
            `Regress`.
        flip: Mirror half of the pictures left to right. Usually true.
        upside_down: Mirror half of the pictures top to bottom. Usually true.
        crop: The largest share of each side that is cut off, in half of the pictures. Usually 0.3.
        rotation: The largest turn, in degrees. Usually 12 for the cropped pictures, and 20 for a
            sensor's x, y and z.
        light: The largest share by which a picture is made brighter or darker. Usually 0.4.
        white_balance: The largest share by which red rises as blue falls, or the reverse. Usually
            0.14.
        blur: The widest Gaussian blur, in pixels, in an eighth of the pictures. Usually 1.
        noise: The largest standard deviation of noise, in levels of 255, in another eighth.
            Usually 10.
        mixing: The alpha of mixup, which blends pairs of pictures and their labels until the last
            quarter of a training. Usually 0.3.
        clutter: Synthetic examples of no class for each real example, which the model learns to be
            unsure of. Usually 0.1 for pictures, and 0.05 for sounds that have no class for noise.
        stretch: The largest share by which time runs faster or slower. Usually 0.12 for sounds,
            and 0.15 for sensors.
        gain: The largest change of amplitude, in decibels. Usually 2 for sensors, and 18 for
            sounds, which get louder by only a third of it.
        background: The share of windows that get noise, or recorded background. Usually 0.7 for
            sounds, and 0.5 for sensors.
        masking: The largest share of a sound's frames and bands that is blanked. Usually 0.2.
        voice: For wake words, how far tempo, vocal tract, microphone and room vary. Usually 1. It
            is checked for harm if there are several words, and the next three keys never are.
        babble: The share of a wake word's quiet clips that made-up talk replaces. Null is 0.35
            where there is no `speech`.
        speech: The share that synthetic speech replaces. Null is 0.35 with the extra `speech`.
        decoys: The share that reversed, cut and shuffled words replace. Null is 0.2 for a word with
            no other class.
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
    voice: float | None = None
    babble: float | None = None
    speech: float | None = None
    decoys: float | None = None

    def __post_init__(self) -> None:
        require(
            0 <= (self.shift or 0) < 0.5, f"augmentation.shift must lie in [0, 0.5): {self.shift}."
        )
        for name, limit in _LIMITS.items():
            value = getattr(self, name) or 0
            require(0 <= value <= limit, f"augmentation.{name} must lie in 0 to {limit}: {value}.")
        require(
            sum(share or 0 for share in (self.babble, self.speech, self.decoys)) <= 1 + 1e-6,
            "augmentation.babble, .speech and .decoys are shares of the same clips, and exceed 1.",
        )

    @property
    def undecided(self) -> list[str]:
        return [name for name in FOR_PHOTOS if getattr(self, name) is None]

    def require_only(self, keys: Collection[str], kind: str) -> None:
        given = [f"augmentation.{key}" for key in (*FOR_PHOTOS, *FOR_SIGNALS) if getattr(self, key)]
        foreign = [key for key in given if key.partition(".")[2] not in keys]
        require(not foreign, f"{kind} take no {' or '.join(foreign)}.")

    def share(self, pictures: bool) -> float:
        return 0.08 * pictures if self.shift is None else self.shift

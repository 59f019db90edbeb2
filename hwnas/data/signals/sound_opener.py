"""Opens a recording, whether it is a sound file or an export's list of samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwnas.data.folders import suffix_of
from hwnas.data.signals.sound_files import Sound, rate_and_seconds

LISTS = ("json", "cbor")
Measure = Callable[[str], tuple[int, float]]
"""From a file's path to its rate and its seconds."""
Decode = Callable[[str, float], NDArray[np.int16]]
"""From a file's path and a rate to its samples at that rate."""


@dataclass(frozen=True)
class SoundOpener:
    """`measure` and `decode` read lists of samples. `former` reads as release 0.5 did."""

    former: bool
    measure: Measure | None = None
    decode: Decode | None = None

    def rate_and_seconds(self, path: str) -> tuple[int, float]:
        if self.measure and suffix_of(path) in LISTS:
            return self.measure(path)
        return rate_and_seconds(path, self.former)

    def sound(self, path: str, wanted: float) -> Sound:
        """`wanted` is the rate at which it will be read."""
        if not (self.decode and suffix_of(path) in LISTS):
            return Sound.of_file(path, wanted, self.former)
        rate = wanted if self.former else self.rate_and_seconds(path)[0]
        samples = self.decode(path, rate)
        return Sound(lambda: [(samples / 32768).astype(np.float32)], rate, self.former)

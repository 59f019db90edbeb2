"""Sensor windows: their scaling, and the tilts and gains that they are trained under."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from hwnas.architecture import FrontEnd, Shape
from hwnas.backends.front_end import scaled
from hwnas.data.augmentation import Augmentation
from hwnas.data.kinds import (
    UNCHANGED,
    Display,
    ModelInput,
    Stretch,
    Traits,
    UnreadableError,
    as_jpeg,
)
from hwnas.data.layouts.folders import LOG_SUFFIXES, suffix_of
from hwnas.data.sensors.files import read_recording
from hwnas.data.signals.kind import Signals, Windows, spans_of
from hwnas.data.signals.payloads import PAYLOADS
from hwnas.data.signals.samples import LONG_CLIPS
from hwnas.data.stored import Images, StoredExamples
from hwnas.support.errors import require

KEPT_SHARE, HEADROOM = 0.999, 1.2  # of a channel's values, and how far its levels reach beyond
MOST_MEASURED = 1_000_000
# Glitches lie this many times further out than all else. Real events are more, or longer.
GLITCH_GAP, MOST_GLITCHES, GLITCHED_SHARE = 20, 8, 0.1
NOISE_LEVELS = 2.0
TILT_DEGREES, DISPLAY_SIZE = 15, (240, 130)
SHORTEST_SHARE = 0.5  # of a window. The ends of a shorter recording are repeated
Floats = NDArray[np.float32]


class Sensors(Signals):
    """A channel's level is its distance from its centre, times its gain."""

    name, noun, zero_level, scaling = "sensors", "window", 0, (0.0, 32.0)
    USUAL = {"background": 0.5, "shift": 0.1, "rotation": 20.0, "stretch": 0.15, "gain": 2.0}  # noqa: RUF012
    HOLDS_ENDS = True
    faster_front_end = "Lower data.rate"

    def __init__(
        self,
        front_ends: Sequence[FrontEnd],
        recorded: Floats,
        channels: Sequence[str],
        centres: Sequence[float],
        gains: Sequence[float],
        quiet: Sequence[int] = (),
    ) -> None:
        super().__init__(front_ends, recorded, quiet)
        self.channels, self.centres, self.gains = channels, centres, gains
        self._vectors = vectors_in(channels)

    @classmethod
    def load(cls, file: str, model: ModelInput) -> Images | list[Stretch]:
        if suffix_of(file) not in (*LOG_SUFFIXES, *PAYLOADS):
            raise UnreadableError("not a CSV, JSON or CBOR file")
        contract, front_end = model.contract, FrontEnd(**model.contract["front_end"])
        channels, length = contract["channels"], front_end.samples
        log = read_recording(
            file, front_end.rate, channels, None, model.as_in_0_5, value="", reads_targets=False
        )
        log = replace(log.with_channels(channels, file), labels=None)
        parts = {start: samples for _, start, samples in log.stretches(front_end.rate)}
        longest = max(parts.values(), key=len)
        if len(longest) < SHORTEST_SHARE * length:
            raise UnreadableError("no stretch is half a window long")
        kind = cls([front_end], longest, channels, contract["centres"], contract["gains"])
        if sum(map(len, parts.values())) <= LONG_CLIPS * length or len(longest) < length:
            return kind.input_from((len(longest) - length) // 2, model.shape)
        return [kind.played([own], at, model) for at, own in parts.items() if len(own) >= length]

    def features(self, front_end: FrontEnd, windows: Windows) -> NDArray[np.int8]:
        return scaled(windows, self.centres, self.gains)

    def contract(self, shape: Shape) -> dict[str, Any]:
        own = {"channels": self.channels, "centres": self.centres, "gains": self.gains}
        return super().contract(shape) | {key: [*values] for key, values in own.items()}

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        super().require_fit(augmentation, channels)
        require(
            self._vectors or not augmentation.rotation,
            "augmentation.rotation turns columns that come as x, y and z, and these do not: "
            f"{', '.join(self.channels)}.",
        )

    @property
    def usual(self) -> Mapping[str, float]:
        return {key: on for key, on in self.USUAL.items() if key != "rotation" or self._vectors}

    def _distorted(
        self,
        windows: Floats,
        split: StoredExamples,
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> Windows:
        count = len(windows)
        windows = self._turned(windows, amounts["rotation"] * rng.random(count), rng)
        windows = _stronger(windows, 10 ** (amounts["gain"] * rng.uniform(-1, 1, count) / 20))
        levels = NOISE_LEVELS * rng.random(count) * (rng.random(count) < amounts["background"])
        return self._noisy(windows, levels, rng)

    def _turned(self, windows: Floats, degrees: NDArray[Any], rng: np.random.Generator) -> Floats:
        """Every vector of a window alike, as when the device sits differently."""
        from scipy.spatial.transform import Rotation

        axes = rng.normal(size=(len(windows), 3))
        axes *= degrees[:, None] / np.linalg.norm(axes, axis=1, keepdims=True)
        turns = Rotation.from_rotvec(axes, degrees=True).as_matrix().astype(np.float32)
        windows = windows.copy()
        for columns in self._vectors:
            windows[..., columns] = windows[..., columns] @ turns
        return windows

    def _noisy(self, windows: Floats, levels: NDArray[Any], rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal(windows.shape, np.float32)
        return np.asarray(windows + noise * levels[:, None, None] / self.gains, np.float32)

    def faults(self, split: StoredExamples) -> Iterator[tuple[str, Images]]:
        windows, rng, ones = self.samples(split), np.random.default_rng(0), np.ones(len(split))
        faults = {
            UNCHANGED: windows,
            "0.8 times as strong": _stronger(windows, 0.8 * ones),
            "1.25 times as strong": _stronger(windows, 1.25 * ones),
            "Noise of 2 levels": self._noisy(windows, NOISE_LEVELS * ones, rng),
        }
        if self._vectors:
            faults[f"Tilted {TILT_DEGREES} degrees"] = self._turned(
                windows, TILT_DEGREES * ones, rng
            )
        return ((name, self.inputs(changed, split.shape)) for name, changed in faults.items())

    def traits(self, split: StoredExamples) -> Traits:
        levels = [(one[:, 0].std(1).mean(1), one[:, 0].mean(1)) for one in split.chunks()]
        spreads, means = (np.concatenate(part) for part in zip(*levels, strict=True))
        return {("calmer", "livelier"): spreads} | {
            (f"lower in {name}", f"higher in {name}"): own
            for name, own in zip(self.channels, means.T, strict=True)
        }

    def display(self, split: StoredExamples, position: int) -> Display:
        from matplotlib.colors import TABLEAU_COLORS

        colours = [*map(str, TABLEAU_COLORS.values())]
        window = self.windows(spans_of(split)[position, None])
        width, height = 2 * np.array(DISPLAY_SIZE)
        image = Image.new("RGB", (width, height), "#f1f3f6")
        times, pen = np.linspace(0, width, self.length), ImageDraw.Draw(image)
        for index, levels in enumerate(self.features(self.front_ends[0], window)[0].T):
            points = np.stack([times, height * (0.5 - levels / 256)], 1)
            pen.line(points.ravel().tolist(), colours[index % len(colours)], 3)
        return Display(as_jpeg(image.reduce(2)))


def _stronger(windows: Floats, factors: NDArray[Any]) -> Floats:
    """About each window's mean, which gravity or an offset sets."""
    means = windows.mean(axis=1, keepdims=True)
    return np.asarray(means + (windows - means) * factors[:, None, None].astype(np.float32))


def vectors_in(channels: Sequence[str]) -> list[list[int]]:
    """The places of columns whose names differ only by x, y and z."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for place, name in enumerate(channels):
        for match in re.finditer("[xyz]", name := name.lower()):
            found[f"{name[: match.start()]}*{name[match.end() :]}"][match[0]] = place
    return [[axes[axis] for axis in "xyz"] for axes in found.values() if len(axes) == 3]


def fitted_scaling(samples: Floats, channels: Sequence[str]) -> tuple[list[float], list[float]]:
    """Centres and gains. A vector's axes share the widest range, since it may point any way."""
    samples = samples[:: 1 + len(samples) // MOST_MEASURED].astype(np.float64)
    centres = np.median(samples, axis=0)
    distances = abs(samples - centres)
    reaches = np.quantile(distances, KEPT_SHARE, axis=0)
    reaches = np.where(reaches > 0, reaches, distances.max(axis=0))
    reaches = np.minimum(reaches, [*map(_furthest_but_glitches, distances.T)])
    for columns in vectors_in(channels):
        reaches[columns] = reaches[columns].max()
    gains = 127 / HEADROOM / np.where(reaches > 0, reaches, 1).clip(1e-30)
    return [float(f"{centre:.7g}") for centre in centres], [float(f"{gain:.4g}") for gain in gains]


def _furthest_but_glitches(distances: NDArray[np.float64]) -> float:
    """A glitch is one far sample, or a stretch that is stuck at one far value. In few samples, it
    can take more than the share that is clipped anyway."""
    changing = distances[np.diff(distances, prepend=-1) != 0]
    furthest = np.sort(changing)[-1 - MOST_GLITCHES :]
    for near, far in pairwise(furthest):
        if 0 < GLITCH_GAP * near < far and np.mean(distances > near) <= GLITCHED_SHARE:
            return float(near)
    return float(furthest[-1])

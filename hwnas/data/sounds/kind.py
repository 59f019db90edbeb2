"""Clips of sound: their log-mel levels, and the loudness and noise that they are trained under."""

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image

from hwnas.architecture import FrontEnd, Shape
from hwnas.backends.log_mel import log_mel
from hwnas.data.augmentation import FOR_WORDS, Augmentation
from hwnas.data.kinds import BLANKS, UNCHANGED, Display, ModelInput, Stretch, Traits, as_jpeg
from hwnas.data.signals.kind import Signals, Windows, pieces_of, spans_of
from hwnas.data.signals.samples import LONG_CLIPS, overlapping
from hwnas.data.sounds.files import SoundOpener, as_pcm, clips_in
from hwnas.data.stored import Images, StoredExamples
from hwnas.support.errors import require

SNR_DB = (5.0, 40.0)
LOUDER_SHARE = 1 / 3  # of the gain by which a clip can be quieter
COLOURS = (0.0, 1.0, 1.0, 2.0)  # power falls as the frequency to minus this: white, pink, brown
NOISE_SAMPLES, CLUTTER_CLIPS = 1 << 17, 200
MADE_UP_RMS = (1.0, 3000.0)
SPEECH_S, LOUD_SHARE = 0.025, 0.01
EXCERPT_REACH = 32  # samples
LIVELY_LEVELS, LIVELY_SHARE = 32, 0.1  # a rise of 12 dB within a clip, and the share that has one
DISPLAY_SIZE, DISPLAY_LEVELS = (196, 120), 170
_CHANGES = {"background": 0.7, "shift": 0.15, "masking": 0.2, "stretch": 0.12, "gain": 18.0}
Floats = NDArray[np.float32]


class Sounds(Signals):
    """`noises` are the labels of classes that are mixed into the others."""

    name, noun, zero_level, scaling = "sounds", "clip", -128, (-128.0, 64.0)
    USUAL = _CHANGES | {"clutter": 0.0}
    HOLDS_ENDS = False
    faster_front_end = "Raise data.hop_ms, lower data.rate or data.frame_ms"

    def __init__(
        self,
        front_ends: Sequence[FrontEnd],
        recorded: NDArray[np.int16],
        quiet: Sequence[int] = (),
        noises: Sequence[int] = (),
        is_quiet_made_up: bool = False,
        backgrounds: Sequence[int] = (),
    ) -> None:
        super().__init__(front_ends, recorded, quiet)
        self.noises, self.is_quiet_made_up = noises, is_quiet_made_up
        self.backgrounds = backgrounds

    @classmethod
    def load(cls, file: str, model: ModelInput) -> Images | list[Stretch]:
        front_end = FrontEnd(**model.contract["front_end"])
        rate, longest = front_end.rate, LONG_CLIPS * front_end.samples
        sound = SoundOpener(model.as_in_0_5, reads_payloads=True).sound(file, rate)
        start = next(overlapping(sound.blocks(rate), longest + 1, longest + 1))
        kind = cls([front_end], start)
        if len(start) <= longest:
            [cut] = clips_in(start, front_end.samples, keeps_pauses=False)
            return kind.input_from(cut.start, model.shape)
        # A stream is never padded, and the device's has its offset too.
        pieces = pieces_of(sound.blocks(rate, keeps_offset=True), front_end, model.step)
        return [kind.played(pieces, 0, model)]

    def require_fit(self, augmentation: Augmentation, channels: int) -> None:
        for key in (key for key in FOR_WORDS if key not in self.USUAL):
            require(
                not getattr(augmentation, key),
                f"augmentation.{key} is for wake words: up to three classes of short words or "
                "phrases, beside quiet ones. Leave it out.",
            )
        super().require_fit(augmentation, channels)

    def excerpts(self, split: StoredExamples) -> list[str | None]:
        """Digests the steps between samples around a clip's largest one. Steps, unlike samples, do
        not depend on the offset that was taken out."""
        found: list[str | None] = []
        for windows in self.chunks(spans_of(split)):
            steps = np.diff(windows[..., 0])  # they wrap around, and do so alike in a copy
            for own, middle in zip(steps, np.abs(steps).argmax(1).tolist(), strict=True):
                part = own[max(0, middle - EXCERPT_REACH) : middle + EXCERPT_REACH]
                is_telling = len({*part.tolist()}) > EXCERPT_REACH  # as no beep or silence is
                found.append(blake2b(part.data, digest_size=8).hexdigest() if is_telling else None)
        return found

    def search_shape(self, stored: Shape) -> Shape:
        return self.front_ends[0].plane

    def features(self, front_end: FrontEnd, windows: Windows) -> NDArray[np.int8]:
        torch = sys.modules.get("torch")  # a training's threads are all that its process may use
        return log_mel(front_end, windows[..., 0], torch.get_num_threads() if torch else 1)

    @property
    def usual(self) -> Mapping[str, float]:
        """With no class for it, a model must at least be unsure of noise."""
        return _CHANGES if self.noises else {**_CHANGES, "clutter": 0.05}

    def _distorted(
        self,
        windows: Floats,
        split: StoredExamples,
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> Windows:
        clips, count = windows[..., 0], len(windows)
        pool = spans_of(split)[np.isin(split.labels, self.noises)]
        for row in np.flatnonzero(rng.random(count) < amounts["background"]):
            noise = self._made_up(rng)
            if len(pool) and rng.random() < 0.6:
                noise = self.windows(pool[rng.integers(len(pool), size=1)])[0, :, 0].astype(
                    np.float32
                )
            clips[row] += noise * self._noise_factor(clips[row], noise, rng.uniform(*SNR_DB))
        decibels = amounts["gain"] * rng.uniform(-1, LOUDER_SHARE, (count, 1))
        clips *= (10 ** (decibels / 20)).astype(np.float32)
        return as_pcm(windows)

    def _noise_factor(self, clip: Floats, noise: Floats, snr_db: float) -> np.float32:
        """Against the clip's loud parts, since the pauses around a word do not count."""
        size = min(len(clip), max(1, round(SPEECH_S * self.front_ends[0].rate)))
        parts = clip[: len(clip) // size * size].reshape(-1, size)
        powers = np.einsum("ij,ij->i", parts, parts) / size
        loud = powers[powers >= LOUD_SHARE * powers.max()].mean()
        ratio = loud / max(float(np.einsum("i,i", noise, noise)) / len(noise), 1e-6)
        return np.float32((ratio * 10 ** (-snr_db / 10)) ** 0.5)

    def _made_up(self, rng: np.random.Generator, colour: float | None = None) -> Floats:
        colour = COLOURS[rng.integers(len(COLOURS))] if colour is None else colour
        stock = coloured_noise(colour, max(NOISE_SAMPLES, 2 * self.length))
        start = rng.integers(len(stock) - self.length)
        return stock[start : start + self.length]

    def clutter(self, shape: Shape) -> Images:
        return _noise_inputs(self.front_end_for(shape), shape, CLUTTER_CLIPS, seed=0)

    def blanks(self, shape: Shape) -> Images:
        return _noise_inputs(self.front_end_for(shape), shape, BLANKS, seed=1)

    def faults(self, split: StoredExamples) -> Iterator[tuple[str, Images]]:
        clips, rng = self.samples(split).astype(np.float32), np.random.default_rng(0)

        def noisy(snr_db: float) -> Floats:
            noises = [self._made_up(rng, colour=1.0) for _ in clips]
            pairs = zip(clips[..., 0], noises, strict=True)
            return (
                clips
                + np.array([n * self._noise_factor(c, n, snr_db) for c, n in pairs])[..., None]
            )

        faults: dict[str, Callable[[], NDArray[Any]]] = {
            UNCHANGED: lambda: clips,
            "A quarter of the loudness": lambda: clips / 4,
            "Twice the loudness": lambda: clips * 2,
            "A quarter, noise 20 dB below": lambda: noisy(20) / 4,
            "Noise 10 dB below": lambda: noisy(10),
            "A tenth of a clip late": lambda: np.roll(clips, self.length // 10, axis=1),
        }
        for name, fault in faults.items():
            yield name, self.inputs(as_pcm(fault()), split.shape)

    def traits(self, split: StoredExamples) -> Traits:
        peaks, floors = _peaks_and_floors(split)
        return {("quieter", "louder"): peaks, ("with less noise", "with more noise"): floors}

    def narrowness(self, quiet: StoredExamples) -> list[str]:
        (peaks, floors), (_, lows, highs) = _peaks_and_floors(quiet), spans_of(quiet).T
        is_lively = peaks - floors >= LIVELY_LEVELS
        if is_lively.mean() < LIVELY_SHARE:
            return ["Nearly all of it is steady sound or silence, so it says nothing about talk."]
        if (highs - lows > LONG_CLIPS * self.length)[is_lively].mean() < LIVELY_SHARE:
            return ["That background is short clips, and running talk may raise many more."]
        return []

    def display(self, split: StoredExamples, position: int) -> Display:
        from matplotlib import colormaps

        front_end, window = self.front_ends[0], self.windows(spans_of(split)[position, None])
        levels = self.features(front_end, window)[0].T[::-1].astype(np.float64)
        pixels = colormaps["magma"](1 + (levels - levels.max()) / DISPLAY_LEVELS, bytes=True)
        image = Image.fromarray(pixels[..., :3]).resize(DISPLAY_SIZE, Image.Resampling.BILINEAR)
        soundfile.write(file := io.BytesIO(), window[0], round(front_end.rate), format="WAV")
        return Display(as_jpeg(image), file.getvalue())


def _peaks_and_floors(split: StoredExamples) -> tuple[Floats, Floats]:
    """The mean level of each clip's loudest frame, and of its quietest that is no padding."""
    frames = np.concatenate([one.mean((1, 3), np.float32) for one in split.chunks()])
    peaks = frames.max(1)
    return peaks, np.where(frames > -128, frames, peaks[:, None]).min(1)


@lru_cache(8)
def coloured_noise(colour: float, length: int, seed: int = 0) -> Floats:
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=length))
    spectrum /= np.arange(len(spectrum)).clip(length / 400) ** (colour / 2)  # level in the rumble
    noise = np.fft.irfft(spectrum, length)
    return np.asarray((noise / noise.std()).astype(np.float32))


@lru_cache(8)
def _noise_inputs(front_end: FrontEnd, shape: Shape, count: int, seed: int) -> Images:
    sounds, rng = Sounds([front_end], np.zeros((1, 1), np.int16)), np.random.default_rng(seed)
    levels = np.exp(rng.uniform(np.log(MADE_UP_RMS[0]), np.log(MADE_UP_RMS[1]), count))
    levels[::10] = 0
    clips = np.array([level * sounds._made_up(rng) for level in levels])
    return sounds.inputs(as_pcm(clips)[..., None], shape)

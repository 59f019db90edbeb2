"""Sound files, as one channel of 16-bit samples at one rate, read a block at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import resample_poly

from hwnas.data.folders import UnreadableError
from hwnas.data.signals.mixing import Floats, mix_for, offset_in
from hwnas.data.signals.samples import Samples, blocks_of, overlapping
from hwnas.data.signals.sound_headers import UntaggedMp3, mended, why_unreadable
from hwnas.data.signals.sounds import as_pcm
from hwnas.data.signals.windowing import MAX_BYTES, Cut, evenly

BLOCK_FRAMES, UNKNOWN_FRAMES = 1 << 20, 1 << 62
FILTER_REACH = 12  # in samples at the lower rate. SciPy's filter reaches 10 each way
LONG_CLIPS = 2  # a recording of more is cut into several
PAUSE_SHARE = 0.01  # of the loudest clip's power. Below it, a clip holds none of the sound


class Sound:
    """A recording at `rate`, whose `frames` can be read again and again, in blocks by frame and
    channel. `former` reads it as release 0.5 did: the plain mean of its channels."""

    def __init__(
        self, frames: Callable[[], Iterable[Floats]], rate: float, former: bool = False
    ) -> None:
        self._frames, self._rate, self._former = frames, rate, former
        self.mix = mix_for(frames())

    @classmethod
    def of_file(cls, path: str, wanted: float, former: bool = False) -> "Sound":
        """`wanted` is the rate at which it must stay within the limit of size."""
        rate, seconds = rate_and_seconds(path, former)
        if 2 * seconds * wanted > MAX_BYTES:
            raise UnreadableError(f"past the limit of {MAX_BYTES / 2 / wanted / 3600:.1f} hours")
        return cls(lambda: _frames_in(path, former), rate, former)

    def blocks(
        self, rate: float, through: float | None = None, keeps_offset: bool = False
    ) -> Iterator[NDArray[np.int16]]:
        """By sample, with one channel. They lose all that the rate `through` cannot hold, and their
        offset, which would be a click wherever silence is put beside them."""
        offset = 0.0 if keeps_offset or self._former else offset_in(self._mono(), self._rate)
        blocks: Iterable[Floats] = (block - np.float32(offset) for block in self._mono())
        blocks = resampled_blocks(blocks, self._rate, through or rate)
        blocks = resampled_blocks(blocks, through or rate, rate)
        return (as_pcm(32768 * block)[:, None] for block in blocks)

    def _mono(self) -> Iterator[Floats]:
        for block in self._frames():
            yield block.mean(axis=1) if self._former else self.mix.mono(block)


class _Unsought(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or else soundfile seeks after each block, which puts a click into an MP3."""
        return False


@contextmanager
def _opened(path: str, former: bool) -> Iterator[soundfile.SoundFile]:
    try:
        with ExitStack() as stack:
            source: object = os.fsencode(path) if os.name == "posix" else path
            if not former and (view := mended(path)):
                source = stack.enter_context(view)
            yield stack.enter_context((soundfile.SoundFile if former else _Unsought)(source))
    except (soundfile.SoundFileError, OSError, TypeError) as error:
        raise UnreadableError(why_unreadable(path)) from error


def _frames_in(path: str, former: bool) -> Iterator[Floats]:
    with _opened(path, former) as file:
        size = min(BLOCK_FRAMES, file.frames)
        while len(block := file.read(size, "float32", always_2d=True)):
            yield block


def rate_and_seconds(path: str, former: bool = False) -> tuple[int, float]:
    with _opened(path, former) as file:
        if file.frames > UNKNOWN_FRAMES:
            raise UnreadableError("its length is unknown, as when it was written to a pipe")
        is_guess = isinstance(file.name, UntaggedMp3)
        frames = sum(map(len, _frames_in(path, former))) if is_guess else file.frames
        return file.samplerate, frames / file.samplerate


def read_sound(path: str, rate: float) -> NDArray[np.int16]:
    """All of a file at once, by sample, with one channel."""
    return np.concatenate([*Sound.of_file(path, rate).blocks(rate)])


def resampled(samples: NDArray[Any], rate: float, wanted: float, **options: Any) -> NDArray[Any]:
    return np.asarray(resample_poly(samples, *_up_and_down(rate, wanted), **options))


def resampled_blocks(blocks: Iterable[Floats], rate: float, wanted: float) -> Iterator[Floats]:
    """The very samples that resampling all of the blocks at once would give."""
    up, down = _up_and_down(rate, wanted)
    if up == down:
        yield from blocks
        return
    # In periods, each of `down` samples in and `up` out, so that every piece begins in phase.
    step, margin = max(1, BLOCK_FRAMES // max(up, down)), -(-FILTER_REACH // min(up, down))
    size, silence = (step + 2 * margin) * down, np.zeros(margin * down, np.float32)
    for piece in overlapping(chain([silence], blocks), size, step * down):
        end = (margin + step) * up if len(piece) == size else None
        yield resampled(piece, rate, wanted)[margin * up : end]


def _up_and_down(rate: float, wanted: float) -> tuple[int, int]:
    ratio = Fraction(wanted / rate).limit_denominator(1000)
    return ratio.numerator or 1, ratio.denominator


def clips_in(samples: Samples, length: int, keeps_pauses: bool) -> list[Cut]:
    """A short recording gives one clip, around its loudest part."""
    cuts = evenly(len(samples), length)
    if keeps_pauses or len(samples) <= length:
        return cuts
    mean = sum(int(block.sum(dtype=np.int64)) for block in blocks_of(samples)) / len(samples)
    if len(samples) <= LONG_CLIPS * length:
        squares = np.square(samples[:][:, 0] - mean)
        energies = np.r_[0, np.cumsum(squares)]
        loudest = int((energies[length:] - energies[:-length]).argmax())
        places = np.arange(loudest, loudest + length)
        middle = round(np.average(places, weights=squares[places] + 1e-9))
        return [Cut(min(max(middle - length // 2, 0), len(samples) - length), is_free=False)]
    powers = [np.square(samples[cut.start : cut.start + length] - mean).sum() for cut in cuts]
    least = PAUSE_SHARE * max(powers)
    return [cut for cut, power in zip(cuts, powers, strict=True) if power >= least]

"""Sound files, as one channel of 16-bit samples at one rate, read a block at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import suffix_of
from hwnas.data.signals.payloads import PAYLOADS, read_payload
from hwnas.data.signals.samples import (
    LONG_CLIPS,
    MAX_BYTES,
    Cut,
    Samples,
    blocks_of,
    evenly,
    overlapping,
    resampled,
    up_and_down,
    usual_step,
)
from hwnas.data.sounds.headers import UntaggedMp3, mended, plain_clip, why_unreadable
from hwnas.data.sounds.mixing import Floats, mix_for, offset_in

BLOCK_FRAMES, UNKNOWN_FRAMES = 1 << 20, 1 << 62
FILTER_REACH = 12  # in samples at the lower rate. SciPy's filter reaches 10 each way
PAUSE_SHARE = 0.01  # of the loudest clip's power. Below it, a clip holds none of the sound


class Sound:
    """A recording at `rate`, whose `frames` can be read again and again, in blocks by frame and
    channel. Release 0.5 took the plain mean of its channels."""

    def __init__(
        self, frames: Callable[[], Iterable[Floats]], rate: float, as_in_0_5: bool = False
    ) -> None:
        self._frames, self._rate, self._as_in_0_5 = frames, rate, as_in_0_5
        self.mix = mix_for(frames())

    def blocks(
        self, rate: float, through: float | None = None, keeps_offset: bool = False
    ) -> Iterator[NDArray[np.int16]]:
        """Mono blocks at this rate. They lose all that the rate `through` cannot hold, and their
        offset, which would be a click wherever silence is put beside them."""
        offset = 0.0 if keeps_offset or self._as_in_0_5 else offset_in(self._mono(), self._rate)
        blocks: Iterable[Floats] = (block - np.float32(offset) for block in self._mono())
        blocks = resampled_blocks(blocks, self._rate, through or rate)
        blocks = resampled_blocks(blocks, through or rate, rate)
        return (as_pcm(32768 * block)[:, None] for block in blocks)

    def _mono(self) -> Iterator[Floats]:
        for block in self._frames():
            yield block.mean(axis=1) if self._as_in_0_5 else self.mix.mono(block)


@dataclass(frozen=True)
class SoundOpener:
    """Opens sound files, and with `reads_payloads` also Edge Impulse's lists of samples."""

    as_in_0_5: bool = False
    reads_payloads: bool = False

    def rate_and_seconds(self, path: str) -> tuple[int, float]:
        if self._is_payload(path):
            payload = read_payload(path)
            rate = max(1, round(1 / (usual_step(payload.times) or 1)))
            return rate, len(payload.values) / rate
        if clip := plain_clip(path):
            return clip[0], len(clip[1]) / clip[0]
        with _opened(path, self.as_in_0_5) as file:
            return file.samplerate, self._length(path, file) / file.samplerate

    def _length(self, path: str, file: soundfile.SoundFile) -> int:
        if file.frames > UNKNOWN_FRAMES:
            raise UnreadableError("its length is unknown, as when it was written to a pipe")
        is_guess = isinstance(file.name, UntaggedMp3)
        return sum(map(len, self._frames(path))) if is_guess else int(file.frames)

    def sound(self, path: str, wanted: float) -> Sound:
        """`wanted` is the rate at which it will be read, and must stay within the limit of size."""
        if self._is_payload(path):
            own = self.rate_and_seconds(path)[0]
            rate = wanted if self.as_in_0_5 else own
            samples = as_pcm(resampled(read_payload(path).values.mean(axis=1), own, rate))[:, None]
            return Sound(lambda: [(samples / 32768).astype(np.float32)], rate, self.as_in_0_5)
        if clip := plain_clip(path):
            frames = [clip[1].astype(np.float32) / np.float32(32768)]
            return Sound(lambda: frames, clip[0], self.as_in_0_5)
        with _opened(path, self.as_in_0_5) as file:
            own, length = file.samplerate, self._length(path, file)
            kept = [*_blocks_in(file)] if length <= BLOCK_FRAMES else None  # a clip is decoded once
        if 2 * length / own * wanted > MAX_BYTES:
            raise UnreadableError(f"past the limit of {MAX_BYTES / 2 / wanted / 3600:.1f} hours")
        return Sound(lambda: self._frames(path) if kept is None else kept, own, self.as_in_0_5)

    def _is_payload(self, path: str) -> bool:
        return self.reads_payloads and suffix_of(path) in PAYLOADS

    def _frames(self, path: str) -> Iterator[Floats]:
        with _opened(path, self.as_in_0_5) as file:
            yield from _blocks_in(file)


def _blocks_in(file: soundfile.SoundFile) -> Iterator[Floats]:
    size = min(BLOCK_FRAMES, file.frames)
    while len(block := file.read(size, "float32", always_2d=True)):
        yield block


class _Unsought(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or else soundfile seeks after each block, which puts a click into an MP3."""
        return False


@contextmanager
def _opened(path: str, as_in_0_5: bool) -> Iterator[soundfile.SoundFile]:
    try:
        with ExitStack() as stack:
            source: object = os.fsencode(path) if os.name == "posix" else path
            if not as_in_0_5 and (view := mended(path)):
                source = stack.enter_context(view)
            yield stack.enter_context((soundfile.SoundFile if as_in_0_5 else _Unsought)(source))
    except (soundfile.SoundFileError, OSError, TypeError) as error:
        raise UnreadableError(why_unreadable(path)) from error


def as_pcm(values: NDArray[Any]) -> NDArray[np.int16]:
    return np.asarray(np.rint(values).clip(-32768, 32767).astype(np.int16))


def resampled_blocks(blocks: Iterable[Floats], rate: float, wanted: float) -> Iterator[Floats]:
    """The very samples that resampling all of the blocks at once would give."""
    up, down = up_and_down(rate, wanted)
    if up == down:
        yield from blocks
        return
    # In periods, each of `down` samples in and `up` out, so that every piece begins in phase.
    step, margin = max(1, BLOCK_FRAMES // max(up, down)), -(-FILTER_REACH // min(up, down))
    size, silence = (step + 2 * margin) * down, np.zeros(margin * down, np.float32)
    for piece in overlapping(chain([silence], blocks), size, step * down):
        end = (margin + step) * up if len(piece) == size else None
        yield resampled(piece, rate, wanted)[margin * up : end]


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

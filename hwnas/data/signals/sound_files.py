"""Sound files, as one channel of 16-bit samples at one rate."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import resample_poly

from hwnas.data.folders import UnreadableError
from hwnas.data.signals.sounds import as_pcm
from hwnas.data.signals.windowing import MAX_BYTES, Cut, evenly

BLOCK_FRAMES, UNKNOWN_FRAMES = 1 << 20, 1 << 62
LONG_CLIPS = 2  # a recording of more is cut into several
PAUSE_SHARE = 0.01  # of the loudest clip's power. Below it, a clip holds none of the sound


@contextmanager
def _opened(path: str) -> Iterator[soundfile.SoundFile]:
    try:
        with soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path) as file:
            yield file
    except (soundfile.SoundFileError, OSError, TypeError) as error:
        raise UnreadableError("not a readable WAV, FLAC, OGG, MP3 or AIFF file") from error


def rate_and_seconds(path: str) -> tuple[int, float]:
    with _opened(path) as file:
        if file.frames > UNKNOWN_FRAMES:
            raise UnreadableError("its length is unknown, as when it was written to a pipe")
        return file.samplerate, file.frames / file.samplerate


def read_sound(path: str, rate: float) -> NDArray[np.int16]:
    """By sample and channel. The file's own channels are averaged."""
    with _opened(path) as file:
        if 2 * file.frames * rate / file.samplerate > MAX_BYTES:
            raise UnreadableError(f"past the limit of {MAX_BYTES / 2 / rate / 3600:.0f} hours")
        blocks = file.blocks(BLOCK_FRAMES, dtype="float32", always_2d=True)
        mono, own_rate = [block.mean(axis=1) for block in blocks], file.samplerate
    if not sum(map(len, mono)):
        raise UnreadableError("it holds no sound")
    if not np.isfinite(samples := np.concatenate(mono)).all():
        raise UnreadableError("it holds samples that are no numbers")
    return as_pcm(32768 * resampled(samples, own_rate, rate))[:, None]


def resampled(samples: NDArray[Any], rate: float, wanted: float, **options: Any) -> NDArray[Any]:
    ratio = Fraction(wanted / rate).limit_denominator(1000)
    return np.asarray(resample_poly(samples, ratio.numerator or 1, ratio.denominator, **options))


def clips_in(samples: NDArray[np.int16], length: int, keeps_pauses: bool) -> list[Cut]:
    """A short recording gives one clip, around its loudest part."""
    cuts = evenly(len(samples), length)
    if keeps_pauses or len(samples) <= length:
        return cuts
    squares = np.square(samples[:, 0] - samples.mean())
    energies = np.r_[0, np.cumsum(squares)]
    if len(samples) <= LONG_CLIPS * length:
        loudest = int((energies[length:] - energies[:-length]).argmax())
        places = np.arange(loudest, loudest + length)
        middle = round(np.average(places, weights=squares[places] + 1e-9))
        return [Cut(min(max(middle - length // 2, 0), len(samples) - length), is_free=False)]
    powers = [energies[cut.start + length] - energies[cut.start] for cut in cuts]
    least = PAUSE_SHARE * max(powers)
    return [cut for cut, power in zip(cuts, powers, strict=True) if power >= least]

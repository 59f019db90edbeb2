"""Makes log-mel levels sound like another speaker, microphone and room."""

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.backends.log_mel import HIGHEST_SHARE, LEVELS_A_DOUBLING, LOWEST_HZ

Levels = NDArray[np.float32]
"""By clip, frame and band."""

TEMPO, UNEVEN_TEMPO = 0.25, 0.06  # the log of the largest change, and a share of half a clip
TRACT, UNEVEN_TRACT = 0.12, 0.025  # likewise of frequency, and a share of the bands
RIPPLES, RIPPLE_LEVELS = 4, 13.0  # of a microphone's response: 5 dB each
REVERBERATION_S, ECHO_DECADES = (0.15, 0.8), (-1.2, 0.0)


def revoiced(
    levels: NDArray[np.int8], front_end: FrontEnd, amount: float, rng: np.random.Generator
) -> NDArray[np.int8]:
    """Each clip under its own changes, of which an `amount` of 1 is the usual size."""
    changed = _at_other_tempo(levels, amount, rng).astype(np.float32)
    changed = _from_other_tract(changed, front_end, amount, rng)
    ripples = np.cos(np.outer(np.arange(1, RIPPLES + 1), np.linspace(0, np.pi, levels.shape[2])))
    heights = amount * RIPPLE_LEVELS * rng.uniform(-1, 1, (len(levels), 1, RIPPLES))
    changed += (heights @ ripples).astype(np.float32)
    echoes = rng.random(len(levels)) < 0.5
    changed[echoes] = _reverberant(changed[echoes], front_end, amount, rng)
    return np.asarray(changed.round().clip(-128, 127), np.int8)


def _waves(
    count: int, angles: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Sines of random phases, and of heights up to 1."""
    return rng.uniform(-1, 1, (count, 1)) * np.sin(angles + rng.uniform(0, 2 * np.pi, (count, 1)))


def _at_other_tempo(
    levels: NDArray[np.int8], amount: float, rng: np.random.Generator
) -> NDArray[np.int8]:
    count, frames, _ = levels.shape
    times = np.linspace(-1, 1, frames)
    uneven = amount * UNEVEN_TEMPO * _waves(count, 2 * np.pi * times, rng)
    times = times * np.exp(amount * TEMPO * rng.uniform(-1, 1, (count, 1))) + uneven
    places = np.rint((times.clip(-1, 1) + 1) * (frames - 1) / 2).astype(np.int64)
    return np.asarray(levels[np.arange(count)[:, None], places])


def _from_other_tract(
    levels: Levels, front_end: FrontEnd, amount: float, rng: np.random.Generator
) -> Levels:
    """Vocal tract length perturbation, and a wave on top that moves the formants apart."""
    count, _, bands = levels.shape
    ends = np.log1p(np.array([LOWEST_HZ, HIGHEST_SHARE * front_end.rate / 2]) / 700)
    mels, step = np.linspace(ends[0], ends[1], bands + 2)[1:-1], np.ptp(ends) / (bands + 1)
    scales = np.exp(amount * TRACT * rng.uniform(-1, 1, (count, 1)))
    places = (np.log1p(np.expm1(mels) * scales) - mels[0]) / step
    places += amount * UNEVEN_TRACT * bands * _waves(count, np.linspace(0, 3 * np.pi, bands), rng)
    distances = np.arange(bands)[:, None] - places.clip(0, bands - 1)[:, None]
    return np.asarray(levels @ (1 - abs(distances.astype(np.float32))).clip(0))


def _reverberant(
    levels: Levels, front_end: FrontEnd, amount: float, rng: np.random.Generator
) -> Levels:
    """Each frame's power also fades through the later ones, by 60 dB in the reverberation time."""
    count, frames, _ = levels.shape
    seconds = rng.uniform(*REVERBERATION_S, (count, 1))
    fading = 1e-6 ** (front_end.hop / front_end.rate / seconds)
    strength = amount * 10 ** rng.uniform(*ECHO_DECADES, (count, 1))
    response = strength * (1 - fading) * fading ** np.arange(frames + 1)
    response[:, 0], response[:, -1] = 1, 0
    lags = np.arange(frames)[:, None] - np.arange(frames)
    spread = response.astype(np.float32)[:, lags.clip(-1)]
    return np.asarray(LEVELS_A_DOUBLING * np.log2(spread @ np.exp2(levels / LEVELS_A_DOUBLING)))

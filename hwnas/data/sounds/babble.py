"""Made-up talk in no language, from a source-filter model of the voice."""

import numpy as np
from numpy.typing import NDArray

HOP_S, PHONE_S, PAUSE_S = 0.008, (0.04, 0.2), (0.03, 0.7)
PITCH_HZ, TRACT_SCALE = (85, 260), (0.9, 1.2)
FORMANTS_HZ = (250, 800, 2200, 3300, 4300), (850, 2300, 3000, 3800, 4900)  # least and most
WIDTHS_HZ = (90, 120, 170, 250, 350)
HISS_HZ = (2000, 7000)
# A vowel, a nasal, a fricative, a voiced one and a pause: their chances, their voice and their hiss
PHONES = np.array([[0.5, 1, 0], [0.12, 0.3, 0], [0.14, 0, 0.25], [0.06, 0.2, 0.1], [0.18, 0, 0]])


def babble(seconds: float, rate: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """One voice, whose vowels have a standard deviation of about 1."""
    hop, count = max(1, round(HOP_S * rate)), int(seconds / PHONE_S[0]) + 1
    frames, hertz = int(seconds * rate / hop) + 1, np.fft.rfftfreq(2 * hop, 1 / rate)
    phones = PHONES[rng.choice(len(PHONES), count, p=PHONES[:, 0]), 1:]
    pauses = np.exp(rng.uniform(np.log(PAUSE_S[0]), np.log(PAUSE_S[1]), count))
    lengths = np.where(phones.any(1), rng.uniform(*PHONE_S, count), pauses)
    middles, times = lengths.cumsum() - lengths / 2, np.arange(frames) * hop / rate

    def glided(values: NDArray[np.float64], held: float) -> NDArray[np.float64]:
        """A column by frame. Each phone's value is `held` for that share of its length."""
        knots = (middles[:, None] + np.outer(lengths, [-held / 2, held / 2])).ravel()
        return np.interp(times, knots, values.repeat(2))[:, None]

    def shaped(source: NDArray[np.float64], gains: NDArray[np.float64]) -> NDArray[np.float64]:
        pieces = np.lib.stride_tricks.sliding_window_view(source, 2 * hop)[::hop]
        window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))
        pieces = np.fft.irfft(np.fft.rfft(pieces * window) * gains) * window
        return np.asarray(pieces / (pieces.std(1, keepdims=True) + 1e-9))

    tract, scale = np.ones((frames, len(hertz))), rng.uniform(*TRACT_SCALE)
    for least, most, width in zip(*FORMANTS_HZ, WIDTHS_HZ, strict=True):
        centre = scale * glided(rng.uniform(least, most, count), held=0.2)
        tract /= np.hypot(1 - (hertz / centre) ** 2, hertz * width / centre**2)
    pitch = np.exp(rng.uniform(*np.log(PITCH_HZ)) + glided(rng.normal(0, 0.1, count), held=0.2))
    saw = np.cumsum(np.r_[pitch[:, 0], pitch[-1]].repeat(hop) / rate) % 1 - 0.5
    hiss = np.exp(-2 * np.log((hertz + 1) / glided(rng.uniform(*HISS_HZ, count), held=0.8)) ** 2)
    voiced, hissed = (glided(own * rng.uniform(0.4, 1, count), held=0.8) for own in phones.T)
    pieces = voiced * shaped(saw, tract) + hissed * shaped(rng.normal(size=len(saw)), hiss)
    return np.asarray((pieces[1:, :hop] + pieces[:-1, hop:]).ravel())

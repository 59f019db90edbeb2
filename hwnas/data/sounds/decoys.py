"""Near misses of a word, which are made from log-mel levels of it and of other sounds. A model that
has heard none takes one syllable of its word for the whole."""

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.log_mel import LEVELS_A_DOUBLING

Levels = NDArray[np.float32]
"""By frame and band, or for several clips by clip, frame and band."""

BELOW_PEAK = 58  # levels, or 22 dB. A frame that is quieter is not a part of the word
LEAST_CHANGE = 2.5  # levels by which the spectra of a word's halves differ
PIECE_SHARES, KEPT_SHARES, TURN_SHARES = (0.08, 0.28), (0.25, 0.55), (0.3, 0.7)
OWN_SHARE, CHANGED_SHARE, BAND_SHARE = 0.25, 0.7, 0.15


class Clips:
    """Clips with the `starts` and `ends` of their loud frames, and a frame of each one's `rest`."""

    def __init__(self, levels: NDArray[np.int8]) -> None:
        self.levels = levels.astype(np.float32)
        loudness = LEVELS_A_DOUBLING * np.log2(np.exp2(self.levels / LEVELS_A_DOUBLING).sum(2))
        peaks, floors = loudness.max(1), np.quantile(loudness, 0.2, axis=1)
        is_loud = loudness >= np.maximum(peaks - BELOW_PEAK, (peaks + floors) / 2)[:, None]
        passed = is_loud.cumsum(1) / is_loud.sum(1, keepdims=True)
        self.starts, self.ends = (passed > 0.04).argmax(1), (passed >= 0.97).argmax(1) + 1
        quieter = loudness.argsort(1, kind="stable")[:, levels.shape[1] // 6]
        self.rest = self.levels[np.arange(len(levels)), quieter]

    def changes_along_time(self) -> bool:
        """Whether they begin with one sound and end with another, as a word does. A beep or a knock
        that is cut or reversed is still one."""
        changes = [
            clip[start : (start + end) // 2].mean(0) - clip[(start + end) // 2 : end].mean(0)
            for clip, start, end in zip(self.levels, self.starts, self.ends, strict=True)
            if end - start > 1
        ]
        return bool(changes and np.mean(changes, axis=0).std() >= LEAST_CHANGE)


class Decoys:
    """Makes them from a batch's `levels`, which must have a word and a quiet clip."""

    def __init__(
        self, levels: NDArray[np.int8], is_word: NDArray[np.bool_], rng: np.random.Generator
    ) -> None:
        self._clips, self._rng = Clips(levels), rng
        self._words, self._others = np.flatnonzero(is_word), np.flatnonzero(~is_word)
        self._frames, self._bands = levels.shape[1:]

    def one(self) -> NDArray[np.int8]:
        word = int(self._rng.choice(self._words))
        ways = self._reversed, self._shuffled, self._cut, self._replaced, self._running_talk
        made = ways[self._rng.integers(len(ways))](word)
        return np.asarray(made.round().clip(-128, 127), np.int8)

    def _reversed(self, word: int) -> Levels:
        return np.asarray(self._clips.levels[word, ::-1])

    def _shuffled(self, word: int) -> Levels:
        made, (start, end) = self._clips.levels[word].copy(), self._extent(word)
        turn = round((end - start) * self._rng.uniform(*TURN_SHARES))
        made[start:end] = np.roll(made[start:end], turn, axis=0)
        return np.asarray(made)

    def _cut(self, word: int) -> Levels:
        """Its beginning or its end, as a part of other talk."""
        start, end = self._extent(word)
        kept = int((end - start) * self._rng.uniform(*KEPT_SHARES))
        length = round(self._frames * self._rng.uniform(0.1, 0.6))
        if self._rng.random() < 0.5:
            own, talk = slice(start + kept), (start + kept, start + kept + length)
        else:
            own, talk = slice(end - kept, None), (end - kept - length, end - kept)
        made = self._talk(word, *talk)
        made[own] = self._clips.levels[word, own]
        return made

    def _replaced(self, word: int) -> Levels:
        return self._talk(word, *self._extent(word))

    def _running_talk(self, word: int) -> Levels:
        start, end = (self._frames * self._rng.uniform([-0.5, 0.6], [0.4, 1.5])).astype(int)
        return self._talk(word, start, end)

    def _extent(self, clip: int) -> tuple[int, int]:
        return int(self._clips.starts[clip]), int(self._clips.ends[clip])

    def _talk(self, word: int, start: int, end: int) -> Levels:
        """The word's surroundings, with pieces of any clips between these frames, as loud as it."""
        made = np.tile(self._clips.rest[word], (self._frames, 1))
        start, end, peak = max(start, 0), min(end, self._frames), self._clips.levels[word].max()
        while start < end:
            piece = self._piece()[: end - start]
            made[start : start + len(piece)] = piece + (peak + self._rng.uniform(-15, 5))
            start += len(piece)
        return made

    def _piece(self) -> Levels:
        """About a syllable, relative to its clip's peak. One of a word is at most half of that."""
        rng, is_own = self._rng, self._rng.random() < OWN_SHARE
        clip = int(rng.choice(self._words if is_own else self._others))
        (start, end), length = self._extent(clip), int(self._frames * rng.uniform(*PIECE_SHARES))
        length = max(1, min(length, (end - start) // 2) if is_own else length)
        first = rng.integers(max(0, start - 2), min(max(end - length + 2, start), end - 1) + 1)
        piece = self._clips.levels[clip, first : first + length] - self._clips.levels[clip].max()
        if is_own and rng.random() < CHANGED_SHARE:
            moved = np.arange(self._bands) + round(BAND_SHARE * self._bands * rng.uniform(-1, 1))
            piece = piece[:: rng.choice([-1, 1]), moved.clip(0, self._bands - 1)]
        return np.asarray(piece)

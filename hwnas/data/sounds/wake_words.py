"""Clips of a few words, which a stream must find among everything else that it hears."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.augmentation import FOR_WORDS
from hwnas.data.signals.kind import spans_of
from hwnas.data.signals.samples import LONG_CLIPS
from hwnas.data.sounds import speech
from hwnas.data.sounds.babble import babble
from hwnas.data.sounds.decoys import Clips, Decoys
from hwnas.data.sounds.files import as_pcm
from hwnas.data.sounds.kind import Floats, Sounds
from hwnas.data.sounds.voices import revoiced
from hwnas.data.splitting.splits import Source
from hwnas.data.stored import StoredExamples
from hwnas.events import notify
from hwnas.support.hub import HubError
from hwnas.support.seeding import generator

MOST_WORDS, MOST_JUDGED = 3, 100
QUIET_DRAWS = 3  # for each draw of each word
# Times the usual shift. A stream also decides on a word's approach, and on every part of others.
WORD_SHIFT, QUIET_SHIFT = 1.5, 3.5
TALK_SHARE, DECOY_SHARE = 0.35, 0.2  # of the quiet clips
BABBLERS, BABBLE_S, BABBLE_RMS, HISS = 20, 10, (300, 4000), 5


def as_wake_words(source: Source) -> Source:
    """The same sounds as `WakeWords`, if they have a quiet class and a few that are words."""
    train, own = source.train, cast(Sounds, source.train.kind)
    words = np.setdiff1d(train.labels, own.quiet)
    some = (train.images(np.flatnonzero(train.labels == word)[:MOST_JUDGED]) for word in words)
    is_few = own.quiet and len(words) <= MOST_WORDS
    if not (is_few and all(Clips(rows[:, 0]).changes_along_time() for rows in some)):
        return source
    kind = WakeWords(
        own.front_ends, own.recorded, own.quiet, own.noises, own.is_quiet_made_up, own.backgrounds
    )
    kind.tries_voice = len(words) > 1
    splits: dict[str, Any] = {name: replace(one, origin=kind) for name, one in source.given.items()}
    return replace(source, **splits)


class WakeWords(Sounds):
    """To a device and to a stored model they are sounds. Only their training differs."""

    USUAL = Sounds.USUAL | dict.fromkeys(FOR_WORDS, 0.0)
    quiet_draws = QUIET_DRAWS
    tries_voice = False
    """Several classes may differ by just what `voice` varies, as two taps do in their pitch."""

    @property
    def usual(self) -> Mapping[str, float]:
        """No trial may turn the background off, or the word would go unheard in any noise."""
        usual = {key: amount for key, amount in super().usual.items() if key != "background"}
        return usual | {"voice": 1.0} if self.tries_voice else usual

    def contract(self, shape: Shape) -> dict[str, Any]:
        return Sounds(self.front_ends, self.recorded).contract(shape)

    def untried(
        self, given: Mapping[str, Any], has_time: Callable[[float], bool]
    ) -> Mapping[str, float]:
        if (spoken := given["speech"]) is None:
            spoken = TALK_SHARE * (not given["babble"] and self._can_speak(has_time))
        elif spoken:
            speech.spoken(self.front_ends[0].rate)  # which fails now, if it must
        has_talk = spoken or self.is_quiet_made_up
        shares = {"speech": spoken, "babble": 0.0 if has_talk else TALK_SHARE}
        shares["decoys"] = DECOY_SHARE * self.is_quiet_made_up
        room = 1 - sum(given[key] or 0 for key in shares)
        for key in [key for key in shares if given[key] is None]:
            shares[key] = min(shares[key], max(0.0, round(room, 6)))
            room -= shares[key]
        amounts = {"background": self.USUAL["background"], **shares}
        return amounts if self.tries_voice else amounts | {"voice": 1.0}

    def _can_speak(self, has_time: Callable[[float], bool]) -> bool:
        if speech.is_made():
            return True
        if not speech.is_installed():
            notify("No synthetic speech: the optional extra 'speech' would cut the false alarms.")
        elif not has_time(speech.MAKING_S):
            notify("No synthetic speech: making it would take too much of this time.")
        else:
            try:
                return bool(len(speech.spoken(self.front_ends[0].rate)))
            except HubError as error:
                notify(f"No synthetic speech. {error}")
        return False

    def drawn(self, split: StoredExamples, rng: np.random.Generator) -> NDArray[np.int64]:
        """Each word takes a fixed share, however rare it is. The clips and the long recordings of
        each quiet class share the rest by the root of their number, so that hours of background do
        not drown a few other words. All are spread evenly over the batches."""
        strata = 2 * split.labels + self.mined(split)
        _, firsts, strata, sizes = np.unique(strata, True, True, True)
        roots = np.isin(split.labels[firsts], self.quiet) * np.sqrt(sizes)
        shares = np.where(roots, QUIET_DRAWS * roots / max(roots.sum(), 1), 1)
        ends = (len(split) * shares.cumsum() / shares.sum() + rng.random()).astype(np.int64)
        rows, places = [], []
        for stratum, count in enumerate(np.diff(ends, prepend=0)):
            rows.append(np.resize(rng.permutation(np.flatnonzero(strata == stratum)), count))
            places.append((np.arange(count) + rng.random(count)) / count)
        return np.concatenate(rows)[np.concatenate(places).argsort()][: len(split)]

    def mined(self, split: StoredExamples) -> NDArray[np.bool_]:
        """The windows of long quiet recordings."""
        _, lows, highs = spans_of(split).T
        is_long = highs - lows > LONG_CLIPS * self.length
        return np.asarray(np.isin(split.labels, self.quiet) & is_long)

    def _varied(
        self,
        split: StoredExamples,
        rows: NDArray[np.int64],
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> NDArray[np.int8]:
        """Made-up talk and decoys take the place of some quiet clips, and keep their labels."""
        front_end, spans = self.front_end_for(split.shape), spans_of(split)[rows]
        is_word = ~np.isin(split.labels[rows], self.quiet)
        shares = np.cumsum([amounts[key] for key in ("babble", "speech", "decoys")])
        lots = np.where(is_word, len(shares), np.searchsorted(shares, rng.random(len(rows))))
        windows = np.empty((len(rows), self.length, 1), np.float32)
        for lot, stock in enumerate((_babbled, speech.spoken)):
            if count := int((lots == lot).sum()):
                windows[lots == lot] = self._taken(stock(front_end.rate), count, amounts, rng)
        if (is_own := lots > 1).any():
            word_shift = WORD_SHIFT * min(1, front_end.rate / self.length)  # or it cuts a phrase
            shifts = amounts["shift"] * np.where(is_word, word_shift, QUIET_SHIFT)[is_own]
            windows[is_own] = self._moved(spans[is_own], shifts, amounts["stretch"], rng)
        levels = self.features(front_end, self._distorted(windows, split, amounts, rng))
        if is_word.any() and (lots == 2).any():
            decoys = Decoys(levels, is_word, rng)
            levels[lots == 2] = [decoys.one() for _ in range((lots == 2).sum())]
        return revoiced(levels, front_end, amounts["voice"], rng) if amounts["voice"] else levels

    def _taken(
        self,
        stock: NDArray[np.int16],
        count: int,
        amounts: Mapping[str, float],
        rng: np.random.Generator,
    ) -> Floats:
        spans = np.tile([0, 0, len(stock)], (count, 1))
        spans[:, 0] = rng.integers(len(stock) - self.length, size=count)
        return Sounds(self.front_ends, stock)._moved(
            spans, np.zeros(count), amounts["stretch"], rng
        )


@lru_cache(2)
def _babbled(rate: float) -> NDArray[np.int16]:
    rng = generator(0, "babble")
    talk = [babble(BABBLE_S, rate, rng) * rng.uniform(*BABBLE_RMS) for _ in range(BABBLERS)]
    return as_pcm(np.concatenate([one + rng.normal(0, HISS, len(one)) for one in talk]))[:, None]

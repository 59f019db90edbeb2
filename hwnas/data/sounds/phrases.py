"""Finds the word or phrase in a recording, and the window that holds such phrases."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hwnas.architecture import FrontEnd
from hwnas.data.signals.samples import Cut, Samples
from hwnas.data.signals.windowing import Recording

USUAL_WINDOW_MS, WINDOW_STEP_MS = 1000.0, 250
FRAME_S, LONGEST_GAP_S, LONGEST_PHRASE_S, LONGEST_TAKE_S = 0.02, 0.4, 3.0, 8.0
# Beside a phrase, since a stream decides only now and then, and training shifts it.
LEAST_ROOM_MS, ROOM_MS = 200, 450
LEAST_RISE_DB, ABOVE_FLOOR_DB, BELOW_PEAK_DB = 15, 10, 30
ONE_PHRASE_SHARE, PHRASES_SHARE, FITTING_SHARE = 0.8, 0.7, 0.8
MOST_MEASURED = 100  # recordings of a class


def phrase_in(samples: Samples, rate: float) -> range | None:
    """The samples of the one burst of sound in a short recording, with its brief pauses. None if
    the sound is steady, or goes on for longer than a phrase, or comes in several bursts."""
    size = max(1, round(FRAME_S * rate))
    if not size <= len(samples) <= LONGEST_TAKE_S * rate:
        return None
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    levels = 10 * np.log10(frames.var(1) + 1)
    floor, peak = np.quantile(levels, 0.1), levels.max()
    if peak - floor < LEAST_RISE_DB:
        return None
    loud = np.flatnonzero(levels >= max(floor + ABOVE_FLOOR_DB, peak - BELOW_PEAK_DB))
    burst = max(
        np.split(loud, 1 + np.flatnonzero(np.diff(loud) * FRAME_S > LONGEST_GAP_S)), key=len
    )
    found = range(burst[0] * size, (burst[-1] + 1) * size)
    is_one = len(burst) >= ONE_PHRASE_SHARE * len(loud) and len(found) <= LONGEST_PHRASE_S * rate
    return found if is_one else None


def around_phrase(samples: Samples, front_end: FrontEnd) -> list[Cut]:
    """The one clip of a recording whose phrase fits a window, or else none."""
    phrase, length = phrase_in(samples, front_end.rate), front_end.samples
    if not phrase or len(phrase) > length:
        return []
    whole = samples[:].astype(np.float32)
    power = len(phrase) * whole[phrase.start : phrase.stop].var()
    if power < ONE_PHRASE_SHARE * len(whole) * whole.var():  # a click in a steady sound
        return []
    start = (phrase.start + phrase.stop - length) // 2
    return [Cut(min(max(start, 0), len(samples) - length), is_free=False)]


def window_for(events: Sequence[Recording], rate: float) -> float | None:
    """The milliseconds of a window that holds the phrases of each class, and at least the usual.
    None unless every class is of phrases."""
    classes, longest = defaultdict[str, list[Samples]](list), USUAL_WINDOW_MS
    for one in events:
        classes[one.label.casefold()].append(one.samples)
    for own in classes.values():
        takes = own[:: math.ceil(len(own) / MOST_MEASURED)]
        found = [(len(take), len(phrase)) for take in takes if (phrase := phrase_in(take, rate))]
        if len(found) < PHRASES_SHARE * len(takes):
            return None
        whole, spoken = 1000 * np.array(found).T / rate
        if np.quantile(np.minimum(whole, spoken + LEAST_ROOM_MS), FITTING_SHARE) > USUAL_WINDOW_MS:
            steps = math.ceil(np.quantile(spoken + ROOM_MS, FITTING_SHARE) / WINDOW_STEP_MS)
            longest = max(longest, float(steps * WINDOW_STEP_MS))
    return longest if classes else None

"""Clips of one word are enough to begin with. The class that they lack is made up."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hwnas.data.findings import Finding
from hwnas.data.layouts.folders import printable, subfolders
from hwnas.data.layouts.layout import Layout, layout_of_one
from hwnas.data.layouts.names import could_be_a_class, words_of
from hwnas.data.signals.samples import SampleFile
from hwnas.data.signals.windowing import Recording
from hwnas.data.sounds.babble import babble
from hwnas.data.sounds.files import as_pcm
from hwnas.data.sounds.kind import COLOURS, coloured_noise
from hwnas.support.seeding import generator

RECORDINGS, WINDOWS = (6, 20), 15  # the fewest and the most, and the windows of each
TALKING_SHARE, TALK_RMS, NOISE_RMS = 0.75, (200, 5000), (1, 2000)
_NAME_END = re.compile(r"[\W\d_].*")


def layout_of_word(root: Path) -> Layout | None:
    """That of a folder of loose files which is called after their word. None if the files' names
    suggest several classes, as `yes_1.wav` and `no_1.wav` do."""
    name = printable(root.name)
    if not root.is_dir() or subfolders(root) or not (words_of(name) and could_be_a_class(name)):
        return None
    if not (layout := layout_of_one(root, name.__eq__)):
        return None
    starts = Counter(_NAME_END.sub("", Path(path).name).casefold() for _, _, path in layout.rows())
    return layout if sum(len(start) > 1 and n > 2 for start, n in starts.items()) < 2 else None


def made_up(
    label: str, clips: int, rate: int, window: int, file: SampleFile
) -> Iterator[Recording]:
    """Recordings of babble and noise. They are fewer than the `clips`, so that a pattern in the
    names of those still counts as the usual one."""
    rng, length = generator(0, "made up"), WINDOWS * window
    for number in range(count := int(np.clip(clips // 2, *RECORDINGS))):
        talk, hum = np.exp(rng.uniform(*np.log([TALK_RMS, NOISE_RMS]).T))
        samples = coloured_noise(COLOURS[number % len(COLOURS)], length, seed=1 + number) * hum
        if number < TALKING_SHARE * count:
            samples *= min(1, talk / hum / 5)
            samples += talk * np.resize(babble(length / rate, rate, rng), length)
        yield Recording(f"made-up/{number}", "train", label, file.add([as_pcm(samples)[:, None]]))


def about_made_up(word: str, label: str) -> Finding:
    return Finding(
        "made_up",
        1,
        f"The only class is '{word}', so the class '{label}' is made up of babble and noise. A "
        "score against those says nothing about false alarms. Add other words in a folder called "
        "other, and long recordings of talk and noise in one called background.",
    )

"""Sound files in a folder for each class."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.backends.log_mel import most_bands
from hwnas.data.base import ImageData
from hwnas.data.dataset import VALIDATION_FRACTION
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.folders import Skipped, UnreadableError, as_folder, printable, walk, within
from hwnas.data.groups import require_group
from hwnas.data.layout import Layout, find_layout, subfolder_groups
from hwnas.data.signals import windowing
from hwnas.data.signals.quiet import plain_name, quiet_labels
from hwnas.data.signals.sound_files import clips_in, rate_and_seconds, read_sound
from hwnas.data.signals.sounds import Sounds
from hwnas.data.signals.windowing import Recording
from hwnas.data.splits import Grouping, Source
from hwnas.support.errors import require

NOTHING, USUAL_RATE = "nothing", 16_000
RATES, MOST_FRAME, MOST_FRAMES, MOST_BANDS, LONGEST_MS = (1000, 96_000), 2048, 1024, 128, 30_000
CLIPPED_SHARE = 0.01
_BACKGROUND = re.compile(r"back ?ground( (noise|sound)s?)?")
_NOISE = re.compile(r"nothing|silence|silent|quiet|noises?|(back ?ground|ambient).*")


class SoundFolder(ImageData):
    """A folder for each class, either directly in `path` or in its train, val and test folders."""

    def __init__(
        self,
        path: str,
        rate: int | None = None,
        window_ms: float = 1000.0,
        frame_ms: float = 32.0,
        hop_ms: float | list[float] = 20.0,
        bands: int | list[int] = 40,
        background: str | None = None,
        group: str | None = None,
        grouping: Grouping | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        reader: Literal["0.5"] | None = None,
    ) -> None:
        """
        Args:
            path: The folder, a zip of it, or its CSV file of labels.
            rate: The device's sample rate, in hertz. Null is that of most files, up to 16,000.
            window_ms: The length of a clip, which gets one answer.
            frame_ms: That of each spectrum.
            hop_ms: From one frame to the next. A search chooses among a list of them.
            bands: Mel bands. Likewise.
            background: A folder of background sound, for the class `nothing` and to mix in. One
                in `path` that is called `background` needs no key.
            group: A regular expression whose first group, found in a file's name, is its speaker.
                All of one stay in one split. Null takes a class's subfolders for speakers.
            grouping: `auto`, which null means, keeps groups, recordings and copies in one split.
                `copies` ignores subfolders, `report` only tells of leaks, and `none` ignores both.
            validation_fraction: The share of the training clips that is held out for validation.
            split_seed: Seeds the carving of splits.
            reader: `0.5` reads the data as that release did. Its runs set this themselves.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        require_group(group, grouping)
        require(
            rate is None or RATES[0] <= rate <= RATES[1],
            f"data.rate must lie in {RATES[0]:,} to {RATES[1]:,} hertz, not {rate}.",
        )
        require(
            0 < frame_ms <= window_ms <= LONGEST_MS,
            f"data.frame_ms must be above 0, and data.window_ms from that to {LONGEST_MS:,}.",
        )
        self.path, self.rate, self.background, self.group = path, rate, background, group
        self.window_ms, self.frame_ms, self.hop_ms, self.bands = window_ms, frame_ms, hop_ms, bands
        self.reader = reader
        if rate:
            self.front_ends(rate)

    def front_ends(self, rate: int) -> list[FrontEnd]:
        def samples(ms: float) -> int:
            return round(ms * rate / 1000)

        found: dict[tuple[int, int], FrontEnd] = {}
        require(
            16 <= (frame := samples(self.frame_ms)) <= MOST_FRAME,
            f"data.frame_ms gives {frame:,} samples at {rate:,} Hz, and must give 16 to 2,048.",
        )
        for hop, bands in product(np.ravel(self.hop_ms).tolist(), np.ravel(self.bands).tolist()):
            require(0 < samples(hop) <= frame, "data.hop_ms must be above 0, up to data.frame_ms.")
            one = FrontEnd(rate, samples(self.window_ms), 1, frame, samples(hop), bands)
            most = min(MOST_BANDS, most_bands(one))
            require(1 < bands <= most, f"data.bands must lie in 2 to {most} here.")
            require(
                one.frames <= MOST_FRAMES,
                f"A clip would have {one.frames:,} frames, and the limit is {MOST_FRAMES:,}. Raise "
                "data.hop_ms, or lower data.window_ms.",
            )
            is_new = found.setdefault((one.frames, bands), one) is one
            require(is_new, "data.hop_ms and data.bands give the same frames and bands twice.")
        require(found, "data.hop_ms and data.bands each need a value.")
        return [*found.values()]

    def read(self) -> Source:
        path = Path(self.path).expanduser().absolute()
        require(
            path.is_dir() or (path.is_file() and path.suffix.lower() in (".zip", ".csv", ".tsv")),
            f"data.path: there is no folder, zip or CSV file of labels {path}.",
        )
        with as_folder(path) as place:
            return self.from_layout(place if place.is_dir() else place.parent, find_layout(place))

    def from_layout(
        self,
        root: Path,
        layout: Layout,
        measure: Callable[[str], tuple[int, float]] = rate_and_seconds,
        decode: Callable[[str, float], NDArray[np.int16]] = read_sound,
        whole: Callable[[str], str | None] = lambda path: None,
    ) -> Source:
        """`measure` gives a file's rate and seconds, `decode` its samples at a rate, and `whole`
        the recording that it is a part of."""
        skipped, measures = layout.skipped, {}
        with ExitStack() as stack:
            files = [*_files_in(root, layout), *self._background(root, layout, stack)]
            for path, _ in files:
                try:
                    measures[path] = measure(path)
                except UnreadableError as error:
                    skipped[path] = str(error)
            shown = {within(root, path): why for path, why in skipped.items()}
            require(
                measures,
                f"{root} has no readable sounds in class folders, such as yes/001.wav and "
                f"no/001.wav. {' '.join(skipped_lines(shown))}".strip(),
            )
            rates = Counter(rate for rate, _ in measures.values())
            rate = self.rate or min(max(rates.most_common(1)[0][0], RATES[0]), USUAL_RATE)
            front_ends, recordings = self.front_ends(rate), []
            windowing.require_size(2 * rate * sum(s for _, s in measures.values()), "The sounds")
            for path, blank in (pair for pair in files if pair[0] in measures):
                group = blank.group or whole(path)
                try:
                    recordings.append(replace(blank, samples=decode(path, rate), group=group))
                except UnreadableError as error:
                    shown[blank.file] = str(error)
        source = self._windowed(recordings, front_ends, shown)
        findings = *source.findings, *_about_levels(recordings), *_about_rates(rates, rate)
        sizes = {f"{own:,} Hz": count for own, count in rates.most_common()}
        return replace(source, skipped=shown, sizes=sizes, findings=findings)

    def _windowed(
        self, recordings: Sequence[Recording], front_ends: Sequence[FrontEnd], skipped: Skipped
    ) -> Source:
        classes, length = windowing.classes_of(recordings, skipped), front_ends[0].samples
        quiet = quiet_labels(classes)
        noises = [label for label in quiet if _is_noise(classes[label])]
        return windowing.windowed(
            recordings, classes, front_ends[0],
            lambda one: clips_in(one.samples[:], length, _is_noise(one.label)),
            lambda recorded: Sounds(front_ends, recorded, quiet, noises),
            self.group, self.grouping,
        )  # fmt: skip

    def _background(
        self, root: Path, layout: Layout, stack: ExitStack
    ) -> Iterator[tuple[str, Recording]]:
        """One beside the train and test folders counts too."""
        folders = [Path(path) for path in layout.skipped if _is_background(Path(path).name)]
        for folder in folders:
            del layout.skipped[str(folder)]
        if self.background is not None:
            path = Path(self.background).expanduser()
            require(self.background and path.exists(), f"data.background: there is no '{path}'.")
            require(
                root.resolve() not in path.resolve().parents,
                f"data.background lies in data.path. Call {path} background instead.",
            )
            folders.append(stack.enter_context(as_folder(path)))
        for folder in folders:
            for file in walk(folder, layout.skipped) if folder.is_dir() else [str(folder)]:
                name = f"background/{within(folder if folder.is_dir() else folder.parent, file)}"
                yield file, Recording(name, "train", NOTHING, np.zeros(0))


def _is_noise(name: str) -> bool:
    return bool(_NOISE.fullmatch(plain_name(name)))


def _is_background(name: str) -> bool:
    return bool(_BACKGROUND.fullmatch(plain_name(printable(name))))


def _files_in(root: Path, layout: Layout) -> Iterator[tuple[str, Recording]]:
    """Each with a recording that lacks only its samples."""
    rows = [(s, c, p) for s, classes in layout.files.items() for c in classes for p in classes[c]]
    keys, are_groups = subfolder_groups(layout, [path for _, _, path in rows])
    for (split, name, path), key in zip(rows, keys, strict=True):
        label, group = NOTHING if _is_background(name) else name, key if are_groups else None
        file, columns = within(root, path), layout.columns.get(path, {})
        yield path, Recording(file, split, label, np.zeros(0), group=group, columns=columns)


def _about_levels(recordings: Sequence[Recording]) -> Iterator[Finding]:
    flat = [[one.file] for one in recordings if not np.ptp(one.samples[:].astype(np.int32))]
    if flat:
        yield Finding(
            "silent", len(flat), f"{len(flat):,} of the recordings are all silence.", flat
        )
    loud = (one for one in recordings if np.mean(abs(one.samples[:] / 32767) >= 1) > CLIPPED_SHARE)
    if clipped := [[one.file] for one in loud]:
        text = f"{len(clipped):,} of the recordings are clipped in over 1% of their samples."
        yield Finding("clipped", len(clipped), text, clipped)


def _about_rates(rates: Counter[int], rate: int) -> Iterator[Finding]:
    if (count := sum(n for own, n in rates.items() if own < rate)) > 0:
        text = (
            f"{count:,} of the recordings have a rate below {rate:,} Hz, so they lack the highest "
            f"bands, and a model may tell them by that. Set --data.rate={min(rates)}."
        )
        yield Finding("low_rate", count, text)

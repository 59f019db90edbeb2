"""Sound files in a folder for each class."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from hwnas.architecture import FrontEnd
from hwnas.backends.log_mel import most_bands
from hwnas.data.audit.groups import require_group
from hwnas.data.dataset import CLASSES, VALIDATION_FRACTION
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import Skipped, as_folder, data_folder, printable, walk, within
from hwnas.data.layouts.layout import Layout, subfolder_groups
from hwnas.data.layouts.other_tasks import require_classes
from hwnas.data.layouts.quiet import is_quiet, plain_name, quiet_labels
from hwnas.data.reading import Reader, ReaderVersion
from hwnas.data.signals import windowing
from hwnas.data.signals.samples import LONG_CLIPS, Cut, SampleFile, require_size
from hwnas.data.signals.windowing import Recording
from hwnas.data.sounds import alone, checks
from hwnas.data.sounds.files import SoundOpener, clips_in
from hwnas.data.sounds.kind import Sounds
from hwnas.data.sounds.phrases import USUAL_WINDOW_MS, around_phrase, window_for
from hwnas.data.sounds.rates import (
    RATES,
    RateChoice,
    SoundFile,
    chosen_rate,
    rate_of_model,
    usual_rate,
)
from hwnas.data.sounds.wake_words import as_wake_words
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.support.errors import HwnasError, require

NOTHING = "nothing"
MOST_FRAME, MOST_FRAMES, MOST_BANDS, LONGEST_MS = 2048, 1024, 128, 30_000
_BACKGROUND = re.compile(r"back ?ground( (noise|sound)s?)?")
_NOISE = re.compile(r"nothing|silence|silent|quiet|noises?|(back ?ground|ambient).*")


class SoundReader(Reader):
    """Reads the files of a `SoundFolder`."""

    def __init__(
        self,
        path: str,
        rate: int | None = None,
        window_ms: float | None = None,
        frame_ms: float = 32.0,
        hop_ms: float | list[float] = 20.0,
        bands: int | list[int] = 40,
        background: str | None = None,
        group: str | None = None,
        grouping: Grouping | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        reader: ReaderVersion | None = None,
    ) -> None:
        """
        Args:
            path: The folder, a zip of it, or its CSV file of labels.
            rate: The device's sample rate, in hertz. Null is that of most files, up to 16,000, or
                a much lower one that more than a few have.
            window_ms: The length of a clip, which gets one answer. Null is 1,000, or up to 3,500
                where the classes are phrases that need more.
            frame_ms: The length of each spectrum's frame.
            hop_ms: The time from one frame to the next. A search chooses among a list of them.
            bands: The number of mel bands. A search chooses among a list of them.
            background: A folder of background sound, for the class `nothing` and to mix in. One
                in `path` that is called `background` needs no key.
            group: A regular expression whose first group, matched in a file's name, identifies its
                speaker. Each speaker stays in one split. Null looks for them in subfolders, names
                and columns.
            grouping: `auto` or null keeps speakers, recordings and copies in one split. `objects`
                lets speakers mix, `copies` also ignores subfolders, `report` only reports leaks,
                and `none` does not look for them.
            validation_fraction: The share of the training clips that is held out for validation.
            split_seed: Seeds the random split into training, validation and test.
            reader: Internal: `0.5` reads the data as release 0.5 did. Runs from that release set it
                themselves.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        require_group(group, grouping)
        require(
            rate is None or RATES[0] <= rate <= RATES[1],
            f"data.rate must lie in {RATES[0]:,} to {RATES[1]:,} hertz, not {rate}.",
        )
        require(
            0 < frame_ms <= (USUAL_WINDOW_MS if window_ms is None else window_ms) <= LONGEST_MS,
            f"data.frame_ms must be above 0, and data.window_ms from that to {LONGEST_MS:,}.",
        )
        self.path, self.rate, self.background, self.group = path, rate, background, group
        self.window_ms, self.frame_ms, self.hop_ms, self.bands = window_ms, frame_ms, hop_ms, bands
        self.reader = reader
        if rate:
            self.front_ends(rate)

    def front_ends(self, rate: int, needed_ms: float | None = None) -> list[FrontEnd]:
        """`needed_ms` is the window that the recordings ask for, which `window_ms` overrules."""
        window_ms = self.window_ms or needed_ms or USUAL_WINDOW_MS

        def samples(ms: float) -> int:
            return round(ms * rate / 1000)

        found: dict[tuple[int, int], FrontEnd] = {}
        require(
            16 <= (frame := samples(self.frame_ms)) <= MOST_FRAME,
            f"data.frame_ms gives {frame:,} samples at {rate:,} Hz, and must give 16 to 2,048.",
        )
        for hop, bands in product(np.ravel(self.hop_ms).tolist(), np.ravel(self.bands).tolist()):
            require(0 < samples(hop) <= frame, "data.hop_ms must be above 0, up to data.frame_ms.")
            one = FrontEnd(rate, samples(window_ms), 1, frame, samples(hop), bands)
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
        with data_folder(path, ("csv", "tsv"), "folder, zip or CSV file of labels") as (
            place,
            root,
        ):
            layout = self.labelling.layout(place, as_in_0_5=self.reader is not None)
            if self.reader is None:
                layout.keep_folds_whole()
            if self._reads_words and not (self.trained or layout.rows()):
                layout = alone.layout_of_word(place) or layout
            return self.from_layout(root, layout)

    @property
    def _reads_words(self) -> bool:
        """Whether classes may be words, which then set the window and may stand alone."""
        return self.reader is None and self.labelling.name == CLASSES

    def from_layout(
        self,
        root: Path,
        layout: Layout,
        reads_payloads: bool = False,
        whole: Callable[[str], str | None] = lambda path: None,
    ) -> Source:
        """`reads_payloads` also reads an export's JSON and CBOR files.
        `whole` gives the recording that a file is a part of."""
        opener = SoundOpener(self.reader is not None, reads_payloads)
        with ExitStack() as stack:
            blanks = [*_files_in(root, layout), *self._background(root, layout, stack)]
            skipped = {within(root, path): why for path, why in layout.skipped.items()}
            files = checks.measured(opener, blanks, skipped)
            require(
                files,
                f"{root} has no readable sounds in class folders, such as yes/001.wav and "
                f"no/001.wav. {' '.join(skipped_lines(skipped))}".strip(),
            )
            choice, front_ends = self._rate_and_front_ends([*files.values()])
            require_size(
                2 * choice.rate * sum(file.seconds for file in files.values()), "The sounds"
            )
            skipped |= dict.fromkeys(sorted(choice.left_out), "its rate is far below the others'")
            store, recordings, mixes = SampleFile(), [], {}
            for path, blank in blanks:
                if path not in files or blank.file in choice.left_out:
                    continue
                try:
                    sound = opener.sound(path, choice.rate)
                    samples = store.keep(sound.blocks(choice.rate, choice.through))
                except UnreadableError as error:
                    skipped[blank.file] = str(error)
                    continue
                mixes[blank.file] = sound.mix
                recordings.append(replace(blank, samples=samples, group=blank.group or whole(path)))
        if self.reader is None:
            checks.require_converted([blank for _, blank in blanks], recordings, skipped)
        source = self._with_phrases(recordings, front_ends, skipped, store)
        levels = checks.about_levels(recordings, mixes, self.reader is None)
        rates = Counter(file.rate for file in files.values())
        sizes = {f"{own:,} Hz": count for own, count in rates.most_common()}
        findings = *layout.findings, *source.findings, *levels, *choice.findings
        if layout.folds and self.group is None and self.grouping not in ("copies", "none"):
            text = f"Each of the {len({*layout.folds.values()})} folds stays in one split."
            findings += (Finding("folds", len(layout.folds), text),)
        return replace(source, skipped=skipped, sizes=sizes, findings=findings)

    def _rate_and_front_ends(self, files: Sequence[SoundFile]) -> tuple[RateChoice, list[FrontEnd]]:
        if self.trained:
            own = FrontEnd(**self.trained.contract["front_end"])
            # Examples are recognized by the features of the first.
            first = self.front_ends(round(own.rate), 1000 * own.samples / own.rate)[0]
            first = (
                first if (first.samples, first.row) == (own.samples, self.trained.shape) else own
            )
            return rate_of_model(files, round(own.rate)), [*dict.fromkeys([first, own])]
        choice = RateChoice(self.rate or usual_rate(files))
        if self.reader is None:
            choice = chosen_rate(files, self.rate)
        try:
            return choice, self.front_ends(choice.rate)
        except HwnasError as error:
            raise HwnasError(" ".join([*(f.text for f in choice.findings), str(error)])) from None

    def _with_phrases(
        self,
        recordings: Sequence[Recording],
        front_ends: Sequence[FrontEnd],
        skipped: Skipped,
        store: SampleFile,
    ) -> Source:
        """Where every class but the quiet ones is a word or a phrase, the window fits those, and a
        lone one gets a made-up quiet class."""
        train, rate = [one for one in recordings if one.split == "train"], round(front_ends[0].rate)
        names = sorted({one.label.casefold() for one in train})
        quiet = [names[label] for label in quiet_labels(names)]
        events = [one for one in train if one.label.casefold() not in quiet]
        needed_ms = window_for(events, rate) if self._reads_words and not self.trained else None
        if needed_ms is None:
            return self._windowed(recordings, front_ends, skipped)
        front_ends, findings = self.front_ends(rate, needed_ms), []
        if self.window_ms is None and needed_ms > USUAL_WINDOW_MS:
            text = f"The phrases need a window of {needed_ms:,.0f} ms. data.window_ms sets another."
            findings.append(Finding("window", 1, text))
        if is_alone := len(names) == 1:
            require_classes([train[0].label])
            more = alone.made_up(NOTHING, len(train), rate, front_ends[0].samples, store)
            recordings = [*recordings, *more]
            findings.append(alone.about_made_up(train[0].label, NOTHING))
        source = self._windowed(recordings, front_ends, skipped, is_alone)
        return replace(as_wake_words(source), findings=(*findings, *source.findings))

    def _windowed(
        self,
        recordings: Sequence[Recording],
        front_ends: Sequence[FrontEnd],
        skipped: Skipped,
        is_quiet_made_up: bool = False,
    ) -> Source:
        # A pause is normal too, and would otherwise raise an alarm.
        recordings, keeps_all = (
            windowing.faults_set_apart(recordings, self.labelling),
            self.labelling.has_faults,
        )
        classes = windowing.classes_of(recordings, skipped, self.labelling)
        length = front_ends[0].samples
        quiet = quiet_labels(classes)
        noises = [label for label in quiet if _is_noise(classes[label])]
        most, quiet_names = self.trained and self.trained.most_quiet, [classes[i] for i in quiet]

        def is_long_quiet(one: Recording) -> bool:
            is_no_event = one.label in quiet_names or is_quiet(plain_name(one.label))
            return is_no_event and len(one.samples) > LONG_CLIPS * length

        windows = sum(len(one.samples) // length for one in recordings if is_long_quiet(one))

        long = {one.label for one in recordings if one.split == "train" and is_long_quiet(one)}
        is_held_more = self._reads_words and not is_quiet_made_up
        backgrounds = [label for label in quiet if is_held_more and classes[label] in long]

        def cut(one: Recording) -> Sequence[Cut]:
            # Without its pauses, an hour of talk would have more false alarms than it does.
            has_pauses = _is_noise(one.label) or (self.reader is None and is_long_quiet(one))
            cuts = clips_in(one.samples, length, keeps_all or has_pauses)
            if self._reads_words and not has_pauses and len(one.samples) > LONG_CLIPS * length:
                cuts = around_phrase(one.samples, front_ends[0]) or cuts
            stride = math.ceil(windows / most) if most and is_long_quiet(one) else 1
            return cuts[min(stride, len(cuts)) // 2 :: stride]

        return windowing.windowed(
            recordings, classes, front_ends[0], cut,
            lambda recorded: Sounds(
                front_ends, recorded, quiet, noises, is_quiet_made_up, backgrounds
            ),
            self.group, self.grouping, carves=not self.trained,
            backgrounds=[classes[label] for label in backgrounds],
            finds_trimmed=self.reader is None,
        )  # fmt: skip

    def _background(
        self, root: Path, layout: Layout, stack: ExitStack
    ) -> Iterator[tuple[str, Recording]]:
        """One beside the train and test folders counts too."""
        folders = [Path(path) for path in layout.skipped if _is_background(Path(path).name)]
        for folder in folders:
            del layout.skipped[str(folder)]
        if self.background is not None:
            require(
                not (layout.targets or self.labelling.has_faults),
                "data.background becomes a class, and this data has none. Add those sounds to it "
                "as examples.",
            )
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
    rows = layout.rows()
    keys, are_groups = subfolder_groups(layout, [path for _, _, path in rows])
    for (split, name, path), key in zip(rows, keys, strict=True):
        label, group = NOTHING if _is_background(name) else name, key if are_groups else None
        file, columns = within(root, path), layout.columns.get(path, {})
        blank = Recording(file, split, label, np.zeros(0), group=group, columns=columns)
        yield path, replace(blank, targets=layout.targets[path][None]) if layout.targets else blank

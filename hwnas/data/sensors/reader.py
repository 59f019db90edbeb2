"""Sensor recordings as CSV files: in a folder for each class, or with a column of labels."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np

from hwnas.architecture import FrontEnd
from hwnas.data.audit.groups import require_group
from hwnas.data.dataset import VALIDATION_FRACTION, VALUES
from hwnas.data.findings import Finding, about_recordings, listed
from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import (
    LOG_SUFFIXES,
    MAX_FILES,
    Skipped,
    data_folder,
    suffix_of,
    walk,
    within,
)
from hwnas.data.layouts.layout import subfolder_groups
from hwnas.data.layouts.other_tasks import OtherLabellingError
from hwnas.data.layouts.quiet import quiet_labels
from hwnas.data.layouts.value_sheets import folder_of, refuse_value_sheets, value_sheets
from hwnas.data.reading import Reader, ReaderVersion, Trained
from hwnas.data.sensors.columns import Roles, channel_key, may_hold_labels, settled
from hwnas.data.sensors.faults import entries_with_faults, refuse_fault_columns
from hwnas.data.sensors.file_names import classes_in_names, splits_of, tables_among
from hwnas.data.sensors.files import Log, read_recording
from hwnas.data.sensors.groups import Entry, changing_facts, grouped_by_folder, recordings_in
from hwnas.data.sensors.kind import SHORTEST_SHARE, Sensors, fitted_scaling
from hwnas.data.sensors.log_sheets import EmptyError
from hwnas.data.sensors.values import about_value_channel, entries_with_values, refuse_value_columns
from hwnas.data.signals import windowing
from hwnas.data.signals.samples import evenly, require_size
from hwnas.data.signals.windowing import Recording
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.support.errors import HwnasError, require
from hwnas.support.sheets import PredictionsError

USUAL_S, USUAL_SAMPLES = 2.5, (32, 512)
SAMPLES, MOST_CHANNELS, MOST_TEXT_BYTES = (4, 4096), 64, 1 << 30
OTHER_RATE = 0.1


class SensorReader(Reader):
    """Reads the files of a `SensorFolder`."""

    def __init__(
        self,
        path: str,
        rate: float | None = None,
        window_ms: float | None = None,
        columns: list[str] | None = None,
        group: str | None = None,
        grouping: Grouping | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        reader: ReaderVersion | None = None,
        value: str | None = None,
    ) -> None:
        """
        Args:
            path: The folder, a zip of it, or one file with a column of labels.
            rate: The device's sample rate in hertz, which is also assumed for files with no column
                of times. Null takes the rate of most files.
            window_ms: The length of the window that gets one answer. Null is 2,500, kept within 32
                to 512 samples and within the length of most recordings.
            columns: The sensors' columns, in the device's order. Null takes all numeric ones.
            group: A regular expression whose first group, matched in a file's name, identifies its
                subject. Each subject stays in one split. Null looks for them in subfolders, names
                and columns.
            grouping: `auto` or null keeps subjects, recordings and copies in one split. `objects`
                lets subjects mix, `copies` also ignores subfolders, `report` only reports leaks,
                and `none` does not look for them.
            validation_fraction: The share of the training windows that is held out for validation.
            split_seed: Seeds the random split into training, validation and test.
            reader: Internal: `0.5` reads the data as release 0.5 did. Runs from that release set it
                themselves.
            value: The column that a regression predicts. Null takes the one titled `value`.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        require_group(group, grouping)
        for key, given in (("rate", rate), ("window_ms", window_ms)):
            require(given is None or 0 < given < 1e9, f"data.{key} must be above 0, not {given}.")
        names = {channel_key(name) for name in columns or ()}
        require(
            columns is None or 0 < len(names) == len(columns), "data.columns must name each once."
        )
        require(
            value is None or (value and channel_key(value) not in names),
            "data.value must name a column, and not one of data.columns.",
        )
        self.value = value
        self.path, self.rate, self.window_ms = path, rate, window_ms
        self.columns, self.group, self.reader = columns, group, reader

    def for_model(self, trained: Trained) -> Self:
        other, own = super().for_model(trained), FrontEnd(**trained.contract["front_end"])
        other.rate, other.window_ms = own.rate, 1000 * own.samples / own.rate
        other.columns = [*trained.contract["channels"]]
        return other

    def read(self) -> Source:
        path, skipped = Path(self.path).expanduser().absolute(), Skipped()
        if self.value and not self.labelling.reads_columns:
            raise OtherLabellingError("data.value is only for --task=Regress.", VALUES)
        doubts: list[Finding] = []
        with data_folder(path, LOG_SUFFIXES, "folder, zip or CSV file") as (place, root):
            if self.labelling.reads_columns:
                entries, root = self._with_values(place, root, skipped)
            elif self.labelling.has_faults:
                logs = self._logs(place, skipped)
                entries = entries_with_faults(place, root, logs, self.labelling, skipped)
            else:
                if is_assumed := self.labelling.is_assumed and self.reader is None:
                    doubts = refuse_value_sheets(place)
                logs = self._logs(place, skipped)
                by_name = {within(root, file): log for file, log in logs.items()}
                refuse_fault_columns(place, by_name)
                refuse_value_columns(place, by_name, is_assumed)
                entries = self._entries(place, logs, skipped)
            source = self.from_entries(entries, {within(root, p): w for p, w in skipped.items()})
        return replace(source, findings=(*source.findings, *doubts))

    def _with_values(self, place: Path, root: Path, skipped: Skipped) -> tuple[list[Entry], Path]:
        """The recordings with their values, and the folder that they are named from."""
        sheets = value_sheets(place, is_titled=False)
        root = folder_of(place) if place in sheets else root
        names = {sheet.name for sheet in sheets}
        logs = self._logs(root if sheets else place, skipped, names, place not in sheets)
        require(
            not self.value or any(log.targets is not None for log in logs.values()),
            f"data.value: {place} has no recording with a column '{self.value}' of numbers.",
        )
        entries = entries_with_values(place, root, logs, self.labelling, skipped)
        require(entries, f"{place} has no recording with a value. Add a column 'value' to it.")
        return entries, root

    def _logs(
        self, place: Path, skipped: Skipped, sheets: Collection[str] = (), has_values: bool = True
    ) -> dict[str, Log]:
        files = [*islice(walk(place, skipped), MAX_FILES + 1)] if place.is_dir() else [str(place)]
        files = [file for file in files if Path(file).name not in sheets] if sheets else files
        suffixes = Counter(suffix for file in files if (suffix := suffix_of(file)) in LOG_SUFFIXES)
        if "txt" in suffixes and 2 * suffixes["txt"] < suffixes.total():  # those are notes
            del suffixes["txt"]
        skipped |= {file: "not a CSV file" for file in files if suffix_of(file) not in suffixes}
        files = [file for file in files if file not in skipped]
        require(files, f"{place} has no CSV files.")
        require(
            len(files) <= MAX_FILES
            and sum(Path(f).stat().st_size for f in files) <= MOST_TEXT_BYTES,
            f"{place} is past the limit of {MAX_FILES:,} files and {MOST_TEXT_BYTES >> 30} GiB.",
        )
        logs = self.read_logs(files, skipped, has_values)
        require(logs, f"{place} has no recording. {files[0]} is none: {skipped.get(files[0])}.")
        return logs

    def read_logs(
        self, files: Sequence[str], skipped: Skipped, has_values: bool = False
    ) -> dict[str, Log]:
        """Each file's samples. A column has the same role in all of them. Without `has_values`,
        the truth lies elsewhere, and a column `value` is a sensor's."""

        def read(file: str, roles: Roles | None = None) -> Log:
            as_in_0_5 = self.reader is not None
            return read_recording(file, self.rate, self.columns, roles, as_in_0_5, value, faults)

        value = (self.value or "") if has_values and self.labelling.reads_columns else None
        logs, tables, faults = {}, tables_among(files), self.labelling.has_faults
        for file in files:
            try:
                logs[file] = read(file)
            except EmptyError as error:
                skipped[file] = f"it has {error}"
            except UnreadableError as error:
                skipped[file] = str(error)
            except PredictionsError:
                if len(files) == 1:
                    raise
                skipped[file] = "it holds the answers of hwnas predict"
            except HwnasError:
                if file not in tables:
                    raise
        channels = {channel_key(c) for f in logs.keys() - tables for c in logs[f].channels}
        for file in sorted(tables - skipped.keys()):
            if file not in logs or channels.isdisjoint(map(channel_key, logs[file].channels)):
                skipped[file] = "it is a table about the recordings"
                logs.pop(file, None)
        roles = settled(log.roles for log in logs.values())
        return {
            file: log if log.roles.items() <= roles.items() else read(file, roles)
            for file, log in logs.items()
        }

    def _entries(self, place: Path, logs: Mapping[str, Log], skipped: Skipped) -> list[Entry]:
        root = place if place.is_dir() else place.parent
        if 2 * sum(log.labels is not None for log in logs.values()) > len(logs):
            skipped |= {f: "no column of labels" for f, log in logs.items() if log.labels is None}
            names = {within(root, file): log for file, log in logs.items() if file not in skipped}
            splits = splits_of(names)
            return grouped_by_folder([Entry(n, splits[n], None, names[n]) for n in names])
        names = {within(root, file): log for file, log in logs.items()}
        if classes := classes_in_names([*names]):
            titles = (t for log in logs.values() for t in (*changing_facts(log), *log.ignored))
            doubt = next(filter(may_hold_labels, titles), None)
            require(
                doubt is None,
                f"{place}: the classes could be the files' names, or in the column '{doubt}'. Call "
                "that column label, or put each class's recordings in a folder of its own.",
            )
            splits = splits_of(names)
            return [Entry(name, splits[name], classes[name], log) for name, log in names.items()]
        require(
            place.is_dir(),
            f"{place} has no column of labels, such as label, class or activity. Add one, or put "
            "each class's recordings in a folder of its own.",
        )
        layout = self.labelling.layout(place, sheets=False, as_in_0_5=self.reader is not None)
        skipped |= {path: why for path, why in layout.skipped.items() if path not in skipped}
        rows = [(split, name, path) for split, name, path in layout.rows() if path in logs]
        require(
            rows,
            f"{place} needs a folder for each class, such as walk/001.csv and run/001.csv, a file "
            "for each, such as walk.csv and run.csv, or a column of labels in each file.",
        )
        keys, are_groups = subfolder_groups(layout, [path for _, _, path in rows])
        return [
            Entry(within(root, path), split, name, logs[path], key if are_groups else None)
            for (split, name, path), key in zip(rows, keys, strict=True)
        ]

    def from_entries(self, entries: Sequence[Entry], skipped: Skipped) -> Source:
        usual = Counter(tuple(map(channel_key, e.log.channels)) for e in entries).most_common(1)
        first = next(e for e in entries if tuple(map(channel_key, e.log.channels)) == usual[0][0])
        channels, rate = self.columns or first.log.channels, self._rate(entries)
        require(len(channels) <= MOST_CHANNELS, f"The limit is {MOST_CHANNELS} sensor columns.")
        logs = [entry.log.with_channels(channels, entry.file) for entry in entries]
        size = sum(4 * log.values.size * rate / (log.rate or rate) for log in logs)
        require_size(size, "The recordings")
        every = recordings_in([e._replace(log=x) for e, x in zip(entries, logs, strict=True)], rate)
        require(every, "No row has a label.")
        front_end = FrontEnd(rate, self._window(every, rate), len(channels))
        least = SHORTEST_SHARE * front_end.samples
        recordings = [one for one in every if len(one.samples) >= least]
        short = {one.file for one in every} - {one.file for one in recordings}
        skipped |= dict.fromkeys(sorted(short), "no stretch is half a window long")
        recordings = windowing.faults_set_apart(recordings, self.labelling)
        classes = windowing.classes_of(recordings, skipped, self.labelling)
        if self.trained:
            centres, gains = self.trained.contract["centres"], self.trained.contract["gains"]
        else:
            training = np.concatenate([one.samples for one in recordings if one.split == "train"])
            centres, gains = fitted_scaling(training, channels)
        quiet = quiet_labels(classes)
        source = windowing.windowed(
            recordings, classes, front_end,
            lambda one: evenly(len(one.samples), front_end.samples),
            lambda recorded: Sensors([front_end], recorded, channels, centres, gains, quiet),
            self.group, self.grouping, carves=not self.trained,
        )  # fmt: skip
        notes = (*source.notes, f"Channels: {', '.join(channels)}")
        if facts := [*dict.fromkeys(title for log in logs for title in log.facts)]:
            notes += (f"Constant over stretches, and so no channel: {listed(facts, 10)}",)
        findings = (*source.findings, *_about_logs(entries, channels, rate))
        findings += (*about_value_channel([*channels] * self.labelling.is_assumed),)
        rates = Counter(f"{log.rate or rate:.3g} Hz" for log in logs)
        sizes = dict(rates.most_common())
        return replace(source, notes=notes, skipped=skipped, sizes=sizes, findings=findings)

    def _rate(self, entries: Sequence[Entry]) -> float:
        if self.rate:
            return self.rate
        rates = [entry.log.rate for entry in entries]
        untimed = [entry.file for entry in entries if entry.log.times is None]
        require(
            not untimed and any(rates),
            f"{listed(untimed or [entries[0].file], 2)}: there is no column of rising times, such "
            "as time or timestamp. Set --data.rate to the samples a second.",
        )
        return float(f"{median(filter(None, rates)):.3g}")

    def _window(self, recordings: Sequence[Recording], rate: float) -> int:
        if self.window_ms:
            samples = round(self.window_ms * rate / 1000)
        else:
            lengths = [len(one.samples) for one in recordings]
            # Most of the samples lie in recordings of at least this length.
            usual = np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf")
            samples = int(min(np.clip(round(USUAL_S * rate), *USUAL_SAMPLES), usual))
        require(
            SAMPLES[0] <= samples <= SAMPLES[1],
            f"A window would have {samples:,} samples at {rate:g} Hz, and needs {SAMPLES[0]} to "
            f"{SAMPLES[1]:,}. Check the times, or set data.window_ms or data.rate.",
        )
        return samples


def _about_logs(
    entries: Sequence[Entry], channels: Sequence[str], rate: float
) -> Iterator[Finding]:
    wanted = [channel_key(name) for name in channels]

    def order(log: Log) -> list[str]:
        return [channel_key(name) for name in log.channels if channel_key(name) in wanted]

    def is_off_rate(log: Log) -> bool:
        return abs((log.rate or rate) / rate - 1) > OTHER_RATE

    others = listed([*dict.fromkeys(f"{e.log.rate:.4g}" for e in entries if is_off_rate(e.log))], 3)
    checks: list[tuple[str, str, Callable[[Log], object]]] = [
        ("reordered", "another order of columns, matched by name", lambda x: order(x) != wanted),
        (
            "other_rate",
            f"another rate ({others} Hz), and are resampled to {rate:g} Hz",
            is_off_rate,
        ),
        ("gaps", "gaps, which no window spans", lambda x: x.breaks(rate).any()),
        ("missing_values", "rows that lack a value", lambda x: x.rows[-1] >= len(x.rows)),
    ]
    for kind, text, applies in checks:
        files = [entry.file for entry in entries if applies(entry.log)]
        yield from about_recordings(kind, files, f"have {text}")
    unused = (name for e in entries for name in (*e.log.ignored, *e.log.channels))
    if names := [*dict.fromkeys(name for name in unused if channel_key(name) not in wanted)]:
        text = (
            f"These columns are not read: {listed(names, 10)}. data.columns names those that are."
        )
        yield Finding("unused_columns", len(names), text)

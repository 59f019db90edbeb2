"""Which stretches of sensor files stay together: those of a folder, a file, a take or a subject."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.layout import LEAST_OBJECTS
from hwnas.data.sensors.files import Log
from hwnas.data.signals.windowing import Recording


class Entry(NamedTuple):
    """A file, with the class of its folder. A sheet may give it a `target` and other `columns`."""

    file: str
    split: str
    label: str | None
    log: Log
    group: str | None = None
    target: NDArray[Any] | None = None
    columns: Mapping[str, str] | None = None


def recordings_in(entries: Sequence[Entry], rate: float) -> list[Recording]:
    """Every labelled stretch, with its group and its facts."""
    whole = _whole_files(entries)
    return [one for entry in entries for one in _recordings(entry, rate, entry.file in whole)]


def _labels_of(entry: Entry) -> set[str]:
    labels = {entry.label} if entry.label else {*(entry.log.labels or ())}
    return {label.casefold() for label in labels if label}


def changing_facts(log: Log) -> list[str]:
    return [title for title, cells in log.facts.items() if (cells != cells[0]).any()]


def _whole_files(entries: Sequence[Entry]) -> set[str]:
    """A file with several classes is likely one person's sitting. Where each class has enough
    files, the takes of such a file stay together."""
    labels = {entry.file: _labels_of(entry) for entry in entries if entry.split == "train"}
    counts = Counter(label for own in labels.values() for label in own)
    is_enough = min(counts.values(), default=0) >= LEAST_OBJECTS
    return {file for file, own in labels.items() if len(own) > 1 and is_enough}


def _recordings(entry: Entry, rate: float, is_whole: bool) -> Iterator[Recording]:
    """A file's labelled stretches. Each take, and each value of a fact, is a group of its own."""
    log = entry.log
    dividing = [title for title in changing_facts(log) if names_source(title) or not is_whole]
    for row, (label, start, samples) in zip(log.starts(rate), log.stretches(rate), strict=True):
        facts = {title: cells[row] for title, cells in log.facts.items() if cells[row]}
        parts = [f"{title} {log.facts[title][row]}" for title in dividing]
        if log.takes is not None and not is_whole:
            parts.append(f"take {log.takes[row] + 1}")
        group = entry.group or (", ".join([entry.file, *parts]) if parts else None)
        if name := entry.label or label:
            one = Recording(entry.file, entry.split, name, samples, start, group)
            targets = (
                log.targets_from(row, len(samples), rate)
                if entry.target is None
                else entry.target[None]
            )
            yield replace(one, columns={**(entry.columns or {}), **facts}, targets=targets)


def grouped_by_folder(entries: list[Entry]) -> list[Entry]:
    """Folders are subjects where at least half of the classes are spread over enough of them."""
    homes = [entry.file.rpartition("/")[0] for entry in entries]
    pairs = {
        (label, home)
        for entry, home in zip(entries, homes, strict=True)
        if entry.split == "train"
        for label in _labels_of(entry)
    }
    spread = Counter(label for label, _ in pairs).values()
    if 2 * sum(count >= LEAST_OBJECTS for count in spread) < len(spread):
        return entries
    return [one._replace(group=home or None) for one, home in zip(entries, homes, strict=True)]

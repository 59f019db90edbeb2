"""Cuts recordings into labelled windows, and keeps each recording's together."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.data.audit.groups import key_links, named_groups
from hwnas.data.dataset import MAX_CLASSES, Examples
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.labellings.base import Labelling
from hwnas.data.signals.kind import Signals
from hwnas.data.signals.samples import Cut, Samples, blocks_of, is_flat, joined, part_of
from hwnas.data.spill import gathered
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.support.errors import require
from hwnas.support.wording import counted

SPLITS = ("train", "validation", "test")
STRETCHES = 10  # that a class with too few recordings is cut into
LARGE_SHARE = 0.2  # of a class's windows. A held-out split has no room for a larger recording
MOST_OVERLAPPING, ENOUGH_WINDOWS = 16, 20_000  # where the targets change along a recording


@dataclass(frozen=True)
class Recording:
    """Evenly spaced samples of one class. It begins `start` samples into its file, whose `group`
    is its subfolder or the like. `columns` has what else its file or a sheet says of it, such as
    its subject, by title. A stretch that was cut from it to make up a split has the group that
    it had before as `uncut`. Where the truth is no class, `targets` has one row for the whole, or
    one for each sample, with NaN where it is unknown."""

    file: str
    split: str
    label: str
    samples: Samples
    start: int = 0
    group: str | None = None
    cuts: Sequence[Cut] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    uncut: str | None = None
    targets: NDArray[Any] | None = None

    def targets_in(self, start: int, length: int) -> NDArray[Any] | None:
        """Those of some of its samples."""
        if self.targets is None or len(self.targets) == 1:
            return self.targets
        return self.targets[max(start, 0) : start + length]


Cutter = Callable[[Recording], Sequence[Cut]]


def faults_set_apart(recordings: Sequence[Recording], labelling: Labelling) -> list[Recording]:
    """Where the labelling has faults, marks those and moves them to the test split."""
    if not labelling.has_faults:
        return [*recordings]
    faults = labelling.faults({(one.split, one.label) for one in recordings})
    moved = () if labelling.known else faults
    return [
        replace(
            one,
            split="test" if one.label in moved else one.split,
            targets=np.array([[one.label in faults]], np.int64),
        )
        for one in recordings
    ]


def classes_of(
    recordings: Sequence[Recording], skipped: Mapping[str, str], labelling: Labelling
) -> tuple[str, ...]:
    """Names that differ only in letter case are one class."""
    spellings = Counter(one.label for one in recordings if one.split == "train")
    known = {name.casefold(): name for name, _ in spellings.most_common()[::-1]}
    said = f"It has {', '.join(known.values()) or 'none'}. {' '.join(skipped_lines(skipped))}"
    labelling.require_strata(known.values(), said)
    require(len(known) <= MAX_CLASSES, f"The data is past the limit of {MAX_CLASSES:,} classes.")
    others = sorted({one.label for one in recordings if one.label.casefold() not in known})
    if labelling.has_faults:
        return (*sorted(known.values()), *{name.casefold(): name for name in others}.values())
    require(not others, f"Training lacks classes that another split has: {', '.join(others)}.")
    return tuple(sorted(known.values()))


def windowed(
    recordings: Sequence[Recording],
    classes: tuple[str, ...],
    front_end: FrontEnd,
    cut: Cutter,
    make_kind: Callable[[Any], Signals],
    group: str | None,
    grouping: Grouping | None,
    carves: bool = True,
    backgrounds: Collection[str] = (),
    finds_trimmed: bool = False,
) -> Source:
    """`make_kind` takes all the samples, one recording after the other. Recordings are cut into
    stretches only for a reader that `carves` splits. Each split then gets its share of the long
    recordings of the classes that are `backgrounds`."""
    recordings = sorted(recordings, key=lambda one: SPLITS.index(one.split))
    named, found = _named_keys(recordings, group)
    has_subfolders = grouping not in ("copies", "none")
    recordings = [
        replace(one, group=named.get(one.file) or (has_subfolders and one.group) or one.file)
        for one in recordings
    ]
    recordings = [replace(one, cuts=cut(one)) for one in recordings]
    if carves:
        to_cut = _groups_to_cut(recordings, {*named.values()}, backgrounds, found)
        recordings = _in_stretches(recordings, front_end.samples, to_cut)
    recordings = _following_targets(recordings, front_end.samples)
    kind = make_kind(joined([one.samples for one in recordings]))
    index, offset = {name.casefold(): label for label, name in enumerate(classes)}, 0
    spans, labels, splits, names, keys, prints, targets = (list[Any]() for _ in range(7))
    for one in recordings:
        cuts, end = one.cuts, offset + len(one.samples)
        digest = None if is_flat(one.samples) else _digest(one.samples)
        for number, (start, is_free) in enumerate(cuts):
            own = max(offset, offset + start), min(end, offset + start + front_end.samples)
            spans.append((offset + start, *((offset, end) if is_free else own)))
            seconds = (one.start + max(start, 0)) / front_end.rate
            names.append(one.file + f" at {seconds:.6g} s" * bool(one.start or len(cuts) > 1))
            labels.append(index[one.label.casefold()])
            splits.append(one.split)
            keys.append(one.group)
            if (rows := one.targets_in(start, front_end.samples)) is not None:
                known = np.sort(rows[~np.isnan(rows).any(axis=1)], axis=0)
                targets.append(known[len(known) // 2])  # a mean would not do for values that wrap
            prints.append(digest and (digest, number))
        offset = end
    parts: dict[str, Any] = {}
    excerpts: list[str | None] = []
    for split in dict.fromkeys(splits):
        own_spans, own_labels = (np.array(v)[np.equal(splits, split)] for v in (spans, labels))
        inputs = (kind.inputs(windows, front_end.row) for windows in kind.chunks(own_spans))
        examples = Examples.of(gathered(inputs, front_end.row, np.int8), own_labels)
        own_targets = np.array(targets)[np.equal(splits, split)] if targets else None
        parts[split] = replace(examples, spans=own_spans, origin=kind, targets=own_targets)
        excerpts += kind.excerpts(parts[split]) if finds_trimmed else []
    shown = ", ".join(classes[:5]) + ", ..." * (len(classes) > 5)
    note = (
        f"Read {counted(len({one.file for one in recordings}), 'recording')} as "
        f"{counted(len(names), kind.noun)} of {front_end.samples / front_end.rate:.4g} s at "
        f"{front_end.rate:g} Hz"
    ) + f", in {len(classes)} classes: {shown}" * (not targets)
    return Source(
        classes,
        **parts,
        notes=(note,),
        names=names,
        keys=keys,
        keys_given=group is not None,
        findings=tuple(found),
        copies=np.hstack([key_links(prints), key_links(excerpts)]),
        excerpts=excerpts,
        columns=[one.columns for one in recordings for _ in one.cuts],
        recordings=[number for number, one in enumerate(recordings) for _ in one.cuts],
        uncut=[one.uncut or one.group for one in recordings for _ in one.cuts],
    )


def _following_targets(recordings: Sequence[Recording], window: int) -> list[Recording]:
    """A window that moved along changing targets would need another, so such recordings get
    overlapping windows that stay in place. Each recording is within one split by now."""
    samples = sum(len(one.samples) for one in recordings if one.split == "train")
    stride = min(window, max(1, window // MOST_OVERLAPPING, samples // ENOUGH_WINDOWS))

    def followed(one: Recording) -> Recording:
        if one.targets is None or (one.targets == one.targets[0]).all():
            return one
        starts = range(0, len(one.samples) - window + 1, stride) or [c.start for c in one.cuts]
        lacks = np.isnan(one.targets).any(axis=1)
        known = (start for start in starts if lacks[max(start, 0) : start + window].mean() < 0.5)
        return replace(one, cuts=[Cut(start, is_free=False) for start in known])

    recordings = [one for one in map(followed, recordings) if one.cuts]
    require(recordings and recordings[0].split == "train", "No training window has a value.")
    return recordings


def _digest(samples: Samples) -> bytes:
    digest = hashlib.sha256()
    for block in blocks_of(samples):
        digest.update(np.ascontiguousarray(block).data)
    return digest.digest()


def _named_keys(
    recordings: Sequence[Recording], group: str | None
) -> tuple[dict[str, str], list[Finding]]:
    if group is None:
        return {}, []
    files = [*dict.fromkeys(one.file for one in recordings)]
    keys, finding = named_groups(group, files, "recordings")
    return {file: f"group {key}" for file, key in zip(files, keys, strict=True) if key}, [finding]


def _groups_to_cut(
    recordings: Sequence[Recording],
    named: set[str],
    backgrounds: Collection[str],
    found: list[Finding],
) -> dict[tuple[str, str | None], int]:
    """A class needs a recording for each split that is carved, and a background a large one if it
    has any. With fewer, stretches of them must do, which at least share no sample. Gives the
    windows of a stretch, by class and group."""
    trained = {one.label.casefold() for one in recordings if one.split == "train"}
    given = {one.split for one in recordings if one.label.casefold() in trained}
    least = 1 + len({*SPLITS} - given)
    groups = defaultdict[str, Counter[str | None]](Counter)
    for one in (one for one in recordings if one.split == "train"):
        groups[one.label.casefold()][one.group] += len(one.cuts)
    scarce = {label: [*own] for label, own in groups.items() if len(own) < least}
    scarce = {label: own for label, own in scarce.items() if named.isdisjoint(own)}
    if scarce:
        text = (
            f"With under {least} recordings each, {', '.join(sorted(scarce))} had to be split by "
            "stretches of time. For a fair score, record them on other occasions."
        )
        if recordings[0].targets is not None:
            text = (
                f"With under {least} recordings, they had to be split by stretches of time. For a "
                "fair score, record on other occasions."
            )
        found.append(Finding("groups_cut", len(scarce), text))
    for label in sorted({name.casefold() for name in backgrounds} & groups.keys() - scarce.keys()):
        most = max(2 * STRETCHES, LARGE_SHARE * groups[label].total())
        large = [key for key, count in groups[label].items() if count > most and key not in named]
        if 0 < len(large) < least:
            scarce[label], text = large, (
                f"Much of {label} is in {counted(len(large), 'long recording')}, which had to be "
                "split by stretches of time. For a fair rate of false alarms, record on other "
                "occasions too."
            )  # fmt: skip
            found.append(Finding("groups_cut", len(large), text))
    return {
        (label, group): max(1, groups[label].total() // STRETCHES)
        for label, own in scarce.items()
        for group in own
    }


def _in_stretches(
    recordings: Sequence[Recording], window: int, counts: Mapping[tuple[str, str | None], int]
) -> list[Recording]:
    def stretches(one: Recording) -> Iterator[Recording]:
        if one.split != "train" or not (count := counts.get((one.label.casefold(), one.group))):
            yield one
            return
        for cuts in (one.cuts[i : i + count] for i in range(0, len(one.cuts), count)):
            start = max(cuts[0].start, 0)
            own, place = part_of(one.samples, start, cuts[-1].start + window), one.start + start
            moved = [cut._replace(start=cut.start - start) for cut in cuts]
            targets = one.targets_in(start, len(own))
            stretch = replace(one, samples=own, start=place, cuts=moved, targets=targets)
            yield replace(stretch, group=f"{one.file} {place}", uncut=one.group)

    return [part for one in recordings for part in stretches(one)]

"""An export of Edge Impulse, which holds sensor recordings, sounds or pictures."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from hwnas.data.dataset import OBJECTS, VALIDATION_FRACTION
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.folders import KIND_OF, data_folder, printable, suffix_of, walk, within
from hwnas.data.layouts.layout import LEAST_OBJECTS, Layout
from hwnas.data.layouts.names import split_named
from hwnas.data.layouts.other_tasks import OtherLabellingError, refuse_values
from hwnas.data.pictures.decoding import quiet_pillow
from hwnas.data.pictures.reader import PictureReader
from hwnas.data.reading import Reader, ReaderVersion
from hwnas.data.sensors.groups import Entry
from hwnas.data.sensors.reader import SensorReader
from hwnas.data.signals.payloads import BOXES, LABELS, PAYLOADS
from hwnas.data.sounds.reader import SoundReader
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.support.errors import HwnasError, require
from hwnas.support.parts import defaults_of
from hwnas.support.quantities import title_of, unit_in
from hwnas.support.sheets import MAX_BYTES

_IS_AUDIO = re.compile(rb'units(c|"\s*:\s*")wav')  # in CBOR, or in JSON
_DECIMAL_LABEL = re.compile(r"[-+]?\d+\.\d+(?=[._ -].)")  # with an id after it
_NO_DATA = re.compile(r"readme\.txt|.*\.labels")
_READERS: Mapping[str, type[Reader]] = {
    "pictures": PictureReader, "sounds": SoundReader, "sensors": SensorReader,
}  # fmt: skip
R = TypeVar("R", bound=Reader)


class ExportReader(Reader):
    """Reads the files of an `EdgeImpulse`."""

    def __init__(
        self,
        path: str,
        size: int | tuple[int, int] | None = None,
        rate: int | float | None = None,
        window_ms: float | None = None,
        frame_ms: float | None = None,
        hop_ms: float | list[float] | None = None,
        bands: int | list[int] | None = None,
        background: str | None = None,
        columns: list[str] | None = None,
        group: str | None = None,
        grouping: Grouping | None = None,
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        reader: ReaderVersion | None = None,
    ) -> None:
        """
        Args:
            path: The zip, or the folder that it unpacks to.
            size: For pictures, as in `ImageFolder`.
            rate: For sounds and sensors, the sample rate.
            window_ms: For sounds and sensors, the length of the window that gets one answer.
            frame_ms: For sounds, the length of each spectrum's frame.
            hop_ms: For sounds, the time from one frame to the next.
            bands: For sounds, the number of mel bands.
            background: For sounds, a folder of background recordings.
            columns: For sensors, the columns to read.
            group: A regular expression whose first group, found in a file's name, is its subject.
            grouping: How copies and groups are kept in one split, as in those three readers.
            validation_fraction: The share of the training examples that is held out.
            split_seed: Seeds the random split into training, validation and test.
            reader: Internal: `0.5` reads the data as release 0.5 did. Runs from that release set it
                themselves.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        keys: dict[str, Any] = {"size": size, "rate": rate, "window_ms": window_ms}
        keys |= {"hop_ms": hop_ms, "bands": bands, "background": background, "columns": columns}
        keys |= {"frame_ms": frame_ms, "group": group, "grouping": grouping}
        self.path, self._keys = path, {k: value for k, value in keys.items() if value is not None}
        self.reader = reader

    def read(self) -> Source:
        path = Path(self.path).expanduser().absolute()
        with data_folder(path, (), "folder or zip") as (_, root), quiet_pillow():
            if self.labelling.reads_annotations:
                kind, layout = "pictures", self.labelling.layout(root)
            else:
                kind, layout = _layout(root, self.labelling, reads_cbor=self.reader is None)
            foreign = [
                f"data.{key}" for key in self._keys if key not in defaults_of(_READERS[kind])
            ]
            require(not foreign, f"{root} holds {kind}, which take no {' or '.join(foreign)}.")
            keys: dict[str, Any] = {"path": self.path, **self._keys}
            if kind == "pictures":
                return self._alike(PictureReader(**keys)).from_layout(root, layout)
            if kind == "sounds":
                sounds = self._alike(SoundReader(**keys, reader=self.reader))
                return sounds.from_layout(root, layout, reads_payloads=True, whole=_whole)
            return _sensors(self._alike(SensorReader(**keys, reader=self.reader)), root, layout)

    def _alike(self, reader: R) -> R:
        """That reader, for the same task or model as this one."""
        if self.trained:
            return reader.for_model(self.trained)
        return reader.labelled(self.labelling.name)


def _layout(root: Path, labelling: Labelling, reads_cbor: bool) -> tuple[str, Layout]:
    layout = Layout()
    files = [*walk(root, layout.skipped)]
    if not any(Path(file).name.lower() == LABELS for file in files):
        _require_no_boxes(root, any(Path(file).name.lower() == BOXES for file in files))
    listed: dict[str, tuple[str | None, str | None]] = {}
    for file in sorted((f for f in files if Path(f).name.lower() == LABELS), key=len, reverse=True):
        listed |= _listed_in(Path(file))
    data = [file for file in files if not _NO_DATA.fullmatch(Path(file).name.lower())]
    kinds = {f: _kind_of(f) if reads_cbor or suffix_of(f) != "cbor" else None for f in data}
    counts = Counter(filter(None, kinds.values()))
    require(counts, f"{root} has no JSON, CBOR or CSV recordings, sounds or pictures.")
    kind = counts.most_common(1)[0][0]
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    decimals: dict[str, bool] = {}  # and whether each cannot be a class and a number
    for file in data:
        folders = map(split_named, reversed(Path(within(root, file)).parts[:-1]))
        prefix, *rest = printable(Path(file).name).split(".")
        split, label = listed.get(file, (None, prefix if len(rest) > 1 else None))
        if file not in listed and (decimal := _DECIMAL_LABEL.match(Path(file).stem)):
            decimals[decimal[0]] = Path(file).stem.count(".") == 1
            label = decimal[0] if labelling.of_label(decimal[0]) else label
        if label and kinds[file] == kind and (own_targets := labelling.of_label(label)):
            label, [layout.targets[file]] = own_targets
        if kinds[file] != kind:
            layout.skipped[file] = f"not one of the {kind}"
        elif not label:
            layout.skipped[file] = "it has no single label"
        else:
            found[split or next(filter(None, folders), "train")][label].append(file)
    require("train" in found, f"{root} has no training example with a single label.")
    if layout.targets:
        _keep_those_with_targets(root, layout, found)
    elif labelling.is_assumed:
        is_scarce = min(map(len, found["train"].values())) < LEAST_OBJECTS
        plain = [decimal for decimal, is_plain in decimals.items() if is_plain or is_scarce]
        refuse_values(plain if 2 * len(plain) >= len(found["train"]) else ())
        refuse_values(found["train"], sum(map(len, found["train"].values())))
    known = {label.casefold() for label in found["train"]}
    for split, classes in found.items():
        for label, own in sorted(classes.items()):
            if label.casefold() in known or (labelling.has_faults and not split_named(label)):
                layout.files.setdefault(split, {})[label] = own
            else:  # such as a live test, which the service labels `testing`
                layout.skipped |= dict.fromkeys(own, f"training lacks its label '{label}'")
    layout.skipped |= {file: f"in {LABELS}, but missing" for file in listed if file not in kinds}
    return kind, layout


def _keep_those_with_targets(
    root: Path, layout: Layout, found: Mapping[str, dict[str, list[str]]]
) -> None:
    """Leaves each split with one stratum, of its files whose label is a number."""
    strata = (name for own in found.values() for name in own if own[name][0] in layout.targets)
    title = title_of(map(unit_in, strata), root)
    for own in found.values():
        files = [file for name in [*own] for file in own.pop(name)]
        layout.skipped |= {f: "its label is no number" for f in files if f not in layout.targets}
        own[title] = [file for file in files if file in layout.targets]


def _require_no_boxes(path: Path, has_boxes: bool) -> None:
    if has_boxes:
        raise OtherLabellingError(
            f"{path} has bounding boxes, so this export is for object detection: use "
            "--task=Locate. To classify whole pictures, export a project with one label for each.",
            OBJECTS,
        )


def _listed_in(path: Path) -> dict[str, tuple[str | None, str | None]]:
    """Each file's split and label."""
    try:
        entries = json.loads(path.read_bytes())["files"]
        boxed = sum(bool(entry.get("boundingBoxes")) for entry in entries)
        listed = {
            str(path.parent / entry["path"]): (
                split_named(entry.get("category") or ""),
                str(entry["label"].get("label") or "") if entry["label"]["type"] == "label" else "",
            )
            for entry in entries
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise HwnasError(
            f"{path} is damaged. Remove it to take the labels from the files' names."
        ) from error
    _require_no_boxes(path, 10 * boxed > len(entries))
    return {**listed}


def _kind_of(file: str) -> str | None:
    if (suffix := suffix_of(file)) not in PAYLOADS:
        kind = KIND_OF.get(suffix)
        return "sensors" if suffix == "csv" else kind if kind in _READERS else None
    with Path(file).open("rb") as opened:
        return "sounds" if _IS_AUDIO.search(opened.read(MAX_BYTES)) else "sensors"


def _whole(file: str) -> str | None:
    """The parts of a sample that was split there end in s1, s2 and so on."""
    match = re.match(r"(.+?)\.s\d+\.", Path(file).name)
    return match[1] if match else None


def _sensors(reader: SensorReader, root: Path, layout: Layout) -> Source:
    rows = layout.rows()
    logs = reader.read_logs([file for _, _, file in rows], layout.skipped)
    entries = [
        Entry(within(root, file), split, label, logs[file], _whole(file), layout.targets.get(file))
        for split, label, file in rows
        if file in logs
    ]
    skipped = {within(root, file): why for file, why in layout.skipped.items()}
    require(entries, f"{root} has no readable recording: {next(iter(skipped.values()), '')}.")
    return reader.from_entries(entries, skipped)

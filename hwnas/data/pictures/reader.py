"""Pictures in a folder for each class, or labelled by a CSV file."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from os.path import relpath
from pathlib import Path
from statistics import median
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.audit.groups import named_groups, require_group
from hwnas.data.dataset import MAX_SIDE, MAX_UNLABELLED, NO_CLASS, VALIDATION_FRACTION, Examples
from hwnas.data.findings import Finding, skipped_lines
from hwnas.data.kinds import Resize, UnreadableError
from hwnas.data.layouts.folders import (
    KIND_SAMPLE,
    MEDIA,
    Skipped,
    as_folder,
    data_folder,
    kinds_in,
    walk,
    within,
)
from hwnas.data.layouts.layout import LEAST_OBJECTS, Layout, subfolder_groups
from hwnas.data.layouts.sheet_places import labelled_by
from hwnas.data.levels import Levels, extremes, fitted_levels
from hwnas.data.pictures.decoding import ToBytes, bytes_by, decode, native_shape, quiet_pillow
from hwnas.data.pictures.originals import Originals
from hwnas.data.pictures.unlabelled import are_copies, are_held_out
from hwnas.data.reading import Reader, ReaderVersion, Trained
from hwnas.data.spill import gathered
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.events import notify
from hwnas.support.errors import HwnasError, require
from hwnas.support.wording import counted

MAX_DEFAULT_SIDE = 96
SHAPE_SAMPLE = 200
BATCH = 512
LARGE_PIXELS = 128 * 128  # below this, threads only wait for each other
FEW_LEVELS = 16
_READERS = {
    "archives": "Unpack them.",
    **{kind: f"--data={reader} reads those." for kind, reader in MEDIA.items()},
    "tables or sensor recordings": "--data=SensorFolder or --data=EdgeImpulse reads recordings.",
}

Files = Mapping[str, Sequence[str]]
"""Each class's paths."""
Pictures = tuple[NDArray[np.uint8], list[tuple[str, str]]]
"""Decoded pictures, and the class and path of each."""


class PictureReader(Reader):
    """Reads the files of an `ImageFolder`."""

    def __init__(
        self,
        path: str,
        size: int | tuple[int, int] | None = None,
        colour: Literal["auto", "rgb", "grey"] = "auto",
        resize: Resize = "stretch",
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        group: str | None = None,
        grouping: Grouping | None = None,
        reader: ReaderVersion | None = None,
        unlabelled: str | None = None,
        max_side: int = MAX_DEFAULT_SIDE,
    ) -> None:
        """
        Args:
            path: The folder, a zip of it, or its CSV file of labels.
            size: The side, or the height and width, that pictures are decoded to. Null keeps a
                shape that most pictures share and is otherwise square, at up to `max_side`.
            colour: `auto` is grey if the pictures are stored as grey.
            resize: How a picture with other proportions is made to fit.
            validation_fraction: The share of the training images, up to 5,000 of them, that is held
                out for validation where there is no such folder.
            split_seed: Seeds the random split into training, validation and test.
            group: A regular expression whose first group, matched in a file's name, identifies its
                object or subject. Each of those stays in one split. Null looks for them in
                subfolders, names and columns.
            grouping: `auto` or null keeps each source, each object, and copies and near-copies in
                one split. `objects` lets sources mix, `copies` also ignores subfolders, `report`
                only reports leaks, and `none` does not look for them.
            reader: Internal: `0.5` reads the data as release 0.5 did. Runs from that release set it
                themselves.
            unlabelled: A folder or zip of up to 20,000 more pictures, which a teacher labels.
            max_side: The longest side that a null `size` takes. `build` makes it 160 for pretrained
                networks.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        self._sides = (size, size) if isinstance(size, int) else size
        require(
            all(1 <= side <= MAX_SIDE for side in self._sides or ()),
            f"data.size must lie in 1 to {MAX_SIDE}, not {size}.",
        )
        require(1 <= max_side <= MAX_SIDE, f"data.max_side must lie in 1 to {MAX_SIDE}.")
        require(
            size is None or max_side == MAX_DEFAULT_SIDE,
            "data.max_side can have no effect: data.size is set. Leave it out.",
        )
        require_group(group, grouping)
        self.max_side = max_side
        self.group, self.reader, self.unlabelled = group, reader, unlabelled
        self.path, self.size, self.colour, self.resize = path, size, colour, resize

    def for_model(self, trained: Trained) -> Self:
        other = super().for_model(trained)
        other._sides, other.resize = trained.shape[:2], trained.contract["resize"]
        other.colour = "grey" if trained.shape.channels == 1 else "rgb"
        return other

    def read(self) -> Source:
        self.labelling.require_keys(self.resize, self.unlabelled)
        path, wanted = Path(self.path).expanduser(), "folder, zip or CSV file of labels"
        with data_folder(path, ("csv", "tsv"), wanted) as (place, root), quiet_pillow():
            try:
                layout = self.labelling.layout(place, as_in_0_5=self.reader is not None)
                if self.reader is None:
                    layout.keep_folds_whole()
                return self.from_layout(root, layout)
            except HwnasError:
                _refuse_other_kinds(labelled_by(place) if place.is_file() else root)
                raise

    def read_unlabelled(self) -> Examples | None:
        if self.unlabelled is None:
            return None
        path, skipped = Path(self.unlabelled).expanduser(), Skipped()
        require(
            self.unlabelled
            and (path.is_dir() or (path.is_file() and path.suffix.lower() == ".zip")),
            f"data.unlabelled: there is no folder or zip '{self.unlabelled}'.",
        )
        require(
            path.resolve().parent != Path(self.path).expanduser().resolve()
            or path.name not in self.dataset.class_names,
            f"data.unlabelled lies in data.path, where it is read as a class. Move {path} out.",
        )
        source = self.splits.source
        with as_folder(path) as root, quiet_pillow():
            files = [*islice(walk(root, skipped), MAX_UNLABELLED + 1)]
            require(
                len(files) <= MAX_UNLABELLED,
                f"data.unlabelled holds more than the limit of {MAX_UNLABELLED:,} files.",
            )
            to_bytes = bytes_by(source.levels)
            images, read = self._decode({"": files}, source.train.shape, True, skipped, to_bytes)
            lines = skipped_lines({within(root, file): why for file, why in skipped.items()})
        names = [within(root, file) for _, file in read]
        examples = Examples.of(images, np.zeros(len(images)))
        is_new = ~are_copies(examples, self.splits)
        if copies := len(images) - int(is_new.sum()):
            lines.append(f"Left out {counted(copies, 'copy', 'copies')} of labelled pictures.")
        if self.reader is None and is_new.any():
            related = is_new & are_held_out(examples, names, self.splits, self.group)
            is_new &= ~related
            text = "near-copies of validation or test pictures, or of their groups"
            lines += [f"Left out {related.sum():,} that are {text}."] * bool(related.any())
        require(is_new.any(), " ".join([f"data.unlabelled: {path} has no new picture.", *lines]))
        notify(" ".join([f"Read {counted(int(is_new.sum()), 'unlabelled picture')}.", *lines]))
        return examples.subset(is_new)

    def from_layout(self, root: Path, layout: Layout) -> Source:
        if self.grouping not in ("report", "none"):
            layout.keep_copies_whole()
        labelling = self.labelling
        faults = labelling.faults({row[:2] for row in layout.rows()})
        layout.move_to_test(() if labelling.known else faults)
        order = ["train", "validation", "test"]
        found = {split: layout.files[split] for split in order if split in layout.files}
        shapes = self._sample(root, found["train"])
        shape, large = self._shape(shapes)
        decoded, levels, depth = self._decode_all(found, shape, large, layout.skipped)
        names = [*layout.class_names] or sorted({n for n, _ in decoded["train"][1]} - {NO_CLASS})
        if labelling.has_faults and names:
            tested = {name for _, files in decoded.values() for name, _ in files}
            names += sorted(n for n in tested if n.casefold() not in map(str.casefold, names))
        strata = [*names, NO_CLASS]
        layout.skipped |= {n: "a class with no images" for n in found["train"] if n not in strata}
        paths = [path for _, files in decoded.values() for _, path in files]
        shown = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        note = f"Read {len(paths):,} images as {shape}"
        if not labelling.has_faults and (len(names) > 1 or not layout.targets):
            note += f", in {len(names)} classes: {shown}"
        skipped = {within(root, path): why for path, why in layout.skipped.items()}
        self.labelling.require_strata(names, " ".join([note, *skipped_lines(skipped)]))
        # A class that is spelled in another letter case in val or test is the same class.
        index = {name.casefold(): i for i, name in enumerate(names)}
        index |= {name: i for i, name in enumerate(strata)}
        splits = {}
        for split, (images, files) in decoded.items():
            labels = [index.get(name, index.get(name.casefold(), -1)) for name, _ in files]
            unknown = sorted({name for (name, _), i in zip(files, labels, strict=True) if i < 0})
            require(
                not unknown,
                f"{root}: the {split} split has classes that training lacks: {', '.join(unknown)}.",
            )
            if labels:
                targets = (
                    np.stack([layout.targets[p] for _, p in files]) if layout.targets else None
                )
                splits[split] = Examples.of(images, np.array(labels), targets)
        source = Source(
            tuple(names),
            splits["train"],
            splits.get("validation"),
            splits.get("test"),
            (note,),
            names=[within(root, path) for path in paths],
            skipped=skipped,
            sizes=dict(Counter(map(str, shapes)).most_common()),
            levels=levels,
            findings=(*layout.findings, *depth),
            copy_of=[layout.copy_of.get(path) for path in paths] if layout.copy_of else (),
            columns=[layout.columns.get(path, {}) for path in paths],
        )
        if {*shapes} != {shape} or self.trained:
            place = Path(self.path).expanduser().absolute()
            inside = [relpath(path, root) for path in paths]
            source = replace(source, originals=Originals(place, inside, self.resize, levels))
        return self._grouped(source, layout, paths)

    def _sample(self, root: Path, files: Files) -> list[Shape]:
        paths = [path for members in files.values() for path in members]
        shapes, skipped = [], {}
        for position in np.random.default_rng(0).permutation(len(paths)):
            try:
                shapes.append(native_shape(Path(paths[position])))
            except UnreadableError as error:
                skipped[within(root, paths[position])] = str(error)
            if len(shapes) == SHAPE_SAMPLE:
                break
        require(
            shapes,
            f"{root} has no readable images in class folders. It needs a folder for each class, "
            "such as cat/001.jpg and dog/001.jpg, or a CSV file of labels, and pictures in JPEG, "
            f"PNG, BMP, GIF, TIFF, WebP, AVIF or HEIC. {' '.join(skipped_lines(skipped))}".strip(),
        )
        return shapes

    def _shape(self, shapes: Sequence[Shape]) -> tuple[Shape, bool]:
        """The shape to decode to, and whether the files are large."""
        sides, count = Counter(shape[:2] for shape in shapes).most_common(1)[0]
        if 2 * count <= len(shapes):
            sides = (round(median(min(shape[:2]) for shape in shapes)),) * 2
        shrink = min(1, self.max_side / max(sides))
        height, width = self._sides or (max(1, round(side * shrink)) for side in sides)
        grey = self.colour == "grey" or (self.colour == "auto" and all(s[2] == 1 for s in shapes))
        return Shape(height, width, 1 if grey else 3), sides[0] * sides[1] > LARGE_PIXELS

    def _decode_all(
        self, found: Mapping[str, Files], shape: Shape, large: bool, skipped: Skipped
    ) -> tuple[dict[str, Pictures], Levels | None, tuple[Finding, ...]]:
        """The first split with deep pictures is read twice: for their scale, and then with it."""
        if self.trained:
            how = shape, large, skipped, bytes_by(self.trained.levels)
            return {s: self._decode(own, *how) for s, own in found.items()}, self.trained.levels, ()
        decoded, levels, ranges = {}, None, list[NDArray[np.float64]]()

        def measure(values: NDArray[Any]) -> NDArray[np.uint8]:
            ranges.append(extremes(values[None]))
            return levels.to_bytes(values) if levels else np.zeros(values.shape, np.uint8)

        for split, files in found.items():
            decoded[split] = self._decode(files, shape, large, skipped, measure)
            if ranges and levels is None:
                levels = fitted_levels(ranges)
                decoded[split] = self._decode(files, shape, large, skipped, levels.to_bytes)
        total = sum(len(files) for _, files in decoded.values())
        return decoded, levels, (_about_depth(levels, ranges, total),) if levels else ()

    def _decode(
        self, files: Files, shape: Shape, large: bool, skipped: Skipped, to_bytes: ToBytes
    ) -> Pictures:
        read = []

        def attempt(path: str) -> NDArray[np.uint8] | str:
            try:
                return decode(Path(path), shape, self.resize, to_bytes)
            except UnreadableError as error:
                return str(error)

        def pictures(pool: ThreadPoolExecutor) -> Iterator[NDArray[np.uint8]]:
            for name, paths in files.items():
                for batch in (paths[i : i + BATCH] for i in range(0, len(paths), BATCH)):
                    attempts = pool.map(attempt, batch) if large else map(attempt, batch)
                    for path, picture in zip(batch, attempts, strict=True):
                        if isinstance(picture, str):
                            skipped[path] = picture
                        else:
                            read.append((name, path))
                            yield picture

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            return gathered(pictures(pool), shape), read

    def _grouped(self, source: Source, layout: Layout, paths: Sequence[str]) -> Source:
        if self.grouping in ("copies", "none"):
            return source
        if self.group is not None:
            keys, finding = named_groups(self.group, source.names, "images")
            return replace(source, keys=keys, keys_given=True, findings=(*source.findings, finding))
        keys, used = subfolder_groups(layout, paths)
        sizes = Counter(filter(None, keys))
        count = sizes.total()
        if layout.folds:
            text = f"Each of the {len(sizes)} folds stays in one split."
        elif len(sizes) <= (0 if used else len(source.class_names)):
            return source
        elif used:
            text = (
                f"{count:,} images lie in {len(sizes):,} subfolders, and each is taken for one "
                "object. If they are not objects, set --data.grouping=copies."
            )
        else:
            text = (
                f"Most classes have fewer than {LEAST_OBJECTS} subfolders, so those are not taken "
                "for objects. If they are, scores will be too high: add more objects."
            )
        findings = (*source.findings, Finding("groups", count, text))
        return replace(source, keys=keys if used else (), findings=findings)


def _about_depth(levels: Levels, ranges: Sequence[NDArray[np.float64]], total: int) -> Finding:
    lows, highs = np.concatenate(ranges)[:, :2].T
    text = (
        f"{counted(len(ranges), 'image is', 'images are')} 16-bit or float. On one scale for them "
        f"all, {levels.black:g} is black and {levels.white:g} is white."
    )
    if clipped := np.count_nonzero((lows < levels.black) | (highs > levels.white)):
        text += f" {clipped:,} of them are clipped by it."
    steps = levels.to_bytes(highs) - levels.to_bytes(lows)
    if faint := np.count_nonzero((steps < FEW_LEVELS) & (highs > lows)):
        text += f" {faint:,} of them keep fewer than {FEW_LEVELS} levels."
    if total > len(ranges):
        text += f" The other {total - len(ranges):,} are 8-bit, and stay as they are."
    return Finding("deep_pictures", len(ranges), text)


def _refuse_other_kinds(root: Path) -> None:
    kinds = kinds_in(root)
    kind, (suffix, count) = next(iter(kinds.items()), ("pictures", ("", 0)))
    files = counted(count, f"{suffix.upper()} file")
    require(
        kind == "pictures" or count <= 10 * kinds.get("pictures", ("", 0))[1],
        f"{root} holds {kind} ({'over ' * (count == KIND_SAMPLE)}{files}), not pictures. "
        + _READERS.get(kind, "--data=Arrays reads an .npz of arrays."),
    )

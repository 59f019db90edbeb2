"""Pictures in a folder for each class."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.data.base import ImageData, Resize, Source
from hwnas.data.dataset import MAX_CLASSES, MAX_SIDE, SPLIT_NAMES, VALIDATION_FRACTION, Examples
from hwnas.data.pictures import UnreadableError, decode, native_shape, quiet_pillow
from hwnas.data.spill import gathered
from hwnas.support.errors import require

MAX_FILES = 2_000_000
MAX_DEFAULT_SIDE = 96
SHAPE_SAMPLE = 200
BATCH = 512
LARGE_PIXELS = 128 * 128  # below this, threads only wait for each other
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}

Files = Mapping[str, Sequence[str]]
"""Each class's paths."""


class ImageFolder(ImageData):
    """A folder for each class, either directly in `path` or in its train, val and test folders."""

    def __init__(
        self,
        path: str,
        size: int | tuple[int, int] | None = None,
        colour: Literal["auto", "rgb", "grey"] = "auto",
        resize: Resize = "stretch",
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
    ) -> None:
        """
        Args:
            path: The folder.
            size: The side, or the height and width, that pictures are decoded to. Null keeps a
                shape that most pictures share and is otherwise square, at up to 96 pixels a side.
            colour: `auto` is grey if the pictures are stored as grey.
            resize: How a picture with other proportions is made to fit.
            validation_fraction: The share of the training images, up to 5,000 of them, that is
                held out for validation where there is no such folder.
            split_seed: Seeds the carving of splits.
        """
        super().__init__(validation_fraction, split_seed)
        self._sides = (size, size) if isinstance(size, int) else size
        require(
            all(1 <= side <= MAX_SIDE for side in self._sides or ()),
            f"data.size must lie in 1 to {MAX_SIDE}, not {size}.",
        )
        self.path, self.size, self.colour, self.resize = path, size, colour, resize

    def read(self) -> Source:
        root = Path(self.path).expanduser()
        require(root.is_dir(), f"data.path: there is no folder {root}.")
        skipped: list[tuple[str, str]] = []
        found = {name: _class_files(folder, skipped) for name, folder in _splits(root, skipped)}
        with quiet_pillow():
            shape, large = self._shape(root, found["train"])
            decoded = {
                name: self._decode(files, shape, large, skipped) for name, files in found.items()
            }
        names = sorted(set(decoded["train"][1]))
        skipped += [
            (name, "a class with no images") for name in found["train"] if name not in names
        ]
        # A class that is spelled in another letter case in val or test is the same class.
        index = {name.casefold(): i for i, name in enumerate(names)}
        index |= {name: i for i, name in enumerate(names)}
        splits = {}
        for split, (images, classes) in decoded.items():
            labels = [index.get(name, index.get(name.casefold(), -1)) for name in classes]
            unknown = sorted({name for name, i in zip(classes, labels, strict=True) if i < 0})
            require(
                not unknown,
                f"{root}: the {split} split has classes that training lacks: {', '.join(unknown)}.",
            )
            if labels:
                splits[split] = Examples.of(images, np.array(labels))
        count, shown = (
            sum(map(len, splits.values())),
            ", ".join(names[:5]) + ", ..." * (len(names) > 5),
        )
        notes = [f"Read {count:,} images as {shape}, in {len(names)} classes: {shown}"]
        notes += _skip_notes(root, skipped)
        require(len(names) > 1, f"{root} needs two classes or more. {' '.join(notes[:12])}")
        return Source(
            tuple(names), splits["train"], splits.get("validation"), splits.get("test"), (*notes,)
        )

    def _shape(self, root: Path, files: Files) -> tuple[Shape, bool]:
        """The shape to decode to, and whether the files are large."""
        paths = [path for members in files.values() for path in members]
        shapes: list[Shape] = []
        for position in np.random.default_rng(0).permutation(len(paths)):
            with suppress(UnreadableError):
                shapes.append(native_shape(Path(paths[position])))
            if len(shapes) == SHAPE_SAMPLE:
                break
        require(
            shapes,
            f"{root} has no readable images in class folders. It needs a folder for each class, "
            "such as cat/001.jpg and dog/001.jpg, in JPEG, PNG, BMP, GIF, TIFF, WebP or AVIF.",
        )
        sides, count = Counter(shape[:2] for shape in shapes).most_common(1)[0]
        if 2 * count <= len(shapes):
            sides = (round(median(min(shape[:2]) for shape in shapes)),) * 2
        shrink = min(1, MAX_DEFAULT_SIDE / max(sides))
        height, width = self._sides or (max(1, round(side * shrink)) for side in sides)
        grey = self.colour == "grey" or (self.colour == "auto" and all(s[2] == 1 for s in shapes))
        return Shape(height, width, 1 if grey else 3), sides[0] * sides[1] > LARGE_PIXELS

    def _decode(
        self, files: Files, shape: Shape, large: bool, skipped: list[tuple[str, str]]
    ) -> tuple[NDArray[np.uint8], list[str]]:
        classes = []

        def attempt(path: str) -> NDArray[np.uint8] | str:
            try:
                return decode(Path(path), shape, self.resize)
            except UnreadableError as error:
                return str(error)

        def pictures(pool: ThreadPoolExecutor) -> Iterator[NDArray[np.uint8]]:
            for name, paths in files.items():
                for batch in (paths[i : i + BATCH] for i in range(0, len(paths), BATCH)):
                    attempts = pool.map(attempt, batch) if large else map(attempt, batch)
                    for path, picture in zip(batch, attempts, strict=True):
                        if isinstance(picture, str):
                            skipped.append((path, picture))
                        else:
                            classes.append(name)
                            yield picture

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            return gathered(pictures(pool), shape), classes


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a file manager would show."""
    shown = (
        entry
        for entry in os.scandir(folder)
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
    )
    return sorted(shown, key=lambda entry: entry.name)


def _split_named(folder: str) -> str | None:
    """The split that a name such as `Train`, `training_set` or `seg-test` stands for."""
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", folder).lower()))
    return next((role for role, names in SPLIT_NAMES.items() if names & words), None)


def _splits(root: Path, skipped: list[tuple[str, str]]) -> list[tuple[str, Path]]:
    """A folder of pictures named `train`, beside `bus` and `car`, is a class and not a split."""
    entries = _entries(root)
    folders = [entry for entry in entries if entry.is_dir()]
    roles = [(role, entry) for entry in folders if (role := _split_named(entry.name))]
    nested = [role for role, entry in roles if any(e.is_dir() for e in _entries(entry.path))]
    if "train" in nested:
        require(
            len(dict(roles)) == len(roles),
            f"{root} has two folders for one split: {', '.join(e.name for _, e in roles)}.",
        )
        inner = {e.name for _, entry in roles for e in _entries(entry.path) if e.is_dir()}
        alike = [f.name for f in folders if inner & {e.name for e in _entries(f.path)}]
        require(
            len(alike) <= len(roles),
            f"{root}: {', '.join(alike)} hold the same subfolders, so they could be classes or "
            "splits. Name splits train, val and test, or give the class 'train' another name.",
        )
        used = [entry for _, entry in roles]
        skipped += [(e.path, "outside train, val and test") for e in entries if e not in used]
        return [(role, Path(entry.path)) for role, entry in roles]
    require(
        not (len(dict(roles)) > 1 and len(roles) == len(folders)),
        f"{root} has folders named as splits, but no train folder with a folder for each class.",
    )
    if len(folders) == 1 and any(entry.is_dir() for entry in _entries(folders[0].path)):
        skipped += [(e.path, "not in a class folder") for e in entries if not e.is_dir()]
        require(not folders[0].is_symlink(), f"{root} needs two class folders or more.")
        return _splits(Path(folders[0].path), skipped)  # as an unpacked archive leaves it
    return [("train", root)]


def _class_files(folder: Path, skipped: list[tuple[str, str]]) -> Files:
    files: dict[str, list[str]] = defaultdict(list)
    for entry in _entries(folder):
        if not entry.is_dir():
            skipped.append((entry.path, "not in a class folder"))
            continue
        # macOS stores accents apart from their letters, and old archives hold other encodings.
        name = unicodedata.normalize("NFC", _printable(entry.name))
        files[name] += _walk(entry.path, set(), skipped)
        require(
            len(files) <= MAX_CLASSES and sum(map(len, files.values())) <= MAX_FILES,
            f"{folder} is past the limit of {MAX_CLASSES:,} classes and {MAX_FILES:,} files.",
        )
    return files


def _walk(folder: str, visited: set[str], skipped: list[tuple[str, str]]) -> Iterator[str]:
    visited.add(os.path.realpath(folder))
    for entry in _entries(folder):
        if entry.is_file():
            yield entry.path
        elif not entry.is_dir():
            skipped.append((entry.path, "a broken link or a special file"))
        elif os.path.realpath(entry.path) not in visited:
            yield from _walk(entry.path, visited, skipped)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _skip_notes(root: Path, skipped: Sequence[tuple[str, str]]) -> list[str]:
    lines = [f"  {_printable(p.removeprefix(f'{root}{os.sep}'))}: {why}" for p, why in skipped]
    return [f"Skipped {len(lines):,}:", *lines] if lines else []

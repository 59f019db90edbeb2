"""What the readers of all formats share: the folder that they read, and what they find in it."""

import codecs
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hwnas.data.findings import listed, skipped_lines
from hwnas.data.kinds import UnreadableError
from hwnas.data.layouts.folders import (
    KIND_OF,
    MAX_FILES,
    Skipped,
    printable,
    suffix_of,
    walk,
    within,
)
from hwnas.data.layouts.names import SPLIT_NAMES, is_wrapper, split_named
from hwnas.data.pictures.decoding import shape_and_orientation
from hwnas.support.errors import HwnasError, require

MAX_BYTES = 512 << 20
MANY_NAMESAKES = 8
UNNAMED = "object"  # the class where a file names none
_RESULTS = re.compile(r"(.*/)?runs/(detect|segment|obb|pose|train|val)/")  # of YOLO's own tools

Size = tuple[float, float]
"""A width and a height."""


class Box(NamedTuple):
    """A point has no extent. `mark` is `difficult`, `crowd` or `point`."""

    label: str
    left: float
    top: float
    right: float
    bottom: float
    mark: str = ""


@dataclass
class Annotation:
    """All that one `file` says of one picture.

    Attributes:
        boxes: None where the file cannot be read, so that the picture is not taken for empty.
        size: The picture's, as the file states it.
        in_shares: Whether the boxes are in shares of the upright picture, and not in pixels.
        cells: What a sheet says of the whole picture, by title.
    """

    picture: str
    file: str
    boxes: list[Box] | None
    size: Size | None = None
    split: str | None = None
    in_shares: bool = False
    cells: Mapping[str, str] = field(default_factory=dict)


def around(label: object, points: Sequence[Sequence[Any]], mark: str = "") -> Box:
    """The box around some points, such as two corners in any order or those of a polygon."""
    xs, ys = ([number(point[axis]) for point in points] for axis in (0, 1))
    if not isinstance(label, str | int | None):
        raise TypeError("a class that is no text")
    name = " ".join(printable("" if label is None else str(label)).split()) or UNNAMED
    return Box(name, min(xs), min(ys), max(xs), max(ys), "point" if len(points) == 1 else mark)


def sized(label: object, values: Iterable[Any], centred: bool = False, mark: str = "") -> Box:
    """A box from its top left corner or its centre, and its width and height."""
    x, y, width, height = map(number, values)
    x, y = x - centred * width / 2, y - centred * height / 2
    return around(label, [(x, y), (x + width, y + height)], mark)


def number(value: Any) -> float:
    """Some tools write the decimal comma of their locale."""
    found = float(value.replace(",", ".") if isinstance(value, str) else value)
    if not math.isfinite(found):
        raise ValueError(f"{value} is no finite number")
    return found


def stated_size(width: Any, height: Any) -> Size | None:
    try:
        size = number(width), number(height)
    except (TypeError, ValueError):
        return None
    return size if min(size) > 0 else None


def text_of(file: str, most: int = MAX_BYTES) -> str:
    require(Path(file).stat().st_size <= most, f"{file} is past the limit of {most >> 20} MiB.")
    data = Path(file).read_bytes()
    try:
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What Python raises where a file's contents are not those of its format."""


def cause_of(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")[:100]


class Folder:
    """The pictures below `root`, and the other files, which may annotate them. `errors` has those
    of files that are about many pictures."""

    def __init__(self, root: Path) -> None:
        self.root, self.skipped, self.errors = root, Skipped(), dict[str, HwnasError]()
        files = [*islice(walk(root, self.skipped), MAX_FILES + 1)]
        require(len(files) <= MAX_FILES, f"{root} is past the limit of {MAX_FILES:,} files.")
        files = [file for file in files if not _RESULTS.match(self.name(file))]
        self.pictures = [file for file in files if is_picture(file)]
        self.others = [file for file in files if not is_picture(file)]
        self.missing: dict[str, str] = {}
        """The file that annotates each picture which is not there."""
        self.remarks: list[str] = []
        self.frame_of, self.folders_of = cache(_frame_of), cache(self._folders_of)
        self._named = defaultdict[str, list[str]](list)
        self._at = defaultdict[tuple[str, ...], list[str]](list)
        for picture in self.pictures:
            name = _parts(picture)[-1]
            for key in name, name.rpartition(".")[0]:
                self._named[key].append(picture)
                self._at[*self.folders_of(picture), key].append(picture)
        homes = sorted(map(self.folders_of, self.pictures)) or [[]]
        self._around = homes[0][: _shared(homes[0], homes[-1])]
        self._splits = {*map(self.split_of, self.pictures)}

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for file in self.others if suffix_of(file) in suffixes]

    def name(self, path: str) -> str:
        return within(self.root, path)

    def reasons(self) -> str:
        """What was skipped, for a refusal."""
        return " ".join(skipped_lines({self.name(p): why for p, why in self.skipped.items()}))

    def split_of(self, path: str) -> str | None:
        """That which its folders name. One around all the pictures says nothing."""
        folders = self.folders_of(path)
        return _split_in(folders[_shared(folders, self._around) :])

    def closeness(self, picture: str, file: str) -> int:
        """How many folders two paths begin and end with, as `a/images/b` and `a/labels/b` do."""
        own, home = self.folders_of(picture), self.folders_of(file)
        return _shared(own, home) + _shared(own[::-1], home[::-1])

    def find(self, name: str, file: str, split: str | None = None) -> list[str]:
        """The pictures that `file` most likely means by a name or a path, which may lack its suffix
        or be that on another computer."""
        *folders, last = _parts(name) or [""]
        if last not in self._named and is_picture(last):  # it may have been converted
            last = last.rpartition(".")[0]
        found, home = self._named.get(last, []), self.folders_of(file)
        if len(found) > MANY_NAMESAKES:
            found = self._in_usual_place(last, folders, home) or found
        split = split or self.split_of(file)
        if split and split in self._splits:  # the numbering may begin again in each split's folder
            wanted = (split, None, _split_in(folders))
            found = [picture for picture in found if self.split_of(picture) in wanted]
        if len(found) < 2:
            return found

        def nearness(picture: str) -> tuple[int, ...]:
            own = self.folders_of(picture)
            return (
                _shared(own[::-1], folders[::-1]),
                bool(split) and self.split_of(picture) == split,
                self.closeness(picture, file),
                own == home,
                Path(name).name in (Path(picture).name, Path(picture).stem),
                all(map(is_wrapper, own[-1:])),  # not the masks, which have the same names
            )

        ranks = [*map(nearness, found)]
        best = max(ranks)
        return [picture for picture, rank in zip(found, ranks, strict=True) if rank == best]

    def _in_usual_place(self, name: str, folders: list[str], home: list[str]) -> list[str]:
        """Each of a thousand videos may have a `1.jpg`, and to rank those takes too long."""
        places = [home + folders, *(folders[start:] for start in range(len(folders)))]
        places += [[*home[:i], "images", *home[i + 1 :]] for i in range(len(home))] * (not folders)
        return next(filter(None, (self._at.get((*place, name)) for place in places)), [])

    def picture(self, name: str, file: str, split: str | None = None) -> str | None:
        """The one that `find` finds. Where there is none, or several, that is noted."""
        found = self.find(name, file, split)
        if len(found) > 1:
            could = listed([*map(self.name, found)], 2)
            self.skipped |= dict.fromkeys(found, f"{self.name(file)} could mean {could}")
        elif not found:
            self.missing.setdefault(printable(name), self.name(file))
        return found[0] if len(found) == 1 else None

    def own_picture(self, file: str, stated: str = "") -> str | None:
        """That of a file about one picture. Files are often renamed, and the name in them stays."""
        stem, stated = Path(file).stem, re.split(r"[/\\]", stated)[-1]
        is_right = Path(stated).stem.casefold() == stem.casefold() and is_picture(stated)
        is_only = stated and not self.find(stem, file) and self.find(stated, file)
        # The picture that it names may have a file of its own, if this one's was deleted.
        is_free = is_only and not Path(file).with_stem(Path(stated).stem or stem).exists()
        return self.picture(stated if is_right or is_free else stem, file)

    def unreadable(self, file: str, error: Exception) -> Iterator[Annotation]:
        """The annotation of a damaged file that is called after a picture."""
        for picture in self.find(Path(file).stem, file):
            self.skipped[picture] = f"{self.name(file)} cannot be read: {cause_of(error)}"
            yield Annotation(picture, file, None)

    @contextmanager
    def reading(self, file: str) -> Iterator[None]:
        """Notes the damage in a file about many pictures."""
        try:
            yield
        except HwnasError as error:
            self.errors[file] = error
        except DAMAGE as error:
            self.errors[file] = HwnasError(f"{file} is damaged: {cause_of(error)}.")

    def _folders_of(self, path: str) -> list[str]:
        return _parts(self.name(path))[:-1]


def _frame_of(picture: str) -> tuple[Size, int] | None:
    """Its upright size, and its EXIF orientation."""
    try:
        shape, orientation = shape_and_orientation(Path(picture))
    except UnreadableError:
        return None
    return (shape.width, shape.height), orientation


def is_picture(name: str) -> bool:
    return "." in name and KIND_OF.get(suffix_of(name)) == "pictures"


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", printable(path).strip().casefold()) if part]


def first_split(*splits: str | None) -> str | None:
    """A picture that is listed for several splits belongs to the one that a model sees most of."""
    return next((split for split in SPLIT_NAMES if split in splits), None)


def _split_in(folders: Sequence[str]) -> str | None:
    return next(filter(None, map(split_named, reversed(folders))), None)


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))

"""Which of a folder's files are normal, in which mode, and which show what fault."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice, takewhile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from hwnas.data.layouts.fields import is_source
from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, Skipped, suffix_of, walk, within
from hwnas.data.layouts.layout import LEAST_OBJECTS, Layout
from hwnas.data.layouts.names import is_occasion, is_wrapper, split_named, words_of
from hwnas.data.layouts.normal_names import NORMAL_NAME, names_fault, names_normal, normal_among
from hwnas.support.errors import require

MOST_MODES, FEWEST_PICTURES = 16, 10  # more subfolders, or smaller ones, are objects
_ASIDE = re.compile(r"ground ?truths?|gt|masks?|annotations?|labels|meta ?(data)?|docs?|plots?")
_MASK = re.compile(r"(?i).*[_ -](mask|gt)")


class _Place(NamedTuple):
    """A file's split, if a folder names one, its other folders that say anything, and the one of
    those that makes it normal."""

    split: str | None
    folders: tuple[str, ...]
    normal: str | None = None

    @property
    def others(self) -> list[str]:
        return [folder for folder in self.folders if folder != self.normal]

    @property
    def mode(self) -> str | None:
        return next((folder for folder in self.others if not _is_unit(folder)), None)


def normal_layout(path: Path, known: Collection[str] = ()) -> Layout:
    """The files in a folder, or one recording. A label is a fault's name, or that of the normal
    folder with any mode, as in `normal/slow`. `known` are the strata of a trained model."""
    layout, root = Layout(), path if path.is_dir() else path.parent
    files = [*islice(walk(path, layout.skipped), MAX_FILES + 1)] if path.is_dir() else [str(path)]
    require(len(files) <= MAX_FILES, f"{path} is past the limit of {MAX_FILES:,} files.")
    places, outer = _places(root, files, layout.skipped)
    own = outer or Path(os.path.abspath(path)).stem  # noqa: PTH100  (a link keeps its own name)
    if names_normal(own) and not any(
        p.normal or [*filter(names_fault, p.folders)] for p in places.values()
    ):
        places = {file: _Place(p.split, (own, *p.folders), own) for file, p in places.items()}
    has_modes = _has_modes(places)
    whole = own if known and (own in known or names_fault(own)) else NORMAL_NAME
    above = {f for p in places.values() if p.normal for f in p.folders[: p.folders.index(p.normal)]}
    labels, units = dict[str, str](), dict[str, str]()
    for file, place in places.items():
        rest = [folder for folder in place.others if has_modes and not _is_unit(folder)]
        if place.normal:
            labels[file] = "/".join([place.normal, *rest[:1]])
        elif fault := next((f for f in place.folders if f not in above and not _is_unit(f)), None):
            labels[file] = fault
        named = labels.get(file, "").split("/")
        if unit := next((folder for folder in place.folders if folder not in named), None):
            units[file] = unit if _is_unit(unit) else f"{labels.get(file)}/{unit}"
    labels |= _loose_labels({f: p for f, p in places.items() if f not in labels}, labels, whole)
    has_training = any(place.split == "train" for place in places.values())
    for file, place in places.items():
        if file not in labels:
            layout.skipped[file] = "no folder says whether it is normal"
        else:
            split = place.split if has_training or not known else None
            layout.files.setdefault(split or "train", {}).setdefault(labels[file], []).append(file)
    trained = {
        units.get(f, f)
        for own in layout.files.get("train", {}).values()
        for f in own
        if names_normal(labels[f])
    }
    layout.objects = units if len(trained) >= LEAST_OBJECTS else {}
    return layout


def _places(root: Path, files: Collection[str], skipped: Skipped) -> tuple[dict[str, _Place], str]:
    """The examples' places, without the folders that lie around them all, and the last of those."""
    photos = {file.rpartition(".")[0] for file in files if suffix_of(file) in ("jpg", "jpeg")}
    places = {}
    for file in files:
        *folders, _ = within(root, file).split("/")
        is_twin = suffix_of(file) == "png" and file.rpartition(".")[0] in photos
        is_mask = _is_picture(file) and (is_twin or _MASK.fullmatch(Path(file).stem))
        if is_mask or any(_ASIDE.fullmatch(" ".join(words_of(folder))) for folder in folders):
            skipped[file] = "a mask or a note, which the task does not need"
        elif suffix_of(file) not in (*KIND_OF, "txt") and not folders:
            skipped[file] = "not an example"
        else:
            telling = (f for f in folders if names_normal(f) or names_fault(f) or not is_wrapper(f))
            places[file] = _Place(next(filter(None, map(split_named, folders)), None), (*telling,))
    kinds = Counter(KIND_OF.get(suffix_of(file)) for file in places).most_common(1)
    usual = [
        place.folders
        for file, place in places.items()
        if KIND_OF.get(suffix_of(file)) == kinds[0][0]
    ]
    around = [own[0] for own in takewhile(lambda own: len({*own}) == 1, zip(*usual, strict=False))]
    inner = {f: _Place(p.split, p.folders[len(around) :]) for f, p in places.items()}
    return _with_normal(inner), next(filter(names_normal, around), around[-1] if around else "")


def _with_normal(places: Mapping[str, _Place]) -> dict[str, _Place]:
    """Only the outermost level with a normal folder decides, so `unbalance/nominal` beside
    `normal/nominal` is a fault. So is all that lies in a fault's folder."""
    for depth in range(max((len(place.folders) for place in places.values()), default=0)):
        open_to = {
            file: place.folders[depth]
            for file, place in places.items()
            if len(place.folders) > depth and not any(map(names_fault, place.folders[:depth]))
        }
        if normal := normal_among({*open_to.values()}):
            own = {file: name for file, name in open_to.items() if name in normal}
            return {file: place._replace(normal=own.get(file)) for file, place in places.items()}
    return {**places}


def _has_modes(places: Mapping[str, _Place]) -> bool:
    normal = {file: place for file, place in places.items() if place.normal and place.mode}
    sizes = Counter((place.normal, place.mode) for place in normal.values())
    are_pictures = 2 * sum(map(_is_picture, normal)) > len(normal)
    return len(sizes) <= MOST_MODES and not (
        are_pictures and median(sizes.values()) < FEWEST_PICTURES
    )


def _loose_labels(
    places: Mapping[str, _Place], labels: Mapping[str, str], whole: str
) -> dict[str, str]:
    """Files that no folder labels go by their names, such as `normal_01.wav` and `rub_01.wav`. With
    no such names or folders, all but those of a test are what the `whole` is."""
    names = {file: " ".join(words_of(Path(file).stem)) for file in places}
    stems = normal_among({*names.values()})
    normal = {file for file, name in names.items() if name in stems}
    faults = {f: next(filter(names_fault, n.split())) for f, n in names.items() if names_fault(n)}
    if normal:
        others = {file: name for file, name in names.items() if name and not labels}
        return others | faults | dict.fromkeys(normal, NORMAL_NAME)
    splits = {place.split for place in places.values()}
    plain = (
        file
        for file, place in places.items()
        if place.split in ("train", "validation")
        or (not labels and (place.split is None or "train" not in splits))
    )
    return dict.fromkeys(plain, whole) | faults


def _is_unit(folder: str) -> bool:
    """Whether it is a machine or an occasion, which stays in one split."""
    return is_source(folder) or is_occasion(folder)


def _is_picture(file: str) -> bool:
    return KIND_OF.get(suffix_of(file)) == "pictures"

"""Finds the CSV files that may label a folder, and the folder that a CSV file labels."""

import os
from collections.abc import Iterable
from pathlib import Path

from hwnas.data.layouts.folders import KIND_OF, MEDIA, entries, subfolders, suffix_of, walk
from hwnas.data.layouts.names import could_be_a_class, is_aside, is_fold, is_store, split_named
from hwnas.data.layouts.own_outputs import is_answers_sheet

MOST_SHEETS = 10  # more are each about one file


def sheets_beside_files(root: Path) -> list[Path]:
    """The CSV files that label a folder whose subfolders, if any, are not classes."""
    folders, here = subfolders(root), _sheets_in(root)
    stores = [f for f in folders if split_named(f.name) or is_store(f.name)]
    others = [f for f in folders if f not in stores and not is_aside(f.name)]
    inner = [(folder, subfolders(folder)) for folder in (stores or others)]
    if len(folders) == 1 and not here and not folders[0].is_symlink():
        return sheets_beside_files(folders[0])
    if len(others) > 1 or any(len(below) > 1 for _, below in inner):
        return []
    if any(len(subfolders(one)) > 1 for _, below in inner for one in below):
        return []  # class folders, in a doubled one
    return here or [sheet for folder in stores for sheet in _sheets_in(folder)]


def sheets_elsewhere(root: Path) -> list[Path]:
    """The CSV files at any depth, as in `metadata` beside `audio/fold1`, if there are pictures or
    sounds and their folders are not classes."""
    if not holds_examples(root) or _has_classes(root):
        return []
    return [Path(file) for file in walk(root, {}) if is_sheet_name(Path(file).name)]


def sheets_beside_classes(root: Path, loose: Iterable[str]) -> list[Path]:
    """The CSV files among the `loose` ones, and in folders with no pictures or sounds."""
    sheets = [Path(file) for file in loose if is_sheet_name(Path(file).name)]
    bare = (folder for folder in subfolders(root) if not holds_examples(folder))
    return [*sheets, *(sheet for folder in bare for sheet in _sheets_in(folder))][:MOST_SHEETS]


def labelled_by(sheet: Path) -> Path:
    """Its own folder, or the one above if it lies apart from the examples."""
    is_apart = not could_be_a_class(sheet.absolute().parent.name) and not holds_examples(
        sheet.parent
    )
    return sheet.parent / os.pardir if is_apart else sheet.parent


def holds_examples(folder: Path) -> bool:
    return any(KIND_OF.get(suffix_of(file)) in MEDIA for file in walk(folder, {}))


def is_sheet_name(name: str) -> bool:
    """Not a competition's sample submission, whose labels are made up."""
    return suffix_of(name) in ("csv", "tsv") and "submission" not in name.lower()


def _has_classes(folder: Path) -> bool:
    """Whether two folders side by side, at any depth, could be classes. Names such as `set1` and
    `set2` could, and folds could not."""
    filled = [one for one in subfolders(folder) if holds_examples(one)]
    names = [one.name for one in filled]
    if sum(not (is_fold(name) or split_named(name) or is_aside(name)) for name in names) > 1:
        return True
    return any(_has_classes(one) for one in filled if not one.is_symlink())


def _sheets_in(folder: Path) -> list[Path]:
    """A model's own answers alone do not make it the folder of the labels."""
    sheets = [Path(e.path) for e in entries(folder) if is_sheet_name(e.name) and e.is_file()]
    return [] if all(map(is_answers_sheet, sheets)) else sheets

"""Which of a folder's files belong to which split, class and object, whatever is in them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hwnas.data.dataset import MAX_CLASSES, split_named, words_of
from hwnas.data.folders import MAX_FILES, Skipped, entries, printable, subfolders, suffix_of, walk
from hwnas.data.label_sheets import NoLabelsError, labelled_files
from hwnas.support.errors import require

LEAST_OBJECTS = 3  # one for each split
_STORES = re.compile("images?|imgs?|photos?|pictures?|pics|files|data(set)?|all|part|set|jpe?g|png")
_ASIDES = re.compile(
    r"pred(ict(ion)?s?)?|eval(uation)?|hold(out)?|out(put)?s?|unlabell?ed|unsorted|samples?|extras?"
    r"|annotations?|labels?|masks?|meta(data)?|docs?|scripts?|models?|runs?|logs?|raw|backup|old"
)


@dataclass
class Layout:
    """`files` has each split's paths by class, and `homes` the class folder of each of those.
    `columns` has, by path, the other cells of a file's row in a sheet of labels, by their titles.
    """

    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    homes: dict[tuple[str, str], str] = field(default_factory=dict)
    skipped: Skipped = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)


def find_layout(path: Path, former: bool = False, sheets: bool = True) -> Layout:
    """Of a folder, or of a CSV file of labels. `former` reads a folder as release 0.2 did. Without
    `sheets`, its CSV files are data."""
    layout = Layout()
    if path.is_file():
        layout.files = labelled_files(path.parent, [path], layout.skipped, layout.columns)
        return layout
    if sheets and not former and (found := _label_sheets(path)):
        try:
            layout.files = labelled_files(path, found, layout.skipped, layout.columns)
            return layout
        except NoLabelsError:
            if len(subfolders(path)) < 2:  # or else they are classes after all
                raise
    splits = _splits(path, layout.skipped, former)
    classes: set[str] = set()
    for split in sorted(splits, key=lambda split: split != "train"):
        folder = splits[split] if former else _undoubled(splits[split], classes, layout.skipped)
        _add_classes(layout, split, folder)
        classes |= {name.casefold() for name in layout.files[split]}
    return layout


def subfolder_groups(layout: Layout, paths: Sequence[str]) -> tuple[list[str | None], bool]:
    """Each path's subfolder of its class, and whether there are enough to be objects. A class in
    `day` and `night` has no subfolder an object."""
    found: dict[str, str | None] = {}
    units, seen = Counter[str](), defaultdict[str, set[str]](set)
    for (split, name), home in layout.homes.items():
        for folder, members in _by_subfolder(home, layout.files[split][name]).items():
            key, files = f"{name.casefold()}/{folder}", {Path(path).name for path in members}
            # A namesake in another split is the same object, unless its files' names repeat too:
            # then the numbering has begun again.
            if files & seen[key]:
                key = f"{split}/{key}"
            seen[key] |= files
            found |= dict.fromkeys(members, key if folder else None)
            if split == "train":
                units[name] += 1 if folder else len(members)
    enough = 2 * sum(count >= LEAST_OBJECTS for count in units.values()) >= len(units)
    return [found.get(path) for path in paths], enough


def _by_subfolder(home: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """Files that lie in `home` itself are under the empty name."""
    inner = [path[len(home) + 1 :].split(os.sep)[:-1] for path in paths]  # noqa: PTH206
    depth = 0  # past a level such as `images` that only wraps the objects
    while inner and all(len(p) > depth + 1 and p[depth] == inner[0][depth] for p in inner):
        depth += 1
    members = defaultdict(list)
    for path, parts in zip(paths, inner, strict=True):
        members[parts[depth] if parts else ""].append(path)
    return members


def _label_sheets(root: Path) -> list[Path]:
    """The CSV files that label a folder whose subfolders, if any, are not classes."""
    folders, here = subfolders(root), _sheets_in(root)
    stores = [f for f in folders if split_named(f.name) or all(_is_a(_STORES, f))]
    others = [f for f in folders if f not in stores and not _is_a(_ASIDES, f)[-1]]
    inner = [(folder, subfolders(folder)) for folder in (stores or others)]
    if len(folders) == 1 and not here and not folders[0].is_symlink():
        return _label_sheets(folders[0])
    if len(others) > 1 or any(len(below) > 1 for _, below in inner):
        return []
    if any(len(subfolders(one)) > 1 for _, below in inner for one in below):
        return []  # class folders, in a doubled one
    return here or [sheet for folder in stores for sheet in _sheets_in(folder)]


def _sheets_in(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if _is_sheet(entry)]


def _is_sheet(entry: os.DirEntry[str]) -> bool:
    """Not a competition's sample submission, whose labels are made up."""
    name = entry.name.lower()
    return suffix_of(name) in ("csv", "tsv") and "submission" not in name and entry.is_file()


def _is_a(pattern: re.Pattern[str], folder: Path) -> list[bool]:
    """For each word of its name."""
    return [bool(pattern.fullmatch(word)) for word in words_of(folder.name)] or [False]


def _splits(root: Path, skipped: Skipped, former: bool) -> dict[str, Path]:
    folders = subfolders(root)
    roles = {folder: role for folder in folders if (role := split_named(folder.name))}
    nested = [folder for folder in roles if subfolders(folder)]
    if "train" in map(roles.get, nested) and (former or _are_splits(root, folders, roles)):
        require(
            len({*roles.values()}) == len(roles),
            f"{root} has two folders for one split: {', '.join(f.name for f in roles)}.",
        )
        unused = (e.path for e in entries(root) if Path(e.path) not in roles)
        skipped |= dict.fromkeys(unused, "outside train, val and test")
        return {role: folder for folder, role in roles.items()}
    require(
        not (len({*roles.values()}) > 1 and len(roles) == len(folders)),
        f"{root} has folders named as splits, but no train folder with a folder for each class, "
        "and no CSV file of labels.",
    )
    if len(folders) == 1 and subfolders(folders[0]):
        require(not folders[0].is_symlink(), f"{root} needs two class folders or more.")
        _skip_loose_files(root, skipped)
        return _splits(folders[0], skipped, former)  # as an unpacked archive leaves it
    return {"train": root}


def _are_splits(root: Path, folders: Sequence[Path], roles: dict[Path, str]) -> bool:
    """Or else `train` is a class with subfolders, beside `bus` and `car`."""

    def inside(some: Collection[Path]) -> set[str]:
        return {below.name.casefold() for folder in some for below in subfolders(folder)}

    trains = [folder for folder, role in roles.items() if role == "train"]
    held_out = roles.keys() - trains
    others = [f for f in folders if f not in roles and not _is_a(_ASIDES, f)[-1]]
    others = [folder for folder in others if not all(_is_a(_STORES, folder))]
    others = [folder for folder in others if next(walk(folder, {}), None)]
    alike = [folder for folder in others if inside([folder]) & inside(trains)]
    if not others or (held_out and not alike and (len(others) < 2 or inside(held_out))):
        return True
    has_own_files = any(suffix_of(e.name) in _suffixes(others) for e in entries(trains[0]))
    require(
        (len(others) + len(trains) > 2 and not (held_out and alike)) or has_own_files,
        f"{root}: {', '.join(f.name for f in (*others, *roles))} could be classes or splits. Name "
        f"splits train, val and test, or give the class '{trains[0].name}' another name. To read "
        f"only its subfolders as the classes, name {trains[0]} itself.",
    )
    return False


def _suffixes(folders: Sequence[Path]) -> set[str]:
    return {suffix_of(next(walk(folder, {}))) for folder in folders}


def _undoubled(folder: Path, classes: Collection[str], skipped: Skipped) -> Path:
    """`seg_train/seg_train/cat` is `seg_train/cat`. A split may also hold just one class."""
    while len(below := subfolders(folder)) == 1 and subfolders(below[0]):
        if printable(below[0].name).casefold() in classes or below[0].is_symlink():
            break
        _skip_loose_files(folder, skipped)
        folder = below[0]
    return folder


def _skip_loose_files(folder: Path, skipped: Skipped) -> None:
    for entry in (entry for entry in entries(folder) if not entry.is_dir()):
        advice = ". To take the labels from it, name it as the path" * _is_sheet(entry)
        skipped[entry.path] = f"not in a class folder{advice}"


def _add_classes(layout: Layout, split: str, folder: Path) -> None:
    files: dict[str, list[str]] = defaultdict(list)
    _skip_loose_files(folder, layout.skipped)
    for home in subfolders(folder):
        files[name := printable(home.name)] += walk(home, layout.skipped)
        layout.homes[split, name] = str(home)
        require(
            len(files) <= MAX_CLASSES and sum(map(len, files.values())) <= MAX_FILES,
            f"{folder} is past the limit of {MAX_CLASSES:,} classes and {MAX_FILES:,} files.",
        )
    layout.files[split] = files

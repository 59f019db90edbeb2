"""Which of a folder's files belong to which split, class and object, whatever is in them."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from hwnas.data.dataset import MAX_CLASSES
from hwnas.data.findings import listed
from hwnas.data.layouts import other_tasks
from hwnas.data.layouts.folders import (
    KIND_OF,
    KIND_SAMPLE,
    MAX_FILES,
    Skipped,
    entries,
    printable,
    subfolders,
    suffix_of,
    walk,
)
from hwnas.data.layouts.label_sheets import NoLabelsError, labelled_files
from hwnas.data.layouts.names import (
    could_be_a_class,
    is_aside,
    is_fold,
    is_store,
    split_named,
    words_of,
)
from hwnas.data.layouts.sheet_places import (
    holds_examples,
    is_sheet_name,
    labelled_by,
    sheets_beside_files,
    sheets_elsewhere,
)
from hwnas.support.errors import require

LEAST_OBJECTS = 3  # one for each split


@dataclass
class Layout:
    """`files` has each split's paths by class, and `homes` the class folder of each of those.
    `columns` has, by path, the other cells of a file's row in a sheet of labels, by their titles.
    `folds` has, by path, the fold of a cross-validation that a file must stay with.
    """

    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    homes: dict[tuple[str, str], str] = field(default_factory=dict)
    skipped: Skipped = field(default_factory=dict)
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    folds: dict[str, str] = field(default_factory=dict)

    def rows(self) -> list[tuple[str, str, str]]:
        """The split, the class and the path of each file."""
        splits = self.files.items()
        return [(split, name, p) for split, own in splits for name in own for p in own[name]]

    def keep_folds_whole(self) -> None:
        """Takes them from a sheet's column `fold`, or else from the folders' names."""
        classes = self.files["train"].values()
        folds = {path: self._fold_of(path) for paths in classes for path in paths}
        if all(folds.values()) and len({*folds.values()}) >= LEAST_OBJECTS:
            self.folds = {path: f"fold {fold}" for path, fold in folds.items()}

    def _fold_of(self, path: str) -> str:
        cells = self.columns.get(path, {})
        in_sheet = (cells[title] for title in cells if title.lower() in ("fold", "kfold"))
        return next(in_sheet, "") or next(filter(is_fold, reversed(Path(path).parts)), "")


def find_layout(
    path: Path, sheets: bool = True, has_every_class: bool = True, as_in_0_5: bool = False
) -> Layout:
    """The layout of a folder, or of a CSV file of labels. Without `sheets`, a folder's CSV files
    are data. Without `has_every_class`, the reader may add one."""
    layout = _of_sheet(path) if path.is_file() else _of_folder(path, sheets)
    if has_every_class:
        other_tasks.require_classes([name for name, own in layout.files["train"].items() if own])
    return layout


def _of_sheet(sheet: Path) -> Layout:
    if (root := labelled_by(sheet)) == sheet.parent:
        return _by_sheets(root, [sheet], are_apart=False)
    return _by_sheets(root, [root / sheet.absolute().parent.name / sheet.name], are_apart=True)


def _of_folder(root: Path, sheets: bool) -> Layout:
    other_tasks.refuse_boxes(root)
    beside = sheets_beside_files(root) if sheets else []
    if sheets and (found := beside or sheets_elsewhere(root)):
        try:
            return _by_sheets(root, found, are_apart=not beside)
        except NoLabelsError:
            filled = [folder.name for folder in subfolders(root) if holds_examples(folder)]
            other_tasks.require_classes(filled)
            if len(filled) < 2 or _folds_in(root):  # or else they are classes after all
                raise
    _refuse_unsorted(root)
    return _by_folders(root)


def _by_sheets(root: Path, sheets: Sequence[Path], are_apart: bool) -> Layout:
    layout = Layout()
    layout.files = labelled_files(root, sheets, layout.skipped, layout.columns)
    if are_apart:  # runs on other sheets have always carved their splits across folds
        layout.keep_folds_whole()
    return layout


def _by_folders(root: Path) -> Layout:
    layout, classes = Layout(), set[str]()
    splits = _splits(root, layout.skipped)
    for split in sorted(splits, key=lambda split: split != "train"):
        folder = _undoubled(splits[split], classes, layout.skipped)
        _skip_loose_files(folder, layout.skipped)
        homes = [home for home in subfolders(folder) if home not in splits.values()]
        if folds := _folds_in(folder):
            _add_folds(layout, split, folder, folds)
        else:
            _add_classes(layout, split, folder, homes)
            layout.homes |= {(split, printable(home.name)): str(home) for home in homes}
        classes |= {name.casefold() for name in layout.files[split]}
    return layout


def _refuse_unsorted(root: Path) -> None:
    """Says what files with no class folders are, where their names or their folder's tell."""
    sample = [*islice(walk(root, {}), KIND_SAMPLE)]
    kinds = [KIND_OF.get(suffix_of(file)) for file in sample]
    usual = [kind for kind, _ in Counter(kinds).most_common(1)]
    files = [file for file, kind in zip(sample, kinds, strict=True) if kind in usual]
    homes = {Path(file).parent for file in files}
    names = sorted({home.name for home in homes - {root} if not split_named(home.name)})
    require(
        len(names) < 2 or not all(map(is_fold, names)) or len(homes) > len(names),
        f"{root}: {listed(names, 3)} are folds, and not classes. Give each a folder for each "
        "class, or add a CSV file of labels for pictures or sounds.",
    )
    if homes == {root} and not subfolders(root):
        other_tasks.require_classes([root.absolute().name])
    if len(names) < 2 and len(sample) < KIND_SAMPLE and not _has_two_classes(root):
        other_tasks.refuse_values_in_names(root, files)


def _has_two_classes(root: Path) -> bool:
    return sum(could_be_a_class(folder.name) for folder in subfolders(root)) > 1


def subfolder_groups(layout: Layout, paths: Sequence[str]) -> tuple[list[str | None], bool]:
    """Each path's subfolder of its class, and whether there are enough to be objects. A class in
    `day` and `night` has no subfolder an object."""
    if layout.folds:
        return [layout.folds.get(path) for path in paths], True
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


def _splits(root: Path, skipped: Skipped) -> dict[str, Path]:
    folders = subfolders(root)
    roles = {folder: role for folder in folders if (role := split_named(folder.name))}
    if held_out := _beside_classes(root, folders, roles):
        return {"train": root} | held_out
    nested = [folder for folder in roles if subfolders(folder)]
    if "train" in map(roles.get, nested) and _are_splits(root, folders, roles):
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
        other_tasks.require_classes([folders[0].name])  # whose subfolders are its machines
        _skip_loose_files(root, skipped)
        return _splits(folders[0], skipped)  # as an unpacked archive leaves it
    return {"train": root}


def _beside_classes(root: Path, folders: Sequence[Path], roles: dict[Path, str]) -> dict[str, Path]:
    """The test and validation folders that repeat the classes beside them. Any other is a class."""
    classes = {folder.name.casefold() for folder in folders if folder not in roles}
    every, found = {folder.name.casefold() for folder in folders}, dict[str, Path]()
    for folder, role in roles.items():
        inside = {one.name.casefold() for one in subfolders(_undoubled(folder, classes, {}))}
        is_alike = role == "train" or inside >= classes or 2 * len(inside & every) >= len(inside)
        if inside & classes and is_alike:
            require(role not in found, f"{root} has two folders for its {role} split.")
            found[role] = folder
        elif role != "train" and not inside and len(classes) > 1:
            _refuse_loose_split(folder, classes)
    return {} if "train" in found else found


def _refuse_loose_split(folder: Path, classes: Collection[str]) -> None:
    """A folder such as `test` is no class if each of its files is called after another class."""
    names = [f" {' '.join(words_of(Path(entry.name).stem))} " for entry in entries(folder)]
    phrases = [f" {' '.join(words)} " for words in map(words_of, classes) if words]
    named = [{phrase for phrase in phrases if phrase in name} for name in names]
    require(
        not all(named) or len(set().union(*named)) < 2,
        f"{folder} holds files of the classes beside it. To use it as a split, put them in a "
        f"folder for each class there, such as {folder.name}/{min(classes)}.",
    )


def _are_splits(root: Path, folders: Sequence[Path], roles: dict[Path, str]) -> bool:
    """Or else `train` is a class with subfolders, beside `bus` and `car`."""

    def inside(some: Collection[Path]) -> set[str]:
        return {below.name.casefold() for folder in some for below in subfolders(folder)}

    trains = [folder for folder, role in roles.items() if role == "train"]
    held_out = roles.keys() - trains
    others = [f for f in folders if f not in roles and not is_aside(f.name)]
    others = [folder for folder in others if not is_store(folder.name)]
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
        advice = ". To take the labels from it, name it as the path" * is_sheet_name(entry.name)
        skipped[entry.path] = f"not in a class folder{advice}"


def _folds_in(folder: Path) -> list[Path]:
    """Its subfolders that are folds, if it has several and nothing that could be a class."""
    folders = [one for one in subfolders(folder) if not is_aside(one.name)]
    return folders if len(folders) > 1 and all(is_fold(one.name) for one in folders) else []


def _add_folds(layout: Layout, split: str, folder: Path, folds: Sequence[Path]) -> None:
    homes = [home for fold in folds for home in subfolders(fold)]
    require(
        not all(split_named(home.name) for home in homes),
        f"{folder} holds folds that each split the same examples. Name one, such as {folds[0]}.",
    )
    for fold in folds:
        _skip_loose_files(fold, layout.skipped)
    _add_classes(layout, split, folder, homes)
    layout.keep_folds_whole()


def _add_classes(layout: Layout, split: str, folder: Path, homes: Sequence[Path]) -> None:
    if len(homes) > MAX_CLASSES:  # which values are, before they are too many
        other_tasks.require_classes({home.name for home in homes})
    files: dict[str, list[str]] = defaultdict(list)
    for home in homes:
        files[printable(home.name)] += walk(home, layout.skipped)
        require(
            len(files) <= MAX_CLASSES and sum(map(len, files.values())) <= MAX_FILES,
            f"{folder} is past the limit of {MAX_CLASSES:,} classes and {MAX_FILES:,} files.",
        )
    layout.files[split] = files

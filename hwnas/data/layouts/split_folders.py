"""Which of a folder's subfolders are splits, and which are classes with such a name."""

from collections.abc import Collection, Sequence
from pathlib import Path

from hwnas.data.layouts import other_tasks
from hwnas.data.layouts.folders import Skipped, entries, printable, subfolders, suffix_of, walk
from hwnas.data.layouts.names import (
    held_out_as,
    is_aside,
    is_normal,
    is_store,
    split_named,
    words_of,
)
from hwnas.data.layouts.sheet_places import is_sheet_name
from hwnas.support.errors import require


def split_folders(root: Path, skipped: Skipped) -> dict[str, Path]:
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
        skip_loose_files(root, skipped)
        return split_folders(folders[0], skipped)  # as an unpacked archive leaves it
    return {"train": root}


def _beside_classes(root: Path, folders: Sequence[Path], roles: dict[Path, str]) -> dict[str, Path]:
    """The test and validation folders that repeat the classes beside them. Any other is a class."""
    classes = {folder.name.casefold() for folder in folders if folder not in roles}
    every, found = {folder.name.casefold() for folder in folders}, dict[str, Path]()
    for folder, role in roles.items():
        inside = {one.name.casefold() for one in subfolders(undoubled(folder, classes, {}))}
        is_alike = role == "train" or inside >= classes or 2 * len(inside & every) >= len(inside)
        if inside & classes and is_alike:
            require(role not in found, f"{root} has two folders for its {role} split.")
            found[role] = folder
        elif role != "train" and not inside and len(classes) > 1:
            _refuse_loose_split(folder, classes)
    if "train" in found:
        return {}
    for folder in (folder for folder in folders if folder not in roles):
        inside = {one.name.casefold() for one in subfolders(folder)} - {folder.name.casefold()}
        if len(inside & classes) > max(1, len(inside) / 2):
            free = [role for role in ("test", "validation") if role not in found]
            require(
                free and held_out_as(folder.name),
                f"{folder} repeats the classes beside it. To use it as a split, name it test or "
                "val. Otherwise move it out, or move its files into those classes.",
            )
            found[free[0]] = folder
    return found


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


def undoubled(folder: Path, classes: Collection[str], skipped: Skipped) -> Path:
    """`seg_train/seg_train/cat` is `seg_train/cat`. A split may also hold just one class."""
    while len(below := subfolders(folder)) == 1 and subfolders(below[0]):
        name = printable(below[0].name)
        if name.casefold() in classes or is_normal(name) or below[0].is_symlink():
            break
        skip_loose_files(folder, skipped)
        folder = below[0]
    return folder


def skip_loose_files(folder: Path, skipped: Skipped) -> None:
    for entry in (entry for entry in entries(folder) if not entry.is_dir()):
        advice = ". To take the labels from it, name it as the path" * is_sheet_name(entry.name)
        skipped[entry.path] = f"not in a class folder{advice}"

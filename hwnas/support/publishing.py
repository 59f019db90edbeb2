"""Replaces a set of files that belong together, so that no mix of old and new is ever there."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import psutil

from hwnas.support.files import sync_folder, write_file
from hwnas.support.full_disk import writing


def publish(folder: Path, files: Mapping[str, bytes], earlier: Collection[str]) -> None:
    """Writes `files` in place of the `earlier` ones. If the folder holds nothing else, it is
    swapped whole. Otherwise the old files all leave before the new ones come, in the order of
    `files`. After an error, the old ones are back."""
    folder = folder.resolve()
    present = present_files(folder, [*files, *earlier])
    home = folder.parent if present <= {*earlier} and _can_be_swapped(folder) else folder
    prefix = f".{folder.name}.draft-"
    for stale in (*folder.parent.glob(".*.draft-*"), *folder.glob(".*.draft-*")):
        owner = stale.name.removeprefix(prefix)
        if owner.isdigit() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(stale, ignore_errors=True)
    draft = home / f"{prefix}{os.getpid()}"
    new, old = draft / "new", draft / "old"
    try:
        for name, content in files.items():
            with writing(folder / name):
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                write_file(new / name, content)
        if home == folder:
            leaving = [name for name in [*files, *earlier] if name in present]
            moves = [(folder / name, old / name) for name in reversed(dict.fromkeys(leaving))]
            moves += [(new / name, folder / name) for name in files]
        else:
            moves = [(folder, old)] * folder.exists() + [(new, folder)]
        with writing(folder), ExitStack() as undo:
            for source, destination in moves:
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.replace(destination)
                undo.callback(destination.replace, source)
            undo.pop_all()
        for changed in {parent for name in files for parent in Path(name).parents}:
            sync_folder(folder / changed)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def present_files(folder: Path, wanted: Collection[str]) -> set[str]:
    """The paths of all that it holds. It looks only into the subfolders that `wanted` files lie in,
    and any other counts as one file."""
    inner = {parent.as_posix() for name in wanted for parent in PurePosixPath(name).parents}
    found, waiting = set(), [folder] if folder.exists() else []
    while waiting:
        for path in waiting.pop().iterdir():
            name = path.relative_to(folder).as_posix()
            if name in inner and path.is_dir() and not path.is_symlink():
                waiting.append(path)
            else:
                found.add(name)
    return found


def _can_be_swapped(folder: Path) -> bool:
    if not folder.exists():
        return True
    return (
        not Path.cwd().is_relative_to(folder)
        and not os.path.ismount(folder)
        and os.access(folder.parent, os.W_OK)
    )

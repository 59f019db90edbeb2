"""Replaces a set of files that belong together, so that no mix of old and new is ever there."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

import psutil


def publish(folder: Path, files: Mapping[str, bytes], earlier: Collection[str]) -> None:
    """`earlier` names the files in `folder` that this replaces. If it holds nothing else, the whole
    folder is swapped. Otherwise the old files all leave before the new ones come, in the order of
    `files`. After an error, the old ones are back."""
    folder = folder.resolve()
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    home = folder.parent if present <= {*earlier} and _can_be_swapped(folder) else folder
    prefix = f".{folder.name}.draft-"
    for stale in (*folder.parent.glob(".*.draft-*"), *folder.glob(".*.draft-*")):
        owner = stale.name.removeprefix(prefix)
        if owner.isdigit() and (int(owner) == os.getpid() or not psutil.pid_exists(int(owner))):
            shutil.rmtree(stale, ignore_errors=True)
    draft = home / f"{prefix}{os.getpid()}"
    new, old = draft / "new", draft / "old"
    try:
        new.mkdir(parents=True)
        for name, content in files.items():
            (new / name).write_bytes(content)
        if home == folder:
            old.mkdir()
            leaving = [name for name in [*files, *earlier] if name in present]
            moves = [(folder / name, old / name) for name in reversed(dict.fromkeys(leaving))]
            moves += [(new / name, folder / name) for name in files]
        else:
            moves = [(folder, old)] * folder.exists() + [(new, folder)]
        with ExitStack() as undo:
            for source, destination in moves:
                source.replace(destination)
                undo.callback(destination.replace, source)
            undo.pop_all()
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _can_be_swapped(folder: Path) -> bool:
    if not folder.exists():
        return True
    return (
        folder != Path.cwd() and not os.path.ismount(folder) and os.access(folder.parent, os.W_OK)
    )

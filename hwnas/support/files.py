"""The files that hwnas writes: never left half done, and each with the number of its format."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hwnas.support.errors import HwnasError, require
from hwnas.support.full_disk import writing


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    """Writes a file, which holds the old content or the new even after a power cut. Without
    `durable` it does not wait for the disk, which suits a temporary or checksummed file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with writing(path):
        try:
            write_file(draft, content.encode() if isinstance(content, str) else content, durable)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    if durable:
        sync_folder(path.parent)


def write_file(path: Path, content: bytes, durable: bool = True) -> None:
    with path.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Makes the renames in a folder durable, except on Windows and some network file systems."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def quoted(*words: object) -> str:
    """Quotes words for a command that the user will paste into this system's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def read_versioned(path: Path, version: int, writer: str, *keys: str) -> dict[str, Any]:
    """Reads a JSON file with a `format` number and `keys`, which the command `writer` makes."""
    require(path.is_file(), f"There is no file {path}. It is written by: {writer}")
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        later = stored["format"] > version
    except (ValueError, TypeError, KeyError) as error:
        raise HwnasError(f"{path} is damaged, or was not written by {writer}.") from error
    require(not later, f"{path} is from a later hwnas than this one. Upgrade hwnas.")
    require(stored.keys() >= {*keys}, f"{path} is damaged, or was not written by {writer}.")
    return stored


def versioned(version: int, content: Mapping[str, Any]) -> str:
    return json.dumps({"format": version, **content}, indent=2) + "\n"


def write_versioned(path: Path, version: int, content: Mapping[str, Any]) -> None:
    write_atomically(path, versioned(version, content))

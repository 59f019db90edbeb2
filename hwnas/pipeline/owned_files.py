"""Which of a folder's files hwnas wrote, and may therefore replace. Its card lists them."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hwnas.runs import upgrades
from hwnas.runs.folder import CARD, CARD_FORMAT, Location
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned, versioned
from hwnas.support.publishing import present_files, publish


def output_folder(out: Location) -> Path:
    folder = Path(out).expanduser()
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. --out names a folder.")
    return folder


def earlier_card(folder: Path, key: str) -> dict[str, Any]:
    """The folder's card, or an empty one unless it has this key."""
    with suppress(HwnasError):
        return upgrades.card(read_versioned(folder / CARD, CARD_FORMAT, "hwnas", "hwnas", key))
    return {}


def replaceable(folder: Path, names: Collection[str], card: Mapping[str, Any]) -> list[str]:
    """The files of the earlier `card` that are unedited. Refuses any other file among `names`."""
    listed = card.get("files", {})
    present = present_files(folder, [*listed, *names])
    own = [CARD] * bool(card) + [
        name
        for name in sorted(present & listed.keys())
        if (folder / name).is_file()
        and listed[name] in (None, _sha256((folder / name).read_bytes()))
    ]
    needed = {CARD, *names, *(inner.as_posix() for name in names for inner in Path(name).parents)}
    foreign = sorted(present & needed - {*own})
    require(
        not foreign,
        f"{folder} holds {', '.join(foreign)}, which hwnas did not write or which has been edited. "
        "Nothing was written. Move that away, or choose another --out.",
    )
    return own


def publish_with_card(
    folder: Path, files: Mapping[str, bytes], card: Mapping[str, Any], earlier: Collection[str]
) -> dict[str, Any]:
    """Writes the files and a card with their checksums, and returns that card."""
    whole = {**card, "files": {name: _sha256(file) for name, file in files.items()}}
    publish(folder, {CARD: versioned(CARD_FORMAT, whole).encode(), **files}, earlier)
    return {"format": CARD_FORMAT} | whole


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

"""Which of a folder's files hwnas wrote, and may therefore replace. Its card lists them."""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hwnas.runs.folder import CARD, CARD_FORMAT, Location
from hwnas.runs.upgrades import EXPORTED_FILES
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import read_versioned, versioned
from hwnas.support.publishing import present_files, publish


def output_folder(out: Location) -> Path:
    folder = Path(out).expanduser()
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. --out names a folder.")
    return folder


def earlier_card(folder: Path, key: str) -> dict[str, Any]:
    """Empty unless the folder has a card with this key."""
    with suppress(HwnasError):
        return read_versioned(folder / CARD, CARD_FORMAT, "hwnas", "hwnas", key)
    return {}


def replaceable(folder: Path, names: Collection[str], card: Mapping[str, Any]) -> list[str]:
    """The files of the earlier `card` that are as it says. Any other in the way is refused."""
    listed = card.get("files") or dict.fromkeys(EXPORTED_FILES if card else ())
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
    """Returns the card as it was written."""
    whole = {**card, "files": {name: _sha256(file) for name, file in files.items()}}
    publish(folder, {CARD: versioned(CARD_FORMAT, whole).encode(), **files}, earlier)
    return {"format": CARD_FORMAT} | whole


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

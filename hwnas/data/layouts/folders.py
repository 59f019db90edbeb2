"""Lists a folder as a file manager would, and opens a zip as the folder that it holds."""

import os
import shutil
import tempfile
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from hwnas.data.layouts.own_outputs import without_outputs
from hwnas.support.errors import HwnasError, require

MAX_FILES = 2_000_000
MAX_ZIP_BYTES = 32 << 30
KIND_SAMPLE = 20_000
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}
_KINDS = {
    "pictures": "jpg jpeg jfif png bmp gif tif tiff webp avif heic heif pgm ppm jp2",
    "sounds": "wav flac mp3 ogg oga opus aif aiff aifc caf m4a m4b aac wma amr 3gp 3gpp mka",
    "tables or sensor recordings": "csv tsv json cbor",
    "videos": "mp4 mov avi mkv webm",
    "arrays": "npy npz",
    "archives": "zip tar gz tgz 7z rar",
}
MEDIA = {"pictures": "ImageFolder", "sounds": "SoundFolder"}
"""The reader of each kind whose files are an example each, and take their labels from elsewhere."""
LOG_SUFFIXES = ("csv", "tsv", "txt")  # of a sensor's recordings
KIND_OF = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}

Skipped = dict[str, str]
"""Why each path was left out."""


def entries(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    """Without hidden files, and without anything that hwnas wrote."""
    shown = without_outputs([e for e in os.scandir(folder) if e.name.lower() not in _SYSTEM_NAMES])
    return sorted(shown, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if entry.is_dir()]


def walk(folder: str | Path, skipped: Skipped, visited: set[str] | None = None) -> Iterator[str]:
    visited = set() if visited is None else visited
    visited.add(os.path.realpath(folder))
    for entry in entries(folder):
        if entry.is_file():
            yield entry.path
        elif not entry.is_dir():
            skipped[entry.path] = "a broken link or a special file"
        elif os.path.realpath(entry.path) not in visited:
            yield from walk(entry.path, skipped, visited)


def printable(name: str) -> str:
    """macOS stores accents apart from their letters, and old archives hold other encodings."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def within(root: Path, path: str) -> str:
    """What a user calls a file of that folder."""
    return printable(path.removeprefix(f"{root}{os.sep}")).replace(os.sep, "/")


def suffix_of(path: str) -> str:
    return path.rpartition(".")[2].lower()


def kinds_in(folder: Path) -> dict[str, tuple[str, int]]:
    """The commonest suffix of each kind of file, and their number. The commonest kind is first."""
    suffixes = Counter(map(suffix_of, islice(walk(folder, {}), KIND_SAMPLE)))
    kinds: dict[str, tuple[str, int]] = {}
    for suffix, count in suffixes.most_common():
        if suffix in KIND_OF:
            kinds.setdefault(KIND_OF[suffix], (suffix, count))
    return kinds


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """A zip is unpacked for as long as this lasts, and errors name it and not that place."""
    if path.is_dir() or not (path.suffix.lower() == ".zip" and path.is_file()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="hwnas-") as folder:
        try:
            _unpack(path, folder)
            yield Path(folder)
        except HwnasError as error:
            error.args = (str(error).replace(folder, str(path)),)  # its class may matter
            raise


def _unpack(path: Path, folder: str) -> None:
    try:
        with _opened(path) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            require(
                len(members) <= MAX_FILES and size <= MAX_ZIP_BYTES,
                f"{path} holds {len(members):,} files of {size / (1 << 30):.1f} GiB. The limit for "
                f"a zip is {MAX_FILES:,} files and {MAX_ZIP_BYTES >> 30} GiB.",
            )
            require(
                not any(member.flag_bits & 1 for member in members),
                f"{path} needs a password. Unpack it, and name the folder.",
            )
            require(
                size < shutil.disk_usage(folder).free,
                f"{path} unpacks to {size / (1 << 30):.1f} GiB, which {tempfile.gettempdir()} has "
                "no room for. Set TMPDIR to a larger disk.",
            )
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # as PowerShell writes them
                archive.extract(member, folder)  # it drops every `..`, and makes no link
    except HwnasError:
        raise
    except Exception as error:  # each compression has errors of its own
        raise HwnasError(f"{path} is not a readable zip ({error}).") from error


def _opened(path: Path) -> zipfile.ZipFile:
    try:  # macOS and Linux write names in UTF-8 without saying so
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


@contextmanager
def data_folder(path: Path, suffixes: Sequence[str], wanted: str) -> Iterator[tuple[Path, Path]]:
    """Opens `data.path`: a folder, a zip, or a file with one of these suffixes. It yields that
    place, and the folder which its files are named from."""
    require(
        path.is_dir() or (path.is_file() and suffix_of(path.name) in ("zip", *suffixes)),
        f"data.path: there is no {wanted} {path}.",
    )
    with as_folder(path) as place:
        yield place, place if place.is_dir() else place.parent

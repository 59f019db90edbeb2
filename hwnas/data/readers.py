"""Tells from a path's files which reader it needs."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from hwnas.data.layouts.folders import KIND_OF, KIND_SAMPLE, LOG_SUFFIXES, MEDIA, suffix_of, walk
from hwnas.data.layouts.own_outputs import is_answers_sheet, names_without_outputs
from hwnas.data.layouts.sheet_places import labelled_by
from hwnas.data.signals.payloads import BOXES, LABELS
from hwnas.support.errors import HwnasError, require

_CELL_ENDS = re.compile(r"[,;\t|\n]")
_FEW_SHARE = 0.5  # of the CSV files. Fewer pictures than that are plots or notes
_PLOTS = re.compile(r"(.*[ _-])?(plot|figure|fig|graph|chart)s?", re.IGNORECASE)


def reader_for(path: Path) -> str:
    suffix = suffix_of(path.name) if path.is_file() else ""
    require(
        path.is_dir() or suffix in ("npz", "zip", *LOG_SUFFIXES),
        f"{path} is not a folder, a zip, a CSV file or an .npz archive.",
    )
    if suffix == "npz":
        return "Arrays"
    if suffix in LOG_SUFFIXES:
        return _reader_of_sheet(path)
    names = _names_in(path)
    if is_export(names):
        return "EdgeImpulse"
    suffixes = Counter(map(suffix_of, names))
    examples = [name for name in names if not _PLOTS.fullmatch(PurePosixPath(name).parent.name)]
    stems = {PurePosixPath(n).stem for n in examples if KIND_OF.get(suffix_of(n)) == "pictures"}
    # A text file that is called after a picture annotates it.
    suffixes["txt"] -= sum(suffix_of(n) == "txt" and PurePosixPath(n).stem in stems for n in names)
    kind, count = _commonest_kind(Counter(map(suffix_of, examples)))
    logs = suffixes["csv"] + suffixes["tsv"] or suffixes["txt"] * (2 * suffixes["txt"] > len(names))
    is_logs = count < _FEW_SHARE * logs
    videos = [suffix for suffix, _ in suffixes.most_common() if KIND_OF.get(suffix) == "videos"]
    if videos and not count and not logs:
        raise HwnasError(
            f"{path} holds videos, or sound in their format, which hwnas does not read. For the "
            f"sound, convert each file with: ffmpeg -i IN.{videos[0]} OUT.wav. For a picture each "
            f"second: ffmpeg -i IN.{videos[0]} -r 1 OUT/%04d.jpg"
        )
    return "SensorFolder" if is_logs else MEDIA[kind]


def is_export(names: Iterable[str]) -> bool:
    """Whether these paths are those of an export of Edge Impulse."""
    paths = [PurePosixPath(name.lower()) for name in names]
    loose = {p for p in paths if p.parent.name in ("training", "testing") and p.name.count(".") > 1}
    labels = {path.name.partition(".")[0] for path in loose}
    has_sheet = any(path.suffix in (".csv", ".tsv") for path in paths if path not in loose)
    is_named = 2 * len(loose) > len(paths) and 1 < len(labels) < len(loose) and not has_sheet
    return is_named or any(path.name in (LABELS, BOXES) for path in paths)


def _names_in(path: Path) -> list[str]:
    if path.is_dir():
        files = islice(walk(path, {}), KIND_SAMPLE)
        data = (file for file in files if suffix_of(file) != "csv" or not is_answers_sheet(file))
        return [Path(file).as_posix() for file in data]
    with suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(path) as archive:
        names = (name.replace("\\", "/") for name in archive.namelist())
        shown = [name for name in names if not name.endswith("/") and "__MACOSX" not in name]
        return names_without_outputs(shown)
    return []  # the reader will say what is wrong with it


def _commonest_kind(suffixes: Counter[str]) -> tuple[str, int]:
    counts = {k: sum(n for s, n in suffixes.items() if KIND_OF.get(s) == k) for k in MEDIA}
    return max(counts.items(), key=lambda pair: pair[1])


def _reader_of_sheet(path: Path) -> str:
    """It labels files if it names any, or if most rows name one without its suffix. Or else it
    is a recording."""
    with path.open(errors="replace") as file:
        start = file.read(20_000).lower()
    cells = {Path(cell.strip('" ')).name for cell in _CELL_ENDS.split(start)}
    kind, count = _commonest_kind(Counter(map(suffix_of, cells)))
    if count:
        return MEDIA[kind]
    beside = []
    with suppress(OSError):  # a recording may lie beside other people's folders
        beside = [
            name for name in map(Path, _names_in(labelled_by(path))) if name.stem.lower() in cells
        ]
    kind, count = _commonest_kind(Counter(suffix_of(name.name) for name in beside))
    return MEDIA[kind] if 2 * count >= start.count("\n") else "SensorFolder"

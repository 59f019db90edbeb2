"""Recognizes what hwnas wrote by its contents, so that no reader takes it for data."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from hwnas.runs.folder import CONFIG, EARLIER, JOURNAL, REPORT, RUNGS, SUMMARY, TRIALS
from hwnas.runs.upgrades import EXPORTED_FILES
from hwnas.runs.winner import FOLDER

CARD, ORIGIN = "card.json", "origin.json"
MOST_LOOKED_AT = 256  # entries of a subfolder. No folder of outputs mixes more with others
MOST_CARD_BYTES = 1 << 22
FEWEST_EXAMPLES = 3  # make a folder with outputs a class. Fewer are somebody's plots of a run
_OF_A_RUN = {JOURNAL, CONFIG, TRIALS, RUNGS, SUMMARY, REPORT, FOLDER, EARLIER, "wandb"}
_RUN_STARTS = {
    JOURNAL: re.compile(rb'\{"event"|\{?"?e?v?e?n?t?\Z'),  # it may be cut off anywhere
    TRIALS: re.compile(rb"trial,status,"),
    RUNGS: re.compile(rb"trial,step,accuracy,reward,"),
}
_ANSWERS = re.compile(
    rb"file,(label,confidence,sure(,score,anomalous)?|label,x,y,confidence|value,low,high|score,anomalous)"
    rb"(,seconds)?\r?\n"
)
_TRACE = re.compile(r"\.(lock|descriptions|.+\.draft-\d+|.+\.\d+\.tmp)")
_CACHE = re.compile(r"v\d+"), {"entries", "locks"}
_WANDB_RUN = re.compile(r"(offline-)?run-\d{8}_\d{6}-\w+")
_EXAMPLE = re.compile(r".*\.(jpe?g|png|bmp|tiff?|webp|heic|wav|flac|mp3|ogg|csv|tsv)", re.I)

Entry = os.DirEntry[str]


def without_outputs(entries: Sequence[Entry]) -> Iterator[Entry]:
    """The visible entries of one folder that are no run, export, report, cache or W&B log,
    nor part of one, nor a folder that holds only those."""
    return _others(entries, _written(entries))


def names_without_outputs(names: Sequence[str]) -> list[str]:
    """The paths in a zip that lie outside runs and exports, judged by their names alone."""
    homes = {name.rpartition("/")[0] for name in names if name.endswith((JOURNAL, CARD))}
    starts = tuple(f"{home}/" for home in homes if home)
    return [name for name in names if not name.startswith(starts)] or [*names]


def is_answers_sheet(path: str | os.PathLike[str]) -> bool:
    """Whether a file has just the columns that `predict` writes."""
    return bool(_ANSWERS.match(_start_of(path)))


def is_page(path: str | os.PathLike[str]) -> bool:
    """Whether a file is a page that hwnas wrote."""
    return b"<title>hwnas: " in _start_of(path)


def _others(entries: Sequence[Entry], written: set[str]) -> Iterator[Entry]:
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in written and not _is_output(entry):
            yield entry


def _written(entries: Sequence[Entry]) -> set[str]:
    """The names that a run or a card among these entries accounts for."""
    names = set[str]()
    for entry in entries:
        if entry.name in _RUN_STARTS and entry.is_file():
            names |= _OF_A_RUN if _RUN_STARTS[entry.name].match(_start_of(entry)) else set()
        elif entry.name == CARD and entry.is_file():
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                card = json.loads(_start_of(entry, MOST_CARD_BYTES))
                files = card["hwnas"] and card.get("files", EXPORTED_FILES)
                names |= {CARD, *(PurePosixPath(file).parts[0] for file in files)}
    return names


def _is_output(entry: Entry) -> bool:
    try:
        if not entry.is_dir():
            return entry.name.endswith((".html", ".htm")) and entry.is_file() and is_page(entry)
        inside = _first_in(entry)
    except OSError:  # the reader will say what is wrong with it
        return False
    names = {one.name for one in inside}
    if _CACHE[0].fullmatch(entry.name) and names and names <= _CACHE[1]:
        return True
    if entry.name == "wandb" and any(map(_WANDB_RUN.fullmatch, names)):
        return True
    if entry.name == EARLIER and ORIGIN in names:
        return True
    if ".lock" in names and all(name in _OF_A_RUN or name.startswith(".") for name in names):
        return True
    others = _others(inside, written := _written(inside))
    if written:
        return len([*islice(_examples_in(others), FEWEST_EXAMPLES)]) < FEWEST_EXAMPLES
    has_traces = any(_TRACE.fullmatch(name) or not name.startswith(".") for name in names)
    return has_traces and next(others, None) is None


def _examples_in(entries: Iterator[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _examples_in(without_outputs(_first_in(entry)))
        elif _EXAMPLE.fullmatch(entry.name):
            yield entry


def _first_in(folder: Entry) -> list[Entry]:
    with os.scandir(folder) as found:
        return [*islice(found, MOST_LOOKED_AT)]


def _start_of(file: str | os.PathLike[str], size: int = 512) -> bytes:
    with suppress(OSError), Path(file).open("rb") as opened:
        return opened.read(size)
    return b"?"

"""The fields that could name an example's subject: its columns, its folders and the parts of its
file's name."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from hwnas.data.layouts.folders import KIND_OF, suffix_of
from hwnas.data.layouts.names import split_named, words_of

_NUMBER = "( ?(id|no|nr|num|number|name|code))?"
_PERSON = re.compile(
    r"(subject|subj|sub|speaker|spk|talker|user|participant|person|volunteer|actor|patient|client"
    rf"|wearer)s?{_NUMBER}"
)
_MACHINE = re.compile(f"(machine|device){_NUMBER}|(motor|engine|serial) ?(id|no|nr|num|number)")
_SESSION = re.compile(f"session{_NUMBER}")
_TAKE = re.compile(f"(take|trial|rep|repetition|frame){_NUMBER}")
_PARTS = re.compile(r"[^\W_]+")
_PIECES = re.compile(r"\d+|[A-Z]?[a-z]+|[^\W\d_]+")
_PLACE_IN_FILE = re.compile(r" at [\d.e+]+ s$")
_SUFFIXES = {*KIND_OF, "txt"}
MOST_PLACES = 8  # from each end of a name


class Title(IntEnum):
    """What a field's title says that it holds."""

    UNKNOWN = 0
    MACHINE = 1
    PERSON = 2


class Field(NamedTuple):
    """`place` says where it stands, as a message would."""

    place: str
    title: Title = Title.UNKNOWN
    is_folder: bool = False
    is_column: bool = False


def file_of(name: str) -> str:
    """The file in an example's name, which for a window also has its time."""
    return _PLACE_IN_FILE.sub("", name)


def names_source(title: str) -> bool:
    """Whether a column's title is that of a person, a machine or a session."""
    words = " ".join(words_of(title))
    return any(pattern.fullmatch(words) for pattern in (_PERSON, _MACHINE, _SESSION))


class FieldReader:
    """Finds the fields of examples of these classes. A take's number is left out where its title
    gives it away."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = {name.casefold() for name in classes}
        # In `person_001.jpg`, the word is the class and no title.
        self._class_words = {word for name in classes for word in words_of(name)}

    def __call__(self, file: str, columns: Mapping[str, str]) -> dict[Field, str]:
        *folders, name = file.split("/")
        folders = [f for f in folders if f.casefold() not in self._classes and not split_named(f)]
        stem = name
        while "." in stem and suffix_of(stem) in _SUFFIXES:  # a converted file may have two
            stem = stem.rpartition(".")[0]
        fields = dict(_of_columns(columns))
        for text in (*folders, stem):
            fields |= _titled_numbers(text, self._class_words)
        for depth, folder in enumerate(folders, 1):
            place = "their subfolders" + f" at depth {depth}" * (depth > 1)
            fields[Field(place, is_folder=True)] = folder.casefold()
        fields |= _by_place(_PARTS.findall(stem), "part")
        fields |= _by_place(_PIECES.findall(stem), "word or number")
        return fields


def _of_columns(columns: Mapping[str, str]) -> Iterator[tuple[Field, str]]:
    for name, cell in columns.items():
        words = " ".join(words_of(name))
        if cell and not _TAKE.fullmatch(words):
            other = Title.MACHINE if _MACHINE.fullmatch(words) else Title.UNKNOWN
            title = Title.PERSON if _PERSON.fullmatch(words) else other
            yield Field(f"the column '{words or name}'", title, is_column=True), cell.casefold()


def _titled_numbers(text: str, class_words: Collection[str]) -> Iterator[tuple[Field, str]]:
    """Such as `subject07` and `user_7`."""
    pieces = [piece.casefold() for piece in _PIECES.findall(text)]
    for word, number in pairwise(pieces):
        if number.isdecimal() and _PERSON.fullmatch(word) and word not in class_words:
            yield Field(f"the number after '{word}'", Title.PERSON), f"{word}{int(number):02}"


def _by_place(parts: Sequence[str], noun: str) -> Iterator[tuple[Field, str]]:
    """Counted from both ends, since a label in the name may have any number of words."""
    parts = [part.casefold() for part in parts]
    for index, (before, part) in enumerate(pairwise(["", *parts])):
        is_take = _TAKE.fullmatch(before if part.isdecimal() else part.rstrip("0123456789"))
        if not is_take and index < MOST_PLACES:
            yield Field(f"{noun} {index + 1} of their names"), part
        if not is_take and (back := len(parts) - index) <= MOST_PLACES:
            yield Field(f"{noun} {back} from the end of their names"), part

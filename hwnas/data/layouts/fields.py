"""The fields that could name an example's subject: its columns, its folders and the parts of its
file's name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from hwnas.data.layouts.folders import KIND_OF, suffix_of
from hwnas.data.layouts.names import could_be_a_class, is_fold, is_occasion, split_named, words_of

_NUMBER = "( ?(id|no|nr|num|number|name|code))?"
_PERSON = re.compile(
    r"(subject|subj|sub|speaker|spk|talker|user|participant|person|volunteer|actor|patient|client"
    rf"|wearer)s?{_NUMBER}"
)
_MACHINE = re.compile(f"(machine|device){_NUMBER}|(motor|engine|serial) ?(id|no|nr|num|number)")
_SESSION = re.compile(f"session{_NUMBER}")
_TAKE = re.compile(f"(take|trial|rep|repetition|frame){_NUMBER}")
_PARTS = re.compile(r"[^\W_]+")
_HASH = r"(?<![^\W_])[\da-fA-F]{7,}(?![^\W_])"
_PIECES = re.compile(rf"{_HASH}|\d+|[A-Z]?[a-z]+|[^\W\d_]+")
_PLACE_IN_FILE = re.compile(r" at ([\d.e+-]+) s$")
_SUFFIXES = {*KIND_OF, "txt"}
MOST_PLACES = 8  # from each end of a name


class Title(IntEnum):
    """What a field's title says that it holds."""

    UNKNOWN = 0
    MACHINE = 1
    PERSON = 2


class Origin(IntEnum):
    """What a field is made of, from the loosest reading of a path to the plainest. A `HINT` follows
    a word that is often a source's title, as in `P07`, `machine3` and `user_anna`."""

    WORDS = 1
    PIECE = 2
    PART = 4
    HINT = 5
    FOLDER = 6
    COLUMN = 7


class Field(NamedTuple):
    """`place` says where it stands, as a message would. The numbers and the words at one place of
    the names are two fields, since a take's number may stand where others have their person."""

    place: str
    origin: Origin
    title: Title = Title.UNKNOWN
    is_number: bool = False


WORDS = Field("the words in their paths", Origin.WORDS)
"""All but the class and the numbers. It finds people who each name their files another way."""


def file_of(name: str) -> str:
    """The file in an example's name, which for a window also has its time."""
    return _PLACE_IN_FILE.sub("", name)


def seconds_of(name: str) -> float:
    """Where a window with this name begins in its file."""
    return float(match[1]) if (match := _PLACE_IN_FILE.search(name)) else 0.0


def names_source(title: str) -> bool:
    """Whether a column's title is that of a person, a machine or a session."""
    words = " ".join(words_of(title))
    return any(pattern.fullmatch(words) for pattern in (_PERSON, _MACHINE, _SESSION))


def is_source(folder: str) -> bool:
    """Whether it is called after a numbered person or machine, as `subject07` and `p7` are."""
    return not without_source(folder.capitalize())


def without_source(name: str) -> str:
    """`walk_subject3` is `walk`, and `P07_walk_2` is `walk_2`. Nothing is left of `user7`."""
    for match in _titled(name):
        if match.field.is_number:
            return (name[: match.start].rstrip("_-. ") + name[match.end :]).lstrip("_-. ")
    return name


class FieldReader:
    """Finds the fields of examples of these classes. The class is left out, and so is a take's
    number where its title gives it away."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = {name.casefold() for name in classes}
        # In `person_001.jpg`, the word is the class and no title.
        words = self._classes | {word for name in classes for word in words_of(name)}
        self._class_words = {word for word in words if len(word) > 1 and not word.isdecimal()}

    def __call__(self, file: str, columns: Mapping[str, str]) -> dict[Field, str]:
        *folders, stem = file.split("/")
        folders = [f for f in folders if f.casefold() not in self._classes]
        folders = [f for f in folders if not (split_named(f) or is_fold(f))]
        while "." in stem and suffix_of(stem) in _SUFFIXES:  # a converted file may have two
            stem = stem.rpartition(".")[0]
        fields = dict(_of_columns(columns))
        for text in (*(folder[:1].upper() + folder[1:] for folder in folders), stem):
            titled = (one for one in _titled(text) if self._class_words.isdisjoint(one.words))
            fields |= {one.field: one.value for one in titled}
        for depth, folder in enumerate(folders, 1):
            place = "their subfolders" + f" at depth {depth}" * (depth > 1)
            fields[Field(place, Origin.FOLDER)] = folder.casefold()
        fields |= self._by_place(_PARTS.findall(stem), "part", Origin.PART)
        fields |= self._by_place(_PIECES.findall(stem), "word or number", Origin.PIECE)
        pieces = _PIECES.findall(" ".join([*(f for f in folders if not is_occasion(f)), stem]))
        if words := [word for word in map(str.casefold, pieces) if self._could_be_a_name(word)]:
            fields[WORDS] = " ".join(dict.fromkeys(words))
        return fields

    def _could_be_a_name(self, word: str) -> bool:
        is_known = word.isdecimal() or word in self._class_words or _TAKE.fullmatch(word)
        return not is_known and could_be_a_class(word)

    def _by_place(self, parts: list[str], noun: str, origin: Origin) -> Iterator[tuple[Field, str]]:
        """Counted from both ends, since a label in the name may have any number of words."""
        for index, (before, part) in enumerate(pairwise(["", *map(str.casefold, parts)])):
            is_take = _TAKE.fullmatch(before if part.isdecimal() else part.rstrip("0123456789"))
            if is_take or part in self._class_words:
                continue
            # One short hash in forty has no letter.
            is_number = part.isdecimal() and (len(part) not in (7, 8) or is_occasion(part))
            for count, end in ((index + 1, "of"), (len(parts) - index, "from the end of")):
                if count <= MOST_PLACES:
                    place = f"{noun} {count} {end} their names"
                    yield Field(place, origin, is_number=is_number), part


def _of_columns(columns: Mapping[str, str]) -> Iterator[tuple[Field, str]]:
    for name, cell in columns.items():
        words = " ".join(words_of(name))
        if cell and not _TAKE.fullmatch(words):
            other = Title.MACHINE if _MACHINE.fullmatch(words) else Title.UNKNOWN
            title = Title.PERSON if _PERSON.fullmatch(words) else other
            yield Field(f"the column '{words or name}'", Origin.COLUMN, title), cell.casefold()


class _Titled(NamedTuple):
    """A title and what follows it: their `words`, and where they stand in the text."""

    field: Field
    value: str
    words: tuple[str, str]
    start: int
    end: int


def _titled(text: str) -> Iterator[_Titled]:
    """Such as `subject07`, `user_id_7`, `user_anna`, `machine3` and `P07`."""
    pieces = (m for m in _PIECES.finditer(text) if m[0].lower() not in ("id", "nr", "number"))
    for first, second in pairwise(pieces):
        word, value = words = first[0].casefold(), second[0].casefold()
        is_person, is_number = bool(_PERSON.fullmatch(word)), value.isdecimal()
        is_initial = first[0] in ("P", "S") and is_number and len(value) <= 3
        if is_person or is_initial or _MACHINE.fullmatch(word):
            place = f"the {'number' if is_number else 'word'} after '{word}'"
            origin = Origin.PART if is_person and is_number else Origin.HINT
            field = Field(place, origin, Title.PERSON if is_person else Title.UNKNOWN, is_number)
            value = f"{word}{int(value):02}" if is_number else value
            yield _Titled(field, value, words, first.start(), second.end())

"""The splits and classes that the names of recordings give, where no folders of classes do."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from hwnas.data.layouts.fields import without_source
from hwnas.data.layouts.names import split_named, words_of

_TAKE_NUMBER = re.compile(r"(?i)([\W_](take|trial|rep(etition)?))?[\W_]*\d[\W\d_]*$")
_TABLE = re.compile(
    "classes|labels|activities|subjects|participants|users|index|info|meta(data)?|manifest|summary"
    "|readme|notes"
)


def tables_among(files: Collection[str]) -> set[str]:
    """The files that are named as tables about the others are, such as `subjects.csv`."""
    tables = {f for f in files if any(map(_TABLE.fullmatch, words_of(PurePosixPath(f).stem)))}
    return tables if len(tables) < len(files) else set()


def splits_of(files: Collection[str]) -> dict[str, str]:
    """Each file's split, by its folders or else by a name such as `test.csv`."""
    splits = {file: _split_of(file) for file in files}
    return splits if {"train"} < {*splits.values()} else dict.fromkeys(files, "train")


def _split_of(file: str) -> str:
    *folders, name = file.split("/")
    is_plain = not any(character.isdigit() for character in name)  # as `test_3.csv` is not
    return next(filter(None, map(split_named, [*folders, name * is_plain])), "train")


def classes_in_names(files: Collection[str]) -> dict[str, str]:
    """Each file's class, where all lie side by side as `wave.csv`, `knock.csv` and `knock_2.csv`
    do. It is empty where their names could hold more than a class, a subject and a take."""
    paths = {file: PurePosixPath(file) for file in files}
    homes = {tuple(f for f in path.parent.parts if not split_named(f)) for path in paths.values()}
    stems = {file: without_source(path.stem) or path.stem for file, path in paths.items()}
    classes = {file: _without_split(_TAKE_NUMBER.sub("", stem)) for file, stem in stems.items()}
    names = {*classes.values()}
    is_plain = all(name and not re.search(r"\d", name) for name in names)
    return classes if len(homes) == 1 < len(names) and is_plain and not _is_grid(names) else {}


def _without_split(name: str) -> str:
    return "_".join(part for part in name.split("_") if not split_named(part))


def _is_grid(names: Collection[str]) -> bool:
    """Whether names combine two fields, as `walk_ann`, `walk_bob`, `run_ann` and `run_bob` do."""
    words = [words_of(name) for name in names]
    if min(map(len, words)) < 2:
        return False
    return all(1 < len({own[end] for own in words}) <= len(names) / 2 for end in (0, -1))

"""Files whose classes stand in a CSV file, and not in their folders' names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from hwnas.data.dataset import MAX_CLASSES, split_named, words_of
from hwnas.data.findings import listed
from hwnas.data.folders import KIND_OF, MAX_FILES, Skipped, printable, suffix_of, walk
from hwnas.support.errors import HwnasError, require
from hwnas.support.sheets import Sheet, as_sheet, in_one_case, read_rows

SAMPLE_ROWS = 1000
_LABEL_WORDS = ("label", "labels", "class", "classes", "category", "target", "y")
_SPLIT_TITLES = {"split", "set", "subset", "partition"}


def labelled_files(
    root: Path, sheets: Sequence[Path], skipped: Skipped, columns: dict[str, dict[str, str]]
) -> dict[str, dict[str, list[str]]]:
    """Each split's paths by class. A row's split is in its own column, or else in the name of its
    sheet, or else in that of its file's folder. `columns` gets each path's other cells."""
    paths = [p for p in islice(walk(root, skipped), MAX_FILES + 1) if Path(p) not in sheets]
    require(len(paths) <= MAX_FILES, f"{root} is past the limit of {MAX_FILES:,} files.")
    index, errors = _Index(root, paths), {}
    rows: set[tuple[str, str, str]] = set()
    for path in sheets:
        try:
            rows |= _rows(path, index, skipped, columns)
        except NoLabelsError as error:  # such as a list of classes, or of test files
            errors[str(path)] = error
    if not rows:
        raise next(iter(errors.values()), HwnasError(f"{sheets[0]} labels no file."))
    skipped |= {path: f"it{str(error).removeprefix(path)}" for path, error in errors.items()}
    used = {path for _, _, path in rows}
    skipped |= {path: "no label in the CSV file" for path in paths if path not in used}
    files: dict[str, dict[str, list[str]]] = {"train": {}}
    ordered = sorted(rows)
    usual = in_one_case([label for _, label, _ in ordered])
    # Where the classes are letters, `A` is no slip for `a`.
    spelled = {(s, u if len(u) > 1 else c, f) for (s, c, f), u in zip(ordered, usual, strict=True)}
    for split, label, file in sorted(spelled):
        files.setdefault(split, {}).setdefault(label, []).append(file)
    require(files["train"], f"{sheets[0]} labels no file of the train split.")
    require(
        len(files["train"]) <= MAX_CLASSES,
        f"{sheets[0]} has {len(files['train']):,} labels; the limit is {MAX_CLASSES:,} classes.",
    )
    return files


class NoLabelsError(HwnasError):
    """The CSV file is about something else."""


class _Index:
    """Finds a file by the end of its path, with or without its suffix, in any letter case."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        start = len(str(root))
        self.parts = {path: _parts(path[start:]) for path in paths}
        self.named = defaultdict(list)
        for path, (*_, name) in self.parts.items():
            self.named[name].append(path)
            if _has_suffix(name):
                self.named[name.rpartition(".")[0]].append(path)

    def split_of(self, path: str) -> str | None:
        return next(filter(None, map(split_named, self.parts[path][-2::-1])), None)

    def find(self, cell: str, split: str | None = None) -> list[str]:
        *folders, name = _parts(cell) or [""]
        found = self.named.get(name, [])
        for depth, folder in enumerate(reversed(folders), start=2):
            found = [p for p in found if self.parts[p][-depth:][0] == folder] or found
        if len(found) > 1:
            found = [p for p in found if self.split_of(p) == (split or "train")] or found
        if len(found) > 1:
            found = [p for p in found if Path(p).name == cell] or found
        return found


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", printable(path).casefold()) if part]


def _rows(
    path: Path, index: _Index, skipped: Skipped, columns: dict[str, dict[str, str]]
) -> set[tuple[str, str, str]]:
    sheet, file_column = _read(path, index)
    titles = [title.lower() for title in sheet.header]
    split_column = next((i for i, title in enumerate(titles) if title in _SPLIT_TITLES), None)
    others = [i for i in range(len(titles)) if i not in (file_column, split_column)]
    labels = _labels(sheet, others)
    own_split, beside = split_named(path.stem), split_named(path.parent.name)
    rows = set()
    for number, (row, label) in enumerate(zip(sheet.rows, labels, strict=True)):
        split = own_split
        if split_column is not None and not (split := split_named(row[split_column])):
            raise sheet.error(number, split_column, "must be train, val or test")
        found = index.find(row[file_column], split or beside)
        if len(found) > 1:
            raise sheet.error(number, file_column, f"could mean {listed(found, 2)}")
        if not found:
            skipped[f"{path}, row {sheet.lines[number]}"] = "names no file that is there"
        elif label:
            rows.add((split or index.split_of(found[0]) or "train", printable(label), found[0]))
            columns[found[0]] = {sheet.header[i]: row[i] for i in others}
    return rows


def _read(path: Path, index: _Index) -> tuple[Sheet, int]:
    """And the column that names the files."""

    def names_a_file(cells: list[str]) -> bool:
        return any(index.find(cell) or _has_suffix(cell) for cell in cells)

    try:
        above, first, below = read_rows(
            path, names_a_file, "row with a file's name and its label", MAX_FILES
        )
    except HwnasError as error:
        raise NoLabelsError(str(error)) from error
    # The header is the last wide row above, unless those name files that are gone.
    above = [(line, cells) for line, cells in above if sum(map(bool, cells)) > 1]
    titled = [row for row in above if {*map(str.lower, row[1])} & {*_LABEL_WORDS}]
    numbered = 0, [f"column {number + 1}" for number in range(len(first[1]))]
    start, header = (titled or above or [numbered])[-1]
    rows = [row for row in (*above, first, *below) if row[0] > start and row[1] != header]
    sheet = as_sheet(path, header, rows)
    hits = [
        len({row[column] for row in sheet.rows[:SAMPLE_ROWS] if index.find(row[column])})
        for column in range(len(sheet.header))
    ]
    if not any(hits):
        raise NoLabelsError(
            f"{path} has no column that names the files in its folder. Its first row is: "
            f"{listed(sheet.rows[0])}."
        )
    # A column of row numbers can pass for one of files without their suffixes.
    named = [*map(_has_suffix, sheet.rows[0])]
    return sheet, max(range(len(hits)), key=lambda i: (hits[i] > 0 and named[i], hits[i]))


def _has_suffix(name: str) -> bool:
    return "." in name and suffix_of(name) in KIND_OF


def _labels(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    if not columns:
        raise NoLabelsError(f"{sheet.path} has no column of labels.")
    exact = [i for i in columns if sheet.header[i].lower() in _LABEL_WORDS]
    worded = [i for i in columns if {*words_of(sheet.header[i])} & {*_LABEL_WORDS}]
    if len(columns) > 1 and all(row[i] in ("0", "1") for row in sheet.rows for i in columns):
        marked = [[sheet.header[i] for i in columns if row[i] == "1"] for row in sheet.rows]
        if not exact and all(len(names) <= 1 for names in marked):
            return ["".join(names) for names in marked]
    named = [i for i in columns if sheet.header[i].lower() == "label"] or exact or worded or columns
    require(
        len(named) == 1,
        f"{sheet.path}: which of {listed([sheet.header[i] for i in named])} holds each file's one "
        "class? Name that column 'label'.",
    )
    return [row[named[0]] for row in sheet.rows]

"""Files whose classes stand in a CSV file, and not in their folders' names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from hwnas.data.dataset import MAX_CLASSES
from hwnas.data.findings import listed
from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, Skipped, printable, suffix_of, walk
from hwnas.data.layouts.names import split_named, words_of
from hwnas.data.layouts.other_tasks import require_classes
from hwnas.support.errors import HwnasError, require
from hwnas.support.numerals import is_number
from hwnas.support.sheets import Sheet, in_one_spelling, read_grid, rows_with

SAMPLE_ROWS = 1000
FEW_LABELS = 5  # with no more, too few examples is the likelier fault
_LABEL_WORDS = ("label", "labels", "class", "classes", "category", "target", "y")
_SPLIT_TITLES = {"split", "set", "subset", "partition"}
_NO_LABEL = ("", "n/a", "N/A", "#N/A", "NaN")
_BOX = re.compile(
    r"\b(b ?box(es)?|x y (w h|width height)|(x ?min|min x|x 1|x ?cent(er|re)|cx|left)\b.*"
    r"\b(y ?min|min y|y 1|y ?cent(er|re)|cy|top))\b"
)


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
    usual = in_one_spelling([label for _, label, _ in ordered])
    # Where the classes are letters, `A` is no slip for `a`.
    spelled = {(s, u if len(u) > 1 else c, f) for (s, c, f), u in zip(ordered, usual, strict=True)}
    for split, label, file in sorted(spelled):
        files.setdefault(split, {}).setdefault(label, []).append(file)
    require(files["train"], f"{sheets[0]} labels no file of the train split.")
    _require_no_values(sheets[0], files["train"])
    require(
        len(files["train"]) <= MAX_CLASSES,
        f"{sheets[0]} has {len(files['train']):,} labels; the limit is {MAX_CLASSES:,} classes.",
    )
    return files


def _require_no_values(sheet: Path, classes: dict[str, list[str]]) -> None:
    """Refuses labels that are measurements, captions or the like."""
    count = sum(map(len, classes.values()))
    if len(classes) > FEW_LABELS and 2 * len(classes) > count:
        are_numbers = 2 * sum(map(is_number, classes)) > len(classes)
        what = "values for regression, which hwnas does not train" if are_numbers else "no classes"
        raise HwnasError(
            f"{sheet} gives {count:,} files {len(classes):,} different labels, such as "
            f"{listed([*classes], 2)}, so these are {what}. It needs a column 'label' with a few "
            "classes, such as low and high."
        )
    require_classes(classes)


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
    _require_no_boxes(sheet, file_column, others)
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
        elif label not in _NO_LABEL:
            rows.add((split or index.split_of(found[0]) or "train", printable(label), found[0]))
            columns[found[0]] = {sheet.header[i]: row[i] for i in others}
    return rows


def _read(path: Path, index: _Index) -> tuple[Sheet, int]:
    """A sheet of labels, and its column that names the files."""

    def is_file(cell: str) -> bool:
        return bool(index.find(cell)) or _has_suffix(cell)

    try:
        grid = read_grid(path, rows_with(is_file), MAX_FILES)
        first = grid.find(is_file, "row with a file's name and its label")
    except HwnasError as error:
        raise NoLabelsError(str(error)) from error
    # The header is the last wide row above, unless those name files that are gone.
    above = [row for row in range(first) if sum(map(bool, grid.head[row])) > 1]
    titled = [row for row in above if {*map(str.lower, grid.head[row])} & {*_LABEL_WORDS}]
    if above:
        sheet = grid.sheet(grid.head[start := (titled or above)[-1]], start + 1)
    else:
        width = max(place + 1 for place, cell in enumerate(grid.head[first]) if cell)
        sheet = grid.sheet([f"column {number + 1}" for number in range(width)], first)
    hits = [
        len({row[column] for row in sheet.rows[:SAMPLE_ROWS] if index.find(row[column])})
        for column in range(len(sheet.header))
    ]
    if not any(hits):
        raise NoLabelsError(
            f"{path} has no column that names the files in its folder. Its first row is: "
            f"{listed([*sheet.rows[0]])}."
        )
    # A column of row numbers can pass for one of files without their suffixes.
    named = [*map(_has_suffix, sheet.rows[0])]
    return sheet, max(range(len(hits)), key=lambda i: (hits[i] > 0 and named[i], hits[i]))


def _has_suffix(name: str) -> bool:
    return "." in name and suffix_of(name) in KIND_OF


def _require_no_boxes(sheet: Sheet, file_column: int, columns: Sequence[int]) -> None:
    """One box for each file, beside its class, leaves a sheet of labels."""
    if not _BOX.search(" ".join(re.findall(r"[a-z]+|\d+", " ".join(sheet.header).lower()))):
        return
    titled = _titled_as_labels(sheet, [i for i in columns if sheet.header[i].lower() != "y"])
    has_classes = bool(titled) and len({*sheet.rows[:, titled[0]]}) > 1
    require(
        has_classes and max(Counter(sheet.rows[:, file_column]).values()) == 1,
        f"{sheet.path} lists bounding boxes, so this is data for object detection, which hwnas "
        "does not train. It classifies whole pictures: give each file one row with its label, or "
        "cut the boxes out into a folder for each class.",
    )


def _titled_as_labels(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    """The columns with the plainest title for labels."""
    return (
        [i for i in columns if sheet.header[i].lower() == "label"]
        or [i for i in columns if sheet.header[i].lower() in _LABEL_WORDS]
        or [i for i in columns if {*words_of(sheet.header[i])} & {*_LABEL_WORDS}]
    )


def _labels(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    if not columns:
        raise NoLabelsError(f"{sheet.path} has no column of labels.")
    exact = [i for i in columns if sheet.header[i].lower() in _LABEL_WORDS]
    if len(columns) > 1 and all(row[i] in ("0", "1") for row in sheet.rows for i in columns):
        marked = [[sheet.header[i] for i in columns if row[i] == "1"] for row in sheet.rows]
        if not exact and all(len(names) <= 1 for names in marked):
            return ["".join(names) for names in marked]
    plain = [i for i in columns if not names_source(sheet.header[i])]
    named = _titled_as_labels(sheet, columns) or plain or [*columns]
    if len({*map(tuple, sheet.rows[:, named])}) == min(len({*sheet.rows[:, i]}) for i in named):
        # They say the same, as a class's number and its name do.
        named = [i for i in named if not sheet.is_numeric(i)] or named
    require(
        len(named) == 1,
        f"{sheet.path}: which of {listed([sheet.header[i] for i in named])} holds each file's one "
        "class? Name that column 'label'.",
    )
    return [row[named[0]] for row in sheet.rows]

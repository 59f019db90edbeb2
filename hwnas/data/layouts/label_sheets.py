"""Files whose classes stand in a CSV file, and not in their folders' names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hwnas.data.dataset import MAX_CLASSES, OBJECTS
from hwnas.data.findings import listed
from hwnas.data.layouts.coordinates import coordinates_in, roles_of
from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, Skipped, printable, suffix_of, walk
from hwnas.data.layouts.names import held_out_as, is_fold, split_named, words_of
from hwnas.data.layouts.other_tasks import (
    FEW_LABELS,
    OtherLabellingError,
    refuse_values,
    require_classes,
)
from hwnas.support.errors import HwnasError, require
from hwnas.support.sheets import Sheet, in_one_spelling, read_grid, rows_with

SAMPLE_ROWS = 1000
_LABEL_WORDS = ("label", "labels", "class", "classes", "category", "target", "y")
_SPLIT_TITLES = {"split", "set", "subset", "partition"}
_NO_LABEL = re.compile(r"(?i:#?n/a|nan|<na>)|NA|NULL|null|\?")  # `Na` and `None` may be classes
_WHOLE = re.compile(r"(?<=\d)\.0+$")
_MARKS = {"0": False, "1": True, "false": False, "true": True}
_FILE_TITLES = {  # the first that matches says how likely a column is to name the files
    "file|file ?(name|path)": 5,
    "(.* )?(file|fname|path|image|img|photo|picture|audio|wav|clip|sound).*": 4,
    "(unnamed|index|idx|row|line|n|no|nr|s no|level)?( (id|no|nr|number|index))?": 1,
    "(.* )?(id|name)": 3,
    ".*": 2,
}
_FILE_TITLE = re.compile(
    r"(file|image|img|photo|picture|clip|recording)( ?(name|path|id))?|path|fname"
)

Columns = dict[str, dict[str, str]]
"""By path, the other cells of a file's row, by their titles."""


def labelled_files(
    root: Path,
    sheets: Sequence[Path],
    skipped: Skipped,
    columns: Columns,
    as_in_0_5: bool = False,
    for_model: bool = False,
) -> dict[str, dict[str, list[str]]]:
    """Each split's paths by class. A row's split is in its own column, or else in the name of its
    sheet, or else in that of its file's folder. `columns` gets each path's other cells, even where
    this then finds no labels in them. The files that are read `for_model` are all of one split."""
    paths = [p for p in islice(walk(root, skipped), MAX_FILES + 1) if Path(p) not in sheets]
    require(len(paths) <= MAX_FILES, f"{root} is past the limit of {MAX_FILES:,} files.")
    index, errors = FileIndex(root, paths), {}
    rows: set[tuple[str, str, str]] = set()
    for path in sheets:
        try:
            rows |= {*_rows(path, index, skipped, columns, as_in_0_5)}
        except NoLabelsError as error:  # such as a list of classes, or of test files
            errors[str(path)] = error
    if not rows:
        raise next(iter(errors.values()), HwnasError(f"{sheets[0]} labels no file."))
    skipped |= {path: f"it{str(error).removeprefix(path)}" for path, error in errors.items()}
    used = {path for _, _, path in rows}
    skipped |= {path: "no label in the CSV file" for path in paths if path not in used}
    files: dict[str, dict[str, list[str]]] = {"train": {}}
    ordered = sorted(rows)
    labels = [label for _, label, _ in ordered]
    if not as_in_0_5:  # pandas writes 1.0 for 1 once a cell is missing
        known = {*labels}
        labels = [whole if (whole := _WHOLE.sub("", one)) in known else one for one in labels]
    # Where the classes are letters, `A` is no slip for `a`.
    spellings = zip(ordered, labels, in_one_spelling(labels), strict=True)
    for split, label, file in sorted({(s, u if u[1:] else c, f) for (s, _, f), c, u in spellings}):
        files.setdefault("train" if for_model else split, {}).setdefault(label, []).append(file)
    require(files["train"], f"{sheets[0]} labels no file of the train split.")
    if not for_model:
        _require_no_values(sheets[0], files["train"])
    require(
        len(files["train"]) <= MAX_CLASSES,
        f"{sheets[0]} has {len(files['train']):,} labels; the limit is {MAX_CLASSES:,} classes.",
    )
    return files


def names_labels(title: str) -> bool:
    return not {*words_of(title)}.isdisjoint(_LABEL_WORDS)


def names_files(title: str) -> bool:
    return bool(_FILE_TITLE.fullmatch(" ".join(words_of(title))))


def _require_no_values(sheet: Path, classes: dict[str, list[str]]) -> None:
    """Refuses labels that are measurements, captions or the like."""
    count = sum(map(len, classes.values()))
    refuse_values(classes, count)
    require(
        len(classes) <= FEW_LABELS or 2 * len(classes) <= count,
        f"{sheet} gives {count:,} files {len(classes):,} different labels, such as "
        f"{listed([*classes], 2)}, so these are no classes. It needs a column 'label' with a few "
        "classes, such as low and high.",
    )
    require_classes(classes)


class NoLabelsError(HwnasError):
    """The CSV file is about something else."""


class FileIndex:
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


class NamedFiles(NamedTuple):
    """A sheet, its column of files and its `others` but for that of splits. `files` has the split
    and the path of each row that names a file."""

    sheet: Sheet
    file_column: int
    others: list[int]
    files: dict[int, tuple[str, str]]


def named_files(
    path: Path, index: FileIndex, columns: Columns, as_in_0_5: bool = False
) -> NamedFiles:
    sheet = _read(path, index)
    file_column = _file_column(sheet, index, as_in_0_5)
    others = [i for i in range(len(sheet.header)) if i != file_column]
    titled = [i for i in others if sheet.header[i].lower() in _SPLIT_TITLES]
    untitled = (i for i in others if not as_in_0_5 and _holds_splits(sheet, i))
    split_column = titled[0] if titled else next(untitled, None)
    others = [i for i in others if i != split_column]
    own_split, beside = split_named(path.stem), split_named(path.parent.name)
    files = {}
    for number, row in enumerate(sheet.rows):
        split = own_split
        if split_column is not None and not (split := held_out_as(row[split_column])):
            raise sheet.error(number, split_column, "must be train, val or test")
        found = index.find(row[file_column], split or beside)
        if len(found) > 1:
            raise sheet.error(number, file_column, f"could mean {listed(found, 2)}")
        if found:
            files[number] = split or index.split_of(found[0]) or "train", found[0]
            columns[found[0]] = {sheet.header[i]: row[i] for i in others}
    return NamedFiles(sheet, file_column, others, files)


def _rows(
    path: Path, index: FileIndex, skipped: Skipped, columns: Columns, as_in_0_5: bool
) -> Iterator[tuple[str, str, str]]:
    """The split, the label and the path of each file that a sheet labels."""
    sheet, file_column, others, files = named_files(path, index, columns, as_in_0_5)
    _require_no_boxes(sheet, file_column, others)
    for number, label in enumerate(_labels(sheet, others)):
        if number not in files:
            skipped[f"{path}, row {sheet.lines[number]}"] = "names no file that is there"
        elif label and (as_in_0_5 or not _NO_LABEL.fullmatch(label)):
            yield files[number][0], printable(label), files[number][1]


def _holds_splits(sheet: Sheet, column: int) -> bool:
    """Whether most of its values are splits, of which `train` is one."""
    splits = [*map(held_out_as, islice({*sheet.rows[:, column]}, 6))]
    are_splits = "train" in splits and 2 * splits.count(None) < len(splits) < 6
    return are_splits and not names_labels(sheet.header[column])


def _read(path: Path, index: FileIndex) -> Sheet:
    def is_file(cell: str) -> bool:
        return bool(index.find(cell)) or (_has_suffix(cell) and not re.search("[;\t|]", cell))

    def score(rows: list[list[str]]) -> int:
        """The digits after a decimal comma can pass for a file's name without its suffix."""
        return rows_with(is_file)(rows) + rows_with(lambda c: is_file(c) and _has_suffix(c))(rows)

    try:
        grid = read_grid(path, score, MAX_FILES)
        first = grid.find(is_file, "row with a file's name and its label")
    except HwnasError as error:
        raise NoLabelsError(str(error)) from error
    # The header is the last wide row above, unless those name files that are gone.
    above = [row for row in range(first) if sum(map(bool, grid.head[row])) > 1]
    titled = [row for row in above if {*map(str.lower, grid.head[row])} & {*_LABEL_WORDS}]
    if above:
        return grid.sheet(grid.head[start := (titled or above)[-1]], start + 1)
    width = max(place + 1 for place, cell in enumerate(grid.head[first]) if cell)
    return grid.sheet([f"column {number + 1}" for number in range(width)], first)


def _file_column(sheet: Sheet, index: FileIndex, as_in_0_5: bool) -> int:
    """Any column of numbers can pass for one of files without their suffixes, so titles decide."""
    found = [[(*index.find(cell),) for cell in cells] for cells in sheet.rows[:SAMPLE_ROWS].T]
    if not any(hits := [len({*files} - {()}) for files in found]):
        raise NoLabelsError(
            f"{sheet.path} has no column that names the files in its folder. Its first row is: "
            f"{listed([*sheet.rows[0]])}."
        )

    def rank(column: int) -> tuple[bool, int, int]:
        words = " ".join(words_of(sheet.header[column]))
        title = next(odds for one, odds in _FILE_TITLES.items() if re.fullmatch(one, words))
        title *= 2 * hits[column] > max(hits) and not as_in_0_5
        return hits[column] > 0 and _has_suffix(sheet.rows[0, column]), title, hits[column]

    best = max(range(len(hits)), key=rank)
    rivals = [i for i in range(len(hits)) if rank(i) == rank(best) and found[i] != found[best]]
    require(
        as_in_0_5 or not rivals,
        f"{sheet.path}: {listed([sheet.header[i] for i in (best, *rivals)])} could each name the "
        "files, and they disagree. Name the right column 'file'.",
    )
    return best


def _has_suffix(name: str) -> bool:
    return "." in name and suffix_of(name) in KIND_OF


def _require_no_boxes(sheet: Sheet, file_column: int, columns: Sequence[int]) -> None:
    """One box for each file, beside its class, leaves a sheet of labels."""
    roles = roles_of(sheet.header)
    if not coordinates_in(roles) or "z" in roles:
        return
    titled = _titled_as_labels(sheet, [i for i in columns if sheet.header[i].lower() != "y"])
    has_classes = bool(titled) and len({*sheet.rows[:, titled[0]]}) > 1
    files = Counter(row[file_column] for row in {*map(tuple, sheet.rows)})
    if not has_classes or max(files.values()) > 1:
        raise OtherLabellingError(
            f"{sheet.path} lists boxes or points, so this is data for object detection. Use "
            "--task=Locate.",
            OBJECTS,
        )


def _titled_as_labels(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    """The columns with the plainest title for labels."""
    return (
        [i for i in columns if sheet.header[i].lower() == "label"]
        or [i for i in columns if sheet.header[i].lower() in _LABEL_WORDS]
        or [i for i in columns if names_labels(sheet.header[i])]
    )


def _labels(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    if not columns:
        raise NoLabelsError(f"{sheet.path} has no column of labels.")
    plain = [i for i in columns if not names_source(sheet.header[i])]
    plain = [i for i in plain if not is_fold(f"{sheet.header[i]}1")]
    if len(plain) > 1 and not any(sheet.header[i].lower() in _LABEL_WORDS for i in plain):
        marks = {c: _MARKS.get(_WHOLE.sub("", c).lower()) for c in {*sheet.rows[:, plain].flat}}
        marked = [[sheet.header[i] for i in plain if marks[row[i]]] for row in sheet.rows]
        if None not in marks.values() and all(len(names) <= 1 for names in marked):
            return ["".join(names) for names in marked]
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

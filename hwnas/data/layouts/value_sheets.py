"""Files whose values stand in a CSV file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from hwnas.data.dataset import VALUES
from hwnas.data.findings import Finding, listed
from hwnas.data.layouts.fields import is_source, names_source
from hwnas.data.layouts.folders import (
    KIND_OF,
    LOG_SUFFIXES,
    MAX_FILES,
    Skipped,
    suffix_of,
    walk,
    within,
)
from hwnas.data.layouts.label_sheets import (
    Columns,
    FileIndex,
    NoLabelsError,
    named_files,
    names_files,
    names_labels,
)
from hwnas.data.layouts.names import could_be_a_class, is_fold, is_occasion
from hwnas.data.layouts.other_tasks import AS_VALUES, FEW_LABELS, OtherLabellingError
from hwnas.data.layouts.own_outputs import is_answers_sheet
from hwnas.data.layouts.sheet_places import is_sheet_name, labelled_by
from hwnas.data.layouts.value_names import Measured
from hwnas.support.errors import HwnasError, require
from hwnas.support.quantities import holds_quantities, is_quantity, names_values, quantities
from hwnas.support.sheets import Sheet

START_BYTES, START_LINES = 4096, 8


def value_sheets(path: Path, is_titled: bool = True) -> list[Path]:
    """The CSV files at a path that name other files, under a title `value` if it `is_titled`.
    Only their first lines are read, since they may lie among thousands of recordings."""
    files = [str(path)] if path.is_file() else islice(walk(path, {}), MAX_FILES)
    sheets = (Path(file) for file in files if suffix_of(file) in ("csv", "tsv"))
    return [
        sheet for sheet in sheets if is_sheet_name(sheet.name) and _begins_as_one(sheet, is_titled)
    ]


def _begins_as_one(path: Path, is_titled: bool) -> bool:
    lines = []
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(START_BYTES).splitlines()[:START_LINES]
    if is_titled and "value" not in "".join(lines).lower():
        return False
    cells = [cell.strip('" ') for line in lines for cell in re.split(r"[,;\t|]", line)]
    has_title = any(map(names_values, cells))
    has_files = sum("." in cell and suffix_of(cell) in KIND_OF for cell in cells) > 1
    is_about_files = has_files or any(map(names_files, cells))
    return (has_title or not is_titled) and is_about_files and not is_answers_sheet(path)


def folder_of(sheet: Path) -> Path:
    """The folder of the files that a sheet names, which may be recordings beside it."""
    logs = (Path(file) for file in walk(sheet.parent, {}) if suffix_of(file) in LOG_SUFFIXES)
    has_recordings = sum(not _begins_as_one(log, False) for log in islice(logs, 20)) > 2
    return sheet.parent if has_recordings else labelled_by(sheet)


def refuse_value_sheets(path: Path) -> list[Finding]:
    """Refuses data with a sheet whose column `value` holds more than a few numbers, unless that
    sheet has labels too. Beside folders that could be classes, it only tells of it."""
    if not (sheets := value_sheets(path)):
        return []
    columns, root = Columns(), path if path.is_dir() else folder_of(path)
    with suppress(HwnasError):  # the reader will say what is wrong with it
        index = FileIndex(root, [*islice(walk(root, {}), MAX_FILES)])
        for sheet in sheets:
            named_files(sheet, index, columns)
    titles = {title for row in columns.values() for title in row}
    cells = {cell for row in columns.values() for t, cell in row.items() if names_values(t)}
    if sum(map(is_quantity, cells)) <= FEW_LABELS or any(map(names_labels, titles)):
        return []
    if path.is_file() or not has_class_folders(within(root, file) for file in columns):
        raise OtherLabellingError(f"{sheets[0]} has a column of values, so {AS_VALUES}", VALUES)
    name = sheets[0].name
    text = f"The folders are the classes. To predict the values in {name}, use --task=Regress."
    return [Finding("values_unused", len(columns), text)]


def has_class_folders(names: Iterable[str]) -> bool:
    """Whether files with these paths lie in several folders that could be classes."""
    homes = {tuple(filter(_could_be_a_class, name.split("/")[:-1])) for name in names}
    return len(homes - {()}) > 1


def _could_be_a_class(folder: str) -> bool:
    return could_be_a_class(folder) and not (is_source(folder) or is_occasion(folder))


def values_in_sheets(
    root: Path, sheets: Sequence[Path], skipped: Skipped, columns: Columns
) -> dict[str, Measured]:
    """The value of each file that the sheets name. `columns` gets each path's other cells."""
    paths = [p for p in islice(walk(root, skipped), MAX_FILES + 1) if Path(p) not in sheets]
    require(len(paths) <= MAX_FILES, f"{root} is past the limit of {MAX_FILES:,} files.")
    index, found, errors = FileIndex(root, paths), dict[str, Measured](), {}
    for sheet in sheets:
        try:
            for file, one in _rows(sheet, index, skipped, columns):
                before = found.setdefault(file, one)
                require(
                    before.value == one.value,
                    f"{sheet} gives {Path(file).name} two values, {before.value:g} and "
                    f"{one.value:g}. A model gives one value for each file.",
                )
        except NoLabelsError as error:  # such as a list of test files
            errors[str(sheet)] = error
    if not found:
        raise next(iter(errors.values()), NoLabelsError(f"{sheets[0]} gives no file a value."))
    skipped |= {path: f"it{str(error).removeprefix(path)}" for path, error in errors.items()}
    skipped |= {path: "no value in the CSV file" for path in paths if path not in found}
    return found


def _rows(
    path: Path, index: FileIndex, skipped: Skipped, columns: Columns
) -> Iterator[tuple[str, Measured]]:
    sheet, _, others, files = named_files(path, index, columns)
    column = _value_column(sheet, others)
    values, unit = quantities(sheet, column)
    for row, value in enumerate(values.tolist()):
        if row not in files:
            skipped[f"{path}, row {sheet.lines[row]}"] = "names no file that is there"
        elif not np.isnan(value):
            split, file = files[row]
            columns[file].pop(sheet.header[column], None)
            yield file, Measured(value, unit, split)


def _value_column(sheet: Sheet, columns: Sequence[int]) -> int:
    titles = sheet.header
    numeric = [i for i in columns if holds_quantities(sheet, i)]
    plain = [i for i in numeric if not (names_source(titles[i]) or is_fold(f"{titles[i]}1"))]
    found = (
        [i for i in columns if titles[i].lower() == "value"]
        or [i for i in columns if names_values(titles[i])]
        or [i for i in plain if names_labels(titles[i])]
        or [i for i in plain if not _counts_rows(sheet, i)]
        or plain
    )
    if not found:
        raise NoLabelsError(f"{sheet.path} has no column of numbers, such as 'value'.")
    require(
        len(found) == 1,
        f"{sheet.path}: which of {listed([titles[i] for i in found])} holds each file's one "
        "value? Name only that column 'value'.",
    )
    return found[0]


def _counts_rows(sheet: Sheet, column: int) -> bool:
    cells = sheet.rows[:, column].tolist()
    return any(cells == [str(first + n) for n in range(len(cells))] for first in (0, 1))

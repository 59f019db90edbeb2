"""Which of a folder's files belong to which split, class and object, whatever is in them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from hwnas.data.dataset import MAX_CLASSES
from hwnas.data.findings import Finding, listed
from hwnas.data.layouts import other_tasks
from hwnas.data.layouts.fields import is_source, names_source, without_source
from hwnas.data.layouts.folders import (
    KIND_OF,
    KIND_SAMPLE,
    MAX_FILES,
    MEDIA,
    Skipped,
    printable,
    subfolders,
    suffix_of,
    walk,
)
from hwnas.data.layouts.label_sheets import Columns, NoLabelsError, labelled_files, names_labels
from hwnas.data.layouts.names import (
    SPLIT_NAMES,
    could_be_a_class,
    is_aside,
    is_fold,
    is_occasion,
    is_wrapper,
    split_named,
)
from hwnas.data.layouts.sheet_places import (
    holds_examples,
    labelled_by,
    sheets_beside_classes,
    sheets_beside_files,
    sheets_elsewhere,
)
from hwnas.data.layouts.split_folders import skip_loose_files, split_folders, undoubled
from hwnas.support.errors import HwnasError, require

LEAST_OBJECTS = 3  # one for each split
_TAKE_NUMBER = re.compile(r"([\W_]+(take|trial|rep))?[\W_]*\d[\W\d_]*$", re.IGNORECASE)


@dataclass
class Layout:
    """`files` has each split's paths by class, and `homes` the class folder of each of those.
    `columns` has, by path, the other cells of a file's row in a sheet of labels, by their titles.
    `folds` has, by path, the fold of a cross-validation that a file must stay with.
    `targets` has, by path, the truth where that is no class. All have one shape.
    `objects` has, by path, the object that a file shows, where no folders of classes tell it.
    `class_names` are those of the targets, where they have classes. A stratum is one, or none.
    `copy_of` has, by path, the original that a file's name shows it to be a copy of.
    """

    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    homes: dict[tuple[str, str], str] = field(default_factory=dict)
    skipped: Skipped = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)
    folds: dict[str, str] = field(default_factory=dict)
    targets: dict[str, NDArray[Any]] = field(default_factory=dict)
    objects: dict[str, str] = field(default_factory=dict)
    class_names: tuple[str, ...] = ()
    copy_of: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def rows(self) -> list[tuple[str, str, str]]:
        """The split, the class and the path of each file."""
        splits = self.files.items()
        return [(split, name, p) for split, own in splits for name in own for p in own[name]]

    def keep_copies_whole(self) -> None:
        """Moves the copies of one original into the first split that has any. A split that so loses
        most of its files joins training, and is carved anew."""
        order, rows, homes = [*SPLIT_NAMES].index, self.rows(), dict[str, str]()
        for split, _, path in rows:
            if original := self.copy_of.get(path):
                homes[original] = min(split, homes.get(original, split), key=order)
        moved = {p: s for s, _, p in rows if homes.get(self.copy_of.get(p, ""), s) != s}
        if not moved:
            return
        sizes, losses = Counter(split for split, _, _ in rows), Counter(moved.values())
        spent = [split for split, lost in losses.items() if 2 * lost > sizes[split]]
        self.files = {}
        for split, name, path in rows:
            home = homes[self.copy_of[path]] if path in moved else split
            own = self.files.setdefault("train" if home in spent else home, {})
            own.setdefault(name, []).append(path)
        counts = " and ".join(f"{lost:,} of {split}" for split, lost in losses.items())
        text = f"Files whose names show a copy in an earlier split have joined it: {counts}."
        text += "".join(f" That is most of {split}, which is carved anew." for split in spent)
        cases = [[printable(Path(path).name)] for path in moved]
        self.findings.append(Finding("copies_moved", len(moved), text, cases))

    def move_to_test(self, labels: Collection[str]) -> None:
        for split, own in [*self.files.items()]:
            for label in sorted(own.keys() & labels) if split != "test" else ():
                self.files.setdefault("test", {}).setdefault(label, []).extend(own.pop(label))
        self.homes = {key: home for key, home in self.homes.items() if key[1] not in labels}

    def keep_folds_whole(self) -> None:
        """Takes them from a sheet's column `fold`, or else from the folders' names."""
        classes = self.files["train"].values()
        folds = {path: self._fold_of(path) for paths in classes for path in paths}
        if all(folds.values()) and len({*folds.values()}) >= LEAST_OBJECTS:
            self.folds = {path: f"fold {fold}" for path, fold in folds.items()}

    def _fold_of(self, path: str) -> str:
        cells = self.columns.get(path, {})
        in_sheet = (cells[title] for title in cells if is_fold(f"{title}1"))
        return next(in_sheet, "") or next(filter(is_fold, reversed(Path(path).parts)), "")


def find_layout(
    path: Path,
    sheets: bool = True,
    as_in_0_5: bool = False,
    is_assumed: bool = False,
    for_model: bool = False,
) -> Layout:
    """The layout of a folder, or of a CSV file of labels. Without `sheets`, a folder's CSV files
    are data. `as_in_0_5` keeps the classes and splits that release 0.5 read. `is_assumed` means
    that no task has asked for classes. A sheet that is read `for_model` may have any few labels."""
    if path.is_file():
        return _of_sheet(path, as_in_0_5, for_model)
    about_boxes = other_tasks.refuse_boxes(path, is_assumed and not as_in_0_5)
    layout = _of_folder(path, sheets, as_in_0_5, for_model)
    layout.findings += about_boxes
    return layout


def layout_of_one(root: Path, is_class: Callable[[str], bool]) -> Layout | None:
    """The layout of a folder that is one known class, or that holds just one. Otherwise None."""
    if not root.is_dir():
        return None
    folders, layout = subfolders(root), Layout()
    names = [printable(folder.name) for folder in folders]
    may_descend = len(folders) == 1 and (is_class(names[0]) or not folders[0].is_symlink())
    if may_descend and (inner := layout_of_one(folders[0], is_class)):
        skip_loose_files(root, inner.skipped)
        return inner
    name = printable(Path(os.path.abspath(root)).name)  # noqa: PTH100  (a link keeps its own name)
    if not is_class(name) or any(map(is_class, names)):
        return None
    layout.files["train"] = {name: [*walk(root, layout.skipped)]}
    layout.homes["train", name] = str(root)
    return layout


def _of_sheet(sheet: Path, as_in_0_5: bool, for_model: bool) -> Layout:
    if (root := labelled_by(sheet)) != sheet.parent:
        sheet = root / sheet.absolute().parent.name / sheet.name
    return _by_sheets(root, [sheet], as_in_0_5, for_model)


def _of_folder(root: Path, sheets: bool, as_in_0_5: bool, for_model: bool) -> Layout:
    if sheets and (found := sheets_beside_files(root) or sheets_elsewhere(root)):
        try:
            return _by_sheets(root, found, as_in_0_5, for_model)
        except NoLabelsError:
            filled = [folder.name for folder in subfolders(root) if holds_examples(folder)]
            other_tasks.require_classes(filled)
            if len(filled) < 2 or _folds_in(root):  # or else they are classes after all
                raise
    _refuse_unsorted(root)
    layout = _by_folders(root)
    if as_in_0_5:
        return layout
    if sheets and (found := sheets_beside_classes(root, layout.skipped)):
        layout = _with_sheets(root, layout, found)
    return _below_sources(root, layout, names_are_classes=not sheets)


def _by_sheets(root: Path, sheets: Sequence[Path], as_in_0_5: bool, for_model: bool) -> Layout:
    layout = Layout()
    layout.files = labelled_files(
        root, sheets, layout.skipped, layout.columns, as_in_0_5, for_model
    )
    return layout


def _with_sheets(root: Path, layout: Layout, sheets: Sequence[Path]) -> Layout:
    """The folders' classes with the sheets' columns, or else the sheets' classes."""
    homes = {path: name for _, name, path in layout.rows() if KIND_OF.get(suffix_of(path)) in MEDIA}
    names, other = sorted({*homes.values()}), Layout()
    are_classes = len(names) > 1 and not all(is_wrapper(n) or is_occasion(n) for n in names)
    try:
        other.files = labelled_files(root, sheets, other.skipped, other.columns)
    except HwnasError:  # beside classes, a sheet may lack labels or be about something else
        if other.columns and not are_classes:
            raise
    layout.columns = rows = {path: other.columns[path] for path in homes if path in other.columns}
    labels = {path: name for _, name, path in other.rows() if path in homes}
    if 2 * len(labels) <= len(homes) or len({*labels.values()}) < 2:
        return layout

    def are_the_folders(values: dict[str, str]) -> bool:
        pairs = {(homes[path], value) for path, value in values.items()}
        return len(pairs) == len(dict(pairs)) == len({value for _, value in pairs})

    if are_the_folders(labels):
        layout.skipped = {p: why for p, why in layout.skipped.items() if Path(p) not in sheets}
        return other if len(other.files) > len(layout.files) else layout  # it may add splits
    titles = {title for row in rows.values() for title in row}
    if are_classes and not any(map(names_labels, titles)) and titles.isdisjoint(labels.values()):
        return layout  # its one column is a colour, a photographer or the like
    sources = ({p: r.get(t, "") for p, r in rows.items()} for t in filter(names_source, titles))
    require(
        not are_classes or all(map(is_source, names)) or any(map(are_the_folders, sources)),
        f"{root}: the classes could be the folders ({listed(names, 3)}) or the labels in "
        f"{sheets[0].name} ({listed(sorted({*labels.values()}), 3)}), and they disagree. To use "
        "the labels, name that file as the path. To use the folders, move it out.",
    )
    return other


def _below_sources(root: Path, layout: Layout, names_are_classes: bool) -> Layout:
    """Where the folders are people or occasions that each hold the same names, as in
    `subject01/walk/1.csv` and `subject01/walk.csv`, those are the classes."""
    outer = {key for key in layout.homes if is_source(key[1]) or is_occasion(key[1])}
    if 2 * len(outer) <= len(layout.homes):
        return layout
    inner, spread, in_folders = {}, defaultdict(set), 0
    for split, home in outer:
        for path in layout.files[split][home]:
            *folders, file = Path(path).relative_to(layout.homes[split, home]).parts
            stem = _TAKE_NUMBER.sub("", without_source(Path(file).stem))
            parts = [*folders, stem] if stem and not re.search(r"\d", stem) else folders
            if name := next(filter(_could_be_an_inner_class, parts), None):
                inner[path], in_folders = printable(name), in_folders + (name in folders)
                spread[inner[path]].add(home)
    names = sorted(name for name, homes in spread.items() if len(homes) > 1)
    if len(names) < 2 or 2 * sum(len(spread[n]) > 1 for n in inner.values()) <= len(layout.rows()):
        return layout
    require(
        names_are_classes or 2 * in_folders > len(inner),
        f"{root}: the classes could be the folders, such as {min(outer)[1]}, or the names in them, "
        f"such as {listed(names, 3)}. Add a CSV file with the columns file and label.",
    )
    moved = Layout(skipped=layout.skipped, columns=layout.columns)
    for split, home, path in layout.rows():
        if label := inner.get(path) if (split, home) in outer else home:
            moved.files.setdefault(split, {}).setdefault(label, []).append(path)
        else:
            moved.skipped[path] = "not in a class folder"
    return moved


def _could_be_an_inner_class(name: str) -> bool:
    """Not `day1` or `03`, which begin again for each person."""
    return not (is_wrapper(name) or is_occasion(name) or _TAKE_NUMBER.search(name))


def _by_folders(root: Path) -> Layout:
    layout, classes = Layout(), set[str]()
    splits = split_folders(root, layout.skipped)
    for split in sorted(splits, key=lambda split: split != "train"):
        folder = undoubled(splits[split], classes, layout.skipped)
        skip_loose_files(folder, layout.skipped)
        homes = [home for home in subfolders(folder) if home not in splits.values()]
        if folds := _folds_in(folder):
            _add_folds(layout, split, folder, folds)
        else:
            _add_classes(layout, split, folder, homes)
            layout.homes |= {(split, printable(home.name)): str(home) for home in homes}
        classes |= {name.casefold() for name in layout.files[split]}
    return layout


def _refuse_unsorted(root: Path) -> None:
    """Says what files with no class folders are, where their names or their folder's tell."""
    sample = [*islice(walk(root, {}), KIND_SAMPLE)]
    kinds = [KIND_OF.get(suffix_of(file)) for file in sample]
    usual = [kind for kind, _ in Counter(kinds).most_common(1)]
    files = [file for file, kind in zip(sample, kinds, strict=True) if kind in usual]
    homes = {Path(file).parent for file in files}
    names = sorted({home.name for home in homes - {root} if not split_named(home.name)})
    require(
        len(names) < 2 or not all(map(is_fold, names)) or len(homes) > len(names),
        f"{root}: {listed(names, 3)} are folds, and not classes. Give each a folder for each "
        "class, or add a CSV file of labels for pictures or sounds.",
    )
    if homes == {root} and not subfolders(root):
        other_tasks.require_classes([root.absolute().name])
    if len(names) < 2 and len(sample) < KIND_SAMPLE and not _has_two_classes(root):
        other_tasks.refuse_values_in_names(root, files)


def _has_two_classes(root: Path) -> bool:
    return sum(could_be_a_class(folder.name) for folder in subfolders(root)) > 1


def subfolder_groups(layout: Layout, paths: Sequence[str]) -> tuple[list[str | None], bool]:
    """Each path's subfolder of its class, and whether there are enough to be objects. A class in
    `day` and `night` has no subfolder an object."""
    if named := layout.folds or layout.objects:
        return [named.get(path) for path in paths], True
    found: dict[str, str | None] = {}
    units, seen = Counter[str](), defaultdict[str, set[str]](set)
    for (split, name), home in layout.homes.items():
        for folder, members in _by_subfolder(home, layout.files[split][name]).items():
            key, files = f"{name.casefold()}/{folder}", {Path(path).name for path in members}
            # A namesake in another split is the same object, unless its files' names repeat too:
            # then the numbering has begun again.
            if files & seen[key]:
                key = f"{split}/{key}"
            seen[key] |= files
            found |= dict.fromkeys(members, key if folder else None)
            if split == "train":
                units[name] += 1 if folder else len(members)
    enough = 2 * sum(count >= LEAST_OBJECTS for count in units.values()) >= len(units)
    return [found.get(path) for path in paths], enough


def _by_subfolder(home: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """Files that lie in `home` itself are under the empty name."""
    inner = [path[len(home) + 1 :].split(os.sep)[:-1] for path in paths]  # noqa: PTH206
    depth = 0  # past a level such as `images` that only wraps the objects
    while inner and all(len(p) > depth + 1 and p[depth] == inner[0][depth] for p in inner):
        depth += 1
    members = defaultdict(list)
    for path, parts in zip(paths, inner, strict=True):
        members[parts[depth] if parts else ""].append(path)
    return members


def _folds_in(folder: Path) -> list[Path]:
    """Its subfolders that are folds, if it has several and nothing that could be a class."""
    folders = [one for one in subfolders(folder) if not is_aside(one.name)]
    return folders if len(folders) > 1 and all(is_fold(one.name) for one in folders) else []


def _add_folds(layout: Layout, split: str, folder: Path, folds: Sequence[Path]) -> None:
    homes = [home for fold in folds for home in subfolders(fold)]
    require(
        not all(split_named(home.name) for home in homes),
        f"{folder} holds folds that each split the same examples. Name one, such as {folds[0]}.",
    )
    for fold in folds:
        skip_loose_files(fold, layout.skipped)
    _add_classes(layout, split, folder, homes)
    layout.keep_folds_whole()


def _add_classes(layout: Layout, split: str, folder: Path, homes: Sequence[Path]) -> None:
    if len(homes) > MAX_CLASSES:  # which values are, before they are too many
        other_tasks.require_classes({home.name for home in homes})
    files: dict[str, list[str]] = defaultdict(list)
    for home in homes:
        files[printable(home.name)] += walk(home, layout.skipped)
        require(
            len(files) <= MAX_CLASSES and sum(map(len, files.values())) <= MAX_FILES,
            f"{folder} is past the limit of {MAX_CLASSES:,} classes and {MAX_FILES:,} files.",
        )
    layout.files[split] = files

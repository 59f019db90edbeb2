"""One number for each example, from a sheet, a column of its recording, or its name. All examples
are of one stratum, whose name is the values' title with their unit."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import VALUES
from hwnas.data.findings import Finding, listed
from hwnas.data.labellings.base import Labelling, Targets
from hwnas.data.layouts.fields import names_source
from hwnas.data.layouts.folders import (
    KIND_OF,
    LOG_SUFFIXES,
    MAX_FILES,
    MEDIA,
    suffix_of,
    walk,
    within,
)
from hwnas.data.layouts.label_sheets import NoLabelsError
from hwnas.data.layouts.layout import LEAST_OBJECTS, Layout
from hwnas.data.layouts.names import could_be_a_class, is_occasion, split_named
from hwnas.data.layouts.sheet_places import sheets_beside_files, sheets_elsewhere
from hwnas.data.layouts.value_names import Measured, values_in_names, without_moments, without_value
from hwnas.data.layouts.value_sheets import folder_of, value_sheets, values_in_sheets
from hwnas.support.errors import require
from hwnas.support.numerals import number_in
from hwnas.support.quantities import split_quantity, title_of, title_with, unit_in
from hwnas.support.wording import counted

if TYPE_CHECKING:
    from hwnas.data.audit.copies import Links
    from hwnas.data.splitting.splits import Source, Splits

LARGEST = 1e30  # for float32
FENCE = 3.0  # times the range of the middle 90% of the distinct values
WIDEST_BURST = 0.02  # of the values' range
FEW_BANDS = 20


class Values(Labelling):
    name, reads_columns = VALUES, True
    near_copy_caveat = (
        "Examples with neighbouring values are near-copies, and lie in different splits. So the "
        "score and the interval hold for this one scene, and say nothing of another camera, light "
        "or day."
    )

    def layout(self, path: Path, sheets: bool = True, as_in_0_5: bool = False) -> Layout:
        layout, root = Layout(), folder_of(path) if path.is_file() else path
        if root != path.parent and path.is_file():
            path = root / path.absolute().parent.name / path.name
        found = {}
        if titled := [path] if path.is_file() else value_sheets(path):
            found = values_in_sheets(root, titled, layout.skipped, layout.columns)
        elif others := _other_sheets(root, sheets):
            with suppress(NoLabelsError):  # it may be about something else
                found = values_in_sheets(root, others, layout.skipped, layout.columns)
        _fill(layout, root, found or _by_names(root, layout, are_media=sheets), bool(self.known))
        return layout

    def of_label(self, label: str) -> Targets | None:
        number, unit = split_quantity(label)
        value = next((v for mark in ".," if (v := number_in(number, mark)) is not None), None)
        return None if value is None else Targets(title_with(unit), np.array([[value]]))

    def of_array(self, key: str, labels: NDArray[Any]) -> Targets:
        require(
            labels.size == max(labels.shape, default=0),
            f"'{key}' has shape {labels.shape}; it needs one value for each example.",
        )
        require(labels.dtype.kind in "buif", f"'{key}' holds {labels.dtype}, not numbers.")
        bad = np.flatnonzero(~np.isfinite(labels))
        require(not bad.size, f"'{key}' holds NaN or infinity, first at index {bad[:1].sum()}.")
        return Targets(title_with(""), labels.reshape(-1, 1))

    def require_strata(self, names: Collection[str], found: str) -> None:
        require(names, f"No training example has a value. {found}".strip())

    def applied(self, source: "Source") -> "Source":
        targets = [split.targets for split in source.given.values() if split.targets is not None]
        require(
            len(targets) == len(source.given),
            "This data has classes, and no values. A reader of your own gives those as `targets`.",
        )
        require(targets[0].size == len(targets[0]), "Each example needs exactly one value.")
        values, title = _values_of(source), source.class_names[0]
        if self.known:
            title_of([unit_in(title), unit_in(self.known[0])], "The data and the model")
        require(abs(values).max() < LARGEST, f"Values must be finite, and below {LARGEST:g}.")
        splits: dict[str, Any] = {
            name: replace(split, targets=own.reshape(-1, 1).astype(np.float32))
            for (name, split), own in zip(source.given.items(), targets, strict=True)
        }
        findings = *source.findings, *(() if self.known else _outliers(source, values))
        return replace(source, **splits, class_names=self.known or (title,), findings=findings)

    def clues(self, source: "Source") -> tuple[Sequence[str], Sequence[Mapping[str, str]]]:
        """The examples predict their value, so it would pass for their subject. So would a column
        that sorts them into a few bands of it, and the minute at which a burst was taken."""
        values, rows = _values_of(source), source.columns
        titles = {title for row in rows for title in row if not names_source(title)}
        for title in titles:
            cells = np.array([row.get(title, "") for row in rows])
            if len({*cells}) < FEW_BANDS and _are_bands(cells, values):
                rows = [{t: cell for t, cell in row.items() if t != title} for row in rows]
        return [*map(without_value, map(without_moments, source.names), values.tolist())], rows

    def true_copies(self, source: "Source", links: "Links") -> "Links":
        """Under a fixed camera, each picture is a near-copy of those with the next values. Such a
        chain is no burst, and holding it out whole would leave a part of the range unlearned."""
        from hwnas.data.audit.groups import connected

        values = _values_of(source)
        groups = connected(links, len(values))
        lows, highs = np.full((2, groups.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(lows, groups, values)
        np.maximum.at(highs, groups, values)
        is_wide = (highs - lows > WIDEST_BURST * np.ptp(values))[groups]
        if not _are_bands(groups, values) and 2 * np.bincount(groups).max() < len(groups):
            return links
        return links[:, ~is_wide[links[0]] | (values[links[0]] == values[links[1]])]

    def summary(self, splits: "Splits") -> list[str]:
        source, dataset = splits.source, splits.dataset
        values, unit = _values_of(source), unit_in(source.class_names[0])
        low, first, middle, third, high = np.quantile(values, np.linspace(0, 1, 5))
        lines = [
            f"Values run from {low:g} to {high:g}{f' {unit}' * bool(unit)}, with "
            f"{len(np.unique(values)):,} different ones. Half lie from {first:.4g} to {third:.4g}, "
            f"and the median is {middle:.4g}."
        ]
        if source.names:
            some = np.linspace(0, len(values) - 1, 3).astype(int)
            lines.append(
                f"For example, {listed([f'{source.names[i]} is {values[i]:g}' for i in some])}."
            )
        assert dataset.train.targets is not None
        low, high = dataset.train.targets.min(), dataset.train.targets.max()
        if beyond := int(np.sum((values < low) | (values > high))):
            lines.append(
                f"{counted(beyond, 'held-out value lies', 'held-out values lie')} beyond those of "
                f"training, {low:g} to {high:g}, which a model's answers stay within."
            )
        return lines


def inlying_range(values: NDArray[Any]) -> tuple[float, float]:
    """The least and the greatest of the values that are no outliers."""
    distinct = np.unique(values)
    low = np.quantile(distinct, 0.05, method="higher" if len(distinct) > 9 else "lower")
    high = np.quantile(distinct, 0.95, method="lower" if len(distinct) > 9 else "higher")
    kept = distinct[
        (distinct >= low - FENCE * (high - low)) & (distinct <= high + FENCE * (high - low))
    ]
    return float(kept[0]), float(kept[-1])


def _values_of(source: "Source") -> NDArray[np.float64]:
    targets = [split.targets for split in source.given.values() if split.targets is not None]
    return np.concatenate(targets, None, dtype=np.float64)


def _outliers(source: "Source", values: NDArray[np.float64]) -> list[Finding]:
    low, high = inlying_range(values)
    far = np.flatnonzero((values < low) | (values > high)).tolist()
    text = (
        f"{counted(len(far), 'value lies', 'values lie')} far beyond the others, which run from "
        f"{low:g} to {high:g}. Unless task.low and task.high cover them, training takes them for "
        "the nearer end of that range. If they are slips or stand for a missing value, remove them."
    )
    cases = [[f"{source.names[i] if source.names else f'example {i}'}: {values[i]:g}"] for i in far]
    return [Finding("outliers", len(far), text, cases)] if far else []


def _are_bands(groups: NDArray[Any], values: NDArray[np.float64]) -> bool:
    """Whether each group has about one stretch of the values to itself."""
    ordered = groups[np.lexsort((groups, values))]
    return bool(np.count_nonzero(ordered[1:] != ordered[:-1]) < 1.5 * len(np.unique(groups)))


def _other_sheets(root: Path, are_media: bool) -> list[Path]:
    """Sheets with no title `value`. Among recordings, they must name files."""
    naming = value_sheets(root, is_titled=False)
    return naming or (sheets_beside_files(root) or sheets_elsewhere(root) if are_media else [])


def _by_names(root: Path, layout: Layout, are_media: bool) -> dict[str, Measured]:
    layout.skipped, layout.columns = {}, {}
    paths = [*islice(walk(root, layout.skipped), MAX_FILES + 1)]
    require(len(paths) <= MAX_FILES, f"{root} is past the limit of {MAX_FILES:,} files.")
    suffixes = [s for s, kind in KIND_OF.items() if kind in MEDIA] if are_media else LOG_SUFFIXES
    names = {path: within(root, path) for path in paths if suffix_of(path) in suffixes}
    found = values_in_names(names, root)
    require(
        found,
        f"{root} has no values. Give it a CSV file with the columns file and value, "
        + "a column 'value' in each recording, " * (not are_media)
        + "folders that are named by their value, or names such as 3.5_first or first_value=3.",
    )
    layout.skipped |= {path: "no value in its name" for path in paths if path not in found}
    return found


def _fill(layout: Layout, root: Path, found: Mapping[str, Measured], is_whole: bool) -> None:
    """Gives the layout its one stratum, and takes subfolders for objects. Data that `is_whole` has
    no splits."""
    title = title_of([one.unit for one in found.values()], root)
    files = defaultdict[str, list[str]](list)
    for path, one in sorted(found.items()):
        *folders, _ = within(root, path).split("/")
        split = one.split or next(filter(None, map(split_named, folders)), "train")
        files["train" if is_whole else split].append(path)
        layout.targets[path] = np.array([one.value])
        if name := _object_in(folders, one.value):
            layout.objects[path] = name
    require(files.get("train"), f"{root} has no file of the train split with a value.")
    if len({layout.objects.get(path) for path in files["train"]} - {None}) < LEAST_OBJECTS:
        layout.objects.clear()
    layout.files = {split: {title: paths} for split, paths in files.items()}


def _object_in(folders: Sequence[str], value: float) -> str | None:
    """The first folder that is neither the value nor a wrapper. A take below a value's folder is
    of that value alone, since the numbering begins again in each."""
    above = ""
    for folder in filter(could_be_a_class, folders):
        if without_value(folder, value) != folder and not is_occasion(folder):
            above = f"{folder}/"
        else:
            return above + folder if any(map(str.isdigit, folder)) else folder.casefold()
    return None

"""The values of sensor recordings: from a sheet, from a column of each, or from their names."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hwnas.data.dataset import VALUES
from hwnas.data.findings import Finding, listed
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.folders import Skipped, within
from hwnas.data.layouts.layout import subfolder_groups
from hwnas.data.layouts.other_tasks import AS_VALUES, OtherLabellingError, refuse_values
from hwnas.data.layouts.value_sheets import has_class_folders, value_sheets
from hwnas.data.sensors.columns import changes_in
from hwnas.data.sensors.file_names import classes_in_names, splits_of
from hwnas.data.sensors.files import Log
from hwnas.data.sensors.groups import Entry, grouped_by_folder
from hwnas.data.sensors.log_sheets import SHORTEST_TAKE
from hwnas.support.errors import require
from hwnas.support.quantities import names_values, title_of


def entries_with_values(
    place: Path, root: Path, logs: Mapping[str, Log], labelling: Labelling, skipped: Skipped
) -> list[Entry]:
    """`place` is the folder `root`, a recording, or a sheet about those in `root`."""
    own = {file: log for file, log in logs.items() if log.targets is not None}
    if 2 * len(own) > len(logs) or str(place) in logs:
        sheets = value_sheets(place)
        require(
            not sheets,
            f"{place}: the values could be in a column of the recordings, or in "
            f"{listed([sheet.name for sheet in sheets])}. To use that file, name it as the path. "
            "To use the column, move it out.",
        )
        skipped |= dict.fromkeys(logs.keys() - own.keys(), "no column of values")
        title = title_of([log.unit for log in own.values()], place)
        names = {within(root, file): log for file, log in own.items()}
        splits = splits_of(names)
        return grouped_by_folder([Entry(n, splits[n], title, log) for n, log in names.items()])
    layout = labelling.layout(place, sheets=False)
    skipped |= {path: why for path, why in layout.skipped.items() if path not in skipped}
    rows = [row for row in layout.rows() if row[2] in logs]
    keys, _ = subfolder_groups(layout, [path for _, _, path in rows])
    return [
        Entry(within(root, p), split, title, logs[p], key, layout.targets[p], layout.columns.get(p))
        for (split, title, p), key in zip(rows, keys, strict=True)
    ]


def refuse_value_columns(place: Path, logs: Mapping[str, Log], is_assumed: bool) -> None:
    """Refuses labels that are measurements. Unless classes were asked for, it also refuses a column
    `value` beside other sensors, where nothing else could be the classes. `logs` are by name."""
    labelled = [np.array(log.labels) for log in logs.values() if log.labels is not None]
    if labelled:
        changes = sum(int(changes_in(labels).sum()) for labels in labelled)
        is_restless = SHORTEST_TAKE * changes > sum(map(len, labelled))
        names = {name for labels in labelled for name in np.unique(labels).tolist() if name}
        refuse_values(names, 0 if is_restless and is_assumed else None)
    has_column = 2 * sum(map(_has_value_column, logs.values())) > len(logs)
    has_classes = labelled or has_class_folders(logs) or classes_in_names([*logs])
    if is_assumed and has_column and not has_classes:
        raise OtherLabellingError(f"{place} has a column of values, so {AS_VALUES}", VALUES)


def about_value_channel(channels: list[str]) -> list[Finding]:
    text = "The column 'value' is read as a sensor. To predict it instead, use --task=Regress."
    is_doubtful = len(channels) > 1 == sum(map(names_values, channels))
    return [Finding("value_channel", 1, text)] * is_doubtful


def _has_value_column(log: Log) -> bool:
    titles = [*log.channels, *log.facts, *log.ignored]
    return sum(map(names_values, titles)) == 1 and not all(map(names_values, log.channels))

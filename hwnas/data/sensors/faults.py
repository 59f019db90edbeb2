"""Which stretches of sensor recordings are normal: by a column of each, or else by its folder."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hwnas.data.dataset import NORMAL
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.folders import Skipped, within
from hwnas.data.layouts.names import could_be_a_class
from hwnas.data.layouts.normal_names import NORMAL_NAME, is_flag, means_zero, names_normal
from hwnas.data.layouts.other_tasks import OtherLabellingError
from hwnas.data.sensors.columns import marks_faults
from hwnas.data.sensors.file_names import classes_in_names, splits_of
from hwnas.data.sensors.files import Log
from hwnas.data.sensors.groups import Entry

FAULT_NAME = "anomaly"


def entries_with_faults(
    place: Path, root: Path, logs: Mapping[str, Log], labelling: Labelling, skipped: Skipped
) -> list[Entry]:
    """A column overrules the folder, which then only names the mode or the fault."""
    layout, entries = labelling.layout(place, sheets=False), []
    homes = {path: (split, name) for split, name, path in layout.rows()}
    marked = {within(root, path) for path, log in logs.items() if log.labels is not None}
    splits = splits_of(marked)
    for path, log in logs.items():
        file, (split, name) = within(root, path), homes.get(path, ("", ""))
        group = layout.objects.get(path)
        if log.labels is not None:
            cells = {*log.labels}
            marks_only_faults = all(is_flag(c) and not means_zero(c) for c in cells - {""})
            names = {c: _named(c or "0" * marks_only_faults, name) for c in cells}
            labelled = replace(log, labels=[names[cell] for cell in log.labels])
            entries.append(Entry(file, splits[file], None, labelled, group))
        elif not name:
            skipped[path] = layout.skipped.get(path, "no folder says whether it is normal")
        elif name == NORMAL_NAME and 2 * len(marked) > len(logs) and name not in file.lower():
            skipped[path] = "no column says whether it is normal"
        else:
            entries.append(Entry(file, split, name, log, group))
    return entries


def _named(cell: str, folder: str) -> str:
    if not is_flag(cell):
        return cell
    if means_zero(cell):
        return folder if names_normal(folder) else NORMAL_NAME
    return folder if folder and not names_normal(folder) else FAULT_NAME


def refuse_fault_columns(place: Path, logs: Mapping[str, Log]) -> None:
    """Refuses recordings with a column of faults and nothing else that could be their classes.
    `logs` are by name."""
    marked = [
        log.labels is None and any(map(marks_faults, (*log.channels, *log.facts, *log.ignored)))
        for log in logs.values()
    ]
    folders = {f for name in logs for f in name.split("/")[:-1] if could_be_a_class(f)}
    if 2 * sum(marked) > len(logs) and len(folders) < 2 and not classes_in_names([*logs]):
        raise OtherLabellingError(
            f"{place} has a column that marks faults, so this is data for anomaly detection: use "
            "--task=Anomaly. To classify, call that column label.",
            NORMAL,
        )

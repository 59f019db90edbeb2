"""`predict`: classifies files as the board would."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.api.calls import entry_point
from hwnas.config import Overrides
from hwnas.data.findings import skipped_lines
from hwnas.data.kinds import InputKind, ModelInput, UnreadableError, kind_of
from hwnas.data.layouts.folders import MAX_FILES, Skipped, as_folder, printable, walk
from hwnas.data.layouts.own_outputs import is_answers_sheet
from hwnas.events import Listener, notify
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.runs.spreadsheet import as_csv, as_table
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.support.wording import counted
from hwnas.tasks.base import Played, Task

BATCH = 256


@entry_point
def predict(
    run: Location,
    paths: Location | Sequence[Location],
    overrides: Overrides = None,
    *,
    csv: Location | None = None,
    trial: int | None = None,
    listener: Listener | None = None,
) -> list[Any]:
    """Returns the answers of a run's integer model for files, and the events in long recordings.
    Each answer has the task's columns as attributes. A classifier's are `file`, `label`,
    `confidence`, `sure` and, for an event, `seconds`. A file that cannot be read is skipped, with a
    notice.

    Args:
        run: A run's folder.
        paths: A file, folder or zip.
        overrides: Keys of `sure`, which calibrate the threshold again on the run's data.
        csv: Write the answers to this CSV file. It may replace only an earlier file of answers.
        trial: The number of a trained trial to use. Default: the winner.
        listener: Takes the call's events, in place of the terminal.
    """
    places = [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | PathLike) else paths)
    ]
    require(places, "Name at least one file or folder.")
    for place in places:
        require(place.is_file() or place.is_dir(), f"There is no file or folder {place}.")
    sheet = Path(csv).expanduser() if csv else None
    require(
        not sheet or (sheet.parent.is_dir() and not sheet.is_dir() and sheet not in places),
        f"--csv must name a file to write, in a folder that exists, and not {sheet}.",
    )
    if sheet and sheet.exists():
        require(
            sheet.is_file() and (not sheet.stat().st_size or is_answers_sheet(sheet)),
            f"{sheet} is there already, and is not a sheet that predict wrote. Nothing was "
            "overwritten. Give --csv another name.",
        )
    finished = FinishedRun(run, overrides, ("data", "sure"))
    chosen = Deliverable.of(finished, trial)
    kind = kind_of(chosen.input)
    require(
        kind.file_noun,
        "This model reads arrays of values, not picture files. From Python, call "
        "hwnas.load_model(run, quantized=True) on them.",
    )
    step = (chosen.promise.get("events") or chosen.promise).get("step", 1)
    if not finished.has_read_data:
        finished.refuse_data_changes(
            "predict reads files as the training did, and its data only for a key of sure"
        )
    wanted = ModelInput(chosen.input, step, "reader" in legacy(finished.history.header).reading)
    skipped: Skipped = {}
    read = [
        rows
        for place in places
        for files in batches_in(place, skipped)
        for name, rows in _answered(files, kind, wanted, chosen, finished.task, skipped).items()
        if name not in skipped
    ]
    require(read, " ".join([f"There is no readable {kind.file_noun}.", *skipped_lines(skipped)]))
    for line in skipped_lines(skipped):
        notify(line)
    if empty := sum(not rows for rows in read):
        notify(f"Nothing was found in {empty:,} of {counted(len(read), 'file')}.")
    found = [row for rows in read for row in rows]
    if sheet:
        write_atomically(sheet, as_csv(as_table(found, finished.task.columns)))
    return found


def batches_in(place: Path, skipped: Skipped, most: int = MAX_FILES) -> Iterator[dict[str, str]]:
    """The paths of the files at a place, by the names that the user knows them by."""
    with as_folder(place) as root:
        files = [*walk(root, skipped)] if root.is_dir() else [str(root)]
        require(len(files) <= most, f"{place} holds more than {most:,} files.")
        for batch in (files[start : start + BATCH] for start in range(0, len(files), BATCH)):
            yield {printable(str(place / Path(file).relative_to(root))): file for file in batch}


def _answered(
    files: Mapping[str, str],
    kind: type[InputKind],
    wanted: ModelInput,
    chosen: Deliverable,
    task: Task,
    skipped: Skipped,
) -> dict[str, Sequence[Any]]:
    """Each file's answers. The files that make one input each go through the model together."""
    answers: dict[str, Sequence[Any]] = dict.fromkeys(files, ())
    model, promise, inputs = chosen.model, chosen.promise, {}
    for name, file in files.items():
        try:
            if isinstance(loaded := kind.load(file, wanted), list):
                played = [Played(model.run_along(s.inputs, wanted.step), s.seconds) for s in loaded]
                answers[name] = task.stream_answer(name, model, played, promise)
            else:
                inputs[name] = loaded.reshape(wanted.shape)
        except (UnreadableError, HwnasError) as error:
            skipped[name] = str(error).removeprefix(file).lstrip(",: ")
    outputs = model.run(np.stack([*inputs.values()])) if inputs else ()
    for name, row in zip(inputs, outputs, strict=True):
        answers[name] = task.in_file(task.answer(name, model, row, promise), Path(files[name]))
    return answers

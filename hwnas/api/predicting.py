"""`predict`: classifies files as the board would."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path

import numpy as np

from hwnas.api.calls import entry_point
from hwnas.config import Overrides
from hwnas.data.dataset import Examples, Images
from hwnas.data.findings import skipped_lines
from hwnas.data.kinds import InputKind, ModelInput, UnreadableError, kind_of
from hwnas.data.layouts.folders import MAX_FILES, Skipped, as_folder, printable, walk
from hwnas.data.layouts.own_outputs import is_answers_sheet
from hwnas.events import Listener, notify
from hwnas.pipeline.answers import Answer, Outputs, answers_of, stream_answers
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.folder import Location
from hwnas.runs.spreadsheet import as_csv
from hwnas.runs.upgrades import legacy
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically

BATCH = 256


@dataclass(frozen=True)
class Prediction:
    """`confidence` is the model's own chance of `label`. Only `sure` is calibrated. An event in a
    long recording has the `seconds` of its window's middle."""

    file: str
    label: str
    confidence: float
    sure: bool
    seconds: float | None = None


@entry_point
def predict(
    run: Location,
    paths: Location | Sequence[Location],
    overrides: Overrides = None,
    *,
    csv: Location | None = None,
    trial: int | None = None,
    listener: Listener | None = None,
) -> list[Prediction]:
    """Classifies files with a run's integer model, and lists the events in long recordings. A file
    of another kind is skipped, with a line that says why.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        paths: Files, folders or zips.
        overrides: Keys of `sure`, which calibrate the threshold again on the run's data.
        csv: Also write the predictions to this file. It replaces only an earlier such sheet.
        trial: Use the best model of this trained trial, in place of the winner.
        listener: Receives the call's events. None prints them.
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
    chosen = Deliverable(finished, trial)
    kind = kind_of(chosen.input)
    require(
        kind.file_noun,
        "This model reads arrays of values, not picture files. From Python, call "
        "hwnas.load_model(run, quantized=True) on them.",
    )
    _refuse_idle_data_keys(finished, chosen)
    step = chosen.threshold.events.step if chosen.threshold.events else 1
    wanted = ModelInput(chosen.input, step, "reader" in legacy(finished.history.header).reading)
    skipped: Skipped = {}
    found = [
        Prediction(name, *answer)
        for place in places
        for files in _batches_in(place, skipped)
        for name, answers in _answered(files, kind, wanted, chosen, skipped).items()
        for answer in answers
    ]
    require(found, " ".join([f"There is no readable {kind.file_noun}.", *skipped_lines(skipped)]))
    for line in skipped_lines(skipped):
        notify(line)
    if sheet:
        count = 4 + any(one.seconds is not None for one in found)
        rows = [[field.name for field in fields(Prediction)], *map(astuple, found)]
        write_atomically(sheet, as_csv([row[:count] for row in rows]))
    return found


def _refuse_idle_data_keys(finished: FinishedRun, chosen: Deliverable) -> None:
    """A file is read as the card says. The run's data is read only to calibrate a margin."""
    _ = chosen.threshold
    if "data" not in vars(chosen):
        finished.refuse_data_changes(
            "predict reads files as the training did, and its data only for a key of sure"
        )


def _batches_in(place: Path, skipped: Skipped) -> Iterator[dict[str, str]]:
    """The paths of the files at a place, by the names that the user knows them by."""
    with as_folder(place) as root:
        files = [*walk(root, skipped)] if root.is_dir() else [str(root)]
        require(len(files) <= MAX_FILES, f"{place} holds more than {MAX_FILES:,} files.")
        for batch in (files[start : start + BATCH] for start in range(0, len(files), BATCH)):
            yield {printable(str(place / Path(file).relative_to(root))): file for file in batch}


def _answered(
    files: Mapping[str, str],
    kind: type[InputKind],
    wanted: ModelInput,
    chosen: Deliverable,
    skipped: Skipped,
) -> dict[str, list[Answer]]:
    """Each file's answers. The files that make one input each go through the model together."""
    answers: dict[str, list[Answer]] = {name: [] for name in files}
    model, threshold, inputs = chosen.model, chosen.threshold, {}

    def outputs(batch: Images) -> Outputs:
        return model.raw_logits(Examples.of(batch, np.zeros(len(batch))))

    for name, file in files.items():
        try:
            if isinstance(loaded := kind.load(file, wanted), list):
                played = [(np.vstack([*map(outputs, one.inputs)]), one.seconds) for one in loaded]
                answers[name] = stream_answers(model, played, threshold)
            else:
                inputs[name] = loaded.reshape(wanted.shape)
        except (UnreadableError, HwnasError) as error:
            skipped[name] = str(error).removeprefix(file).lstrip(",: ")
    if inputs:
        found = answers_of(model, outputs(np.stack([*inputs.values()])), threshold)
        answers |= {name: [answer] for name, answer in zip(inputs, found, strict=True)}
    return answers

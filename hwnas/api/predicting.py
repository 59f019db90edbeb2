"""`predict`: classifies files as the board would."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hwnas.architecture import Shape
from hwnas.config import Overrides
from hwnas.data.dataset import Examples, Images
from hwnas.data.findings import skipped_lines
from hwnas.data.folders import MAX_FILES, Skipped, UnreadableError, as_folder, printable, walk
from hwnas.data.levels import Levels
from hwnas.data.originals import as_loaded
from hwnas.data.own_outputs import is_answers_sheet
from hwnas.data.pictures import bytes_by, decode, quiet_pillow
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.recordings import RecordingAnswers, answers_of
from hwnas.runs.folder import Location
from hwnas.runs.spreadsheet import as_csv
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import write_atomically
from hwnas.support.process import library_call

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


@library_call()
def predict(
    run: Location,
    paths: Location | Sequence[Location],
    overrides: Overrides = None,
    *,
    csv: Location | None = None,
    trial: int | None = None,
) -> list[Prediction]:
    """Classifies files with a run's integer model, and lists the events in long recordings. A file
    of another kind is skipped, with a line that says why.

    Args:
        run: The run's folder, or a `Run` or `Summary` of it.
        paths: Files, folders or zips.
        overrides: Keys of `sure`, which calibrate the threshold again on the run's data.
        csv: Also write the predictions to this file. It replaces only an earlier such sheet.
        trial: Use the best model of this trained trial, in place of the winner.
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
    chosen, former = Deliverable(finished, trial), finished.history.header.is_before(0, 6)
    require(
        chosen.input["colour"] != "none" or "front_end" in chosen.input,
        "This model reads arrays of values, not picture files. From Python, call "
        "hwnas.load_model(run, quantized=True) on them.",
    )
    _refuse_idle_data_keys(finished, chosen)
    skipped: Skipped = {}
    found = [one for place in places for one in _classified(place, chosen, former, skipped)]
    noun = "recording" if "front_end" in chosen.input else "picture"
    require(found, " ".join([f"There is no readable {noun}.", *skipped_lines(skipped)]))
    for line in skipped_lines(skipped):
        print(line)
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


def _classified(
    place: Path, chosen: Deliverable, former: bool, skipped: Skipped
) -> Iterator[Prediction]:
    model = chosen.model
    with as_folder(place) as root, quiet_pillow():
        files = [*walk(root, skipped)] if root.is_dir() else [str(root)]
        require(len(files) <= MAX_FILES, f"{place} holds more than {MAX_FILES:,} files.")
        names = {file: printable(str(place / Path(file).relative_to(root))) for file in files}
        if "front_end" in chosen.input:
            yield from _heard(
                names, RecordingAnswers(model, chosen.input, chosen.threshold, former), skipped
            )
            return
        for start in range(0, len(files), BATCH):
            pictures = {}
            for file in files[start : start + BATCH]:
                name = names[file]
                try:
                    pictures[name] = _prepared(Path(file), chosen.input, former)
                except UnreadableError as error:
                    skipped[name] = str(error)
            if pictures:
                images = np.stack([*pictures.values()])
                logits = model.raw_logits(Examples.of(images, np.zeros(len(images))))
                answers = answers_of(model, logits, chosen.threshold)
                for name, answer in zip(pictures, answers, strict=True):
                    yield Prediction(name, *answer)


def _heard(
    names: Mapping[str, str], listener: RecordingAnswers, skipped: Skipped
) -> Iterator[Prediction]:
    for file, name in names.items():
        try:
            yield from [Prediction(name, *answer) for answer in listener.answers(file)]
        except (UnreadableError, HwnasError) as error:
            skipped[name] = str(error).removeprefix(file).lstrip(",: ")


def _prepared(file: Path, contract: Mapping[str, Any], former: bool) -> Images:
    """As the device's loader would. A `former` run keeps the answers that Pillow's resize gave."""
    shape, resize = Shape(*contract["shape"]), contract["resize"]
    levels = Levels(**contract["levels"]) if "levels" in contract else None
    if former:
        return decode(file, shape, resize, bytes_by(levels))
    return as_loaded(file, shape, resize, levels)

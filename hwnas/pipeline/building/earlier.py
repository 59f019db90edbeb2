"""What a build takes over from an earlier run. It keeps a copy, so that one may then be removed."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hwnas.config.building import Inherited
from hwnas.data.splitting.remembered import EXAMPLES, Remembered
from hwnas.networks.quantized_model import MODEL, QuantizedModel
from hwnas.pipeline.deliverable import Deliverable, model_path
from hwnas.pipeline.export import require_same_test_split
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.runs.events import Chosen
from hwnas.runs.folder import EARLIER, ORIGIN, load_history
from hwnas.runs.winner import FOLDER, Winner
from hwnas.spaces.transfer import SCRATCH, without_source
from hwnas.support.errors import HwnasError, require
from hwnas.support.files import quoted, read_versioned, write_atomically, write_versioned
from hwnas.training.full import DEFAULT_EPOCHS
from hwnas.trials.trial import Choices

FORMAT = 1
_STORED = ("origin", "settings", "knobs", "epochs", "teacher", "choices")
_INHERITED = ("data", "task", "target", "limits")
_NOT_HANDED_ON = ("path", "root", "unlabelled", "max_side")


@dataclass(frozen=True)
class Earlier:
    """The run that `--from` names. `settings` has its `data`, `task`, `target` and `limits`, and
    the fields after it describe its winner."""

    origin: str
    settings: Mapping[str, Any]
    knobs: Choices
    epochs: int
    teacher: str | None
    choices: Mapping[str, Any]
    model: Path
    examples: Remembered
    pretrained: Mapping[str, str | None] | None = None

    @classmethod
    def of_run(cls, run: Path) -> "Earlier":
        history = load_history(run)
        require(
            Winner.exists(run),
            f"--from: {run} has no trained model. Finish its build, or run: hwnas train "
            f"{quoted(run)}",
        )
        winner = Winner.read(run)
        QuantizedModel.load(model_path(run, winner.folder))  # refuses a damaged one now
        require(winner.trial < len(history.trials), f"--from: the journal of {run} has been cut.")
        folder = run / FOLDER / Path(winner.folder).name
        path = folder / EXAMPLES
        examples = Remembered.read(path) if path.exists() else _examples_from_data(run)
        settings = {key: history.header.settings.get(key) for key in _INHERITED}
        knobs, epochs = history.trials[winner.trial].knobs, epochs_behind(winner)
        knobs = without_source(knobs) if knobs.get("source") == SCRATCH else knobs
        teacher, chosen = history.header.settings.get("teacher"), history.header.chosen
        for plan in (one.plan for one in history.rounds[-1:]):
            teacher, chosen = plan.teacher, plan.proven
        return cls(
            origin=str(run.resolve()),
            settings=settings,
            knobs=knobs,
            epochs=epochs,
            teacher=teacher,
            choices=asdict(chosen),
            model=folder / MODEL,
            examples=examples,
            pretrained=winner.finalists[0].pretrained,
        )

    @classmethod
    def kept_in(cls, run: Path) -> "Earlier | None":
        if not any((folder := run / EARLIER).glob("*.json")):
            return None
        stored = read_versioned(folder / ORIGIN, FORMAT, "hwnas build --from", *_STORED)
        examples = Remembered.read(folder / EXAMPLES)
        known: dict[str, Any] = {key: stored.get(key) for key in (*_STORED, "pretrained")}
        return cls(**known, model=folder / MODEL, examples=examples)

    def keep_in(self, run: Path) -> None:
        (folder := run / EARLIER).mkdir(parents=True, exist_ok=True)
        known = {key: getattr(self, key) for key in (*_STORED, "pretrained")}
        write_versioned(folder / ORIGIN, FORMAT, known)
        write_atomically(folder / MODEL, self.model.read_bytes())
        self.examples.write(folder / EXAMPLES)

    def handed_on(self, chosen: Chosen, classes: Sequence[str]) -> Chosen:
        """Adds what the earlier run's trials found. A new class reopens the augmentations that
        were safe. Those that did harm stay off while all the earlier classes are there."""
        own, known = Chosen(**self.choices), {*QuantizedModel.load(self.model).classes}
        if {*classes} <= known:
            augmentation = own.augmentation
        elif {*classes} > known:
            augmentation = {name: on for name, on in own.augmentation.items() if not on}
        else:
            augmentation = {}
        return replace(chosen, teachers=own.teachers, augmentation=augmentation)

    def inherited(self, reader: object) -> Inherited:
        """Its board, and the keys that read new data so that its own examples are recognized."""
        data = self.settings["data"] or {}
        is_same = data.get("class_path", "").rpartition(".")[2] == reader
        keys = {**data.get("init_args", {})} if is_same else {}
        if own := is_same and QuantizedModel.load(self.model).architecture.front_end:
            rate = int(own.rate) if own.rate % 1 == 0 else own.rate
            keys |= {"rate": rate, "window_ms": 1000 * own.samples / own.rate}
        elif reader == "ImageFolder":
            height, width, channels = self.examples.shape
            keys |= {"size": [height, width], "colour": "grey" if channels == 1 else "rgb"}
        pairs = [
            (f"data.{key}", value)
            for key, value in keys.items()
            if value is not None and key not in _NOT_HANDED_ON
        ]
        target, limits, task = (self.settings.get(key) for key in ("target", "limits", "task"))
        return Inherited(self.origin, pairs, target, limits, task)


def epochs_behind(winner: Winner) -> int:
    """The epochs of a model and of those that it began from. Format 1 did not record them."""
    best = winner.finalists[0]
    return (best.epochs or DEFAULT_EPOCHS[0]) + round(best.inherited_epochs)


def is_foreign(run: Path) -> bool:
    """Whether the place for the copy holds something of the user's."""
    folder = run / EARLIER
    return folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / ORIGIN).exists())


def forget_earlier(run: Path) -> None:
    """Removes the copy that a build left, if it was killed before its journal began."""
    if (run / EARLIER / ORIGIN).exists():
        shutil.rmtree(run / EARLIER)


def _examples_from_data(run: Path) -> Remembered:
    """Lists a run's examples from its data. Releases before 0.5.0 stored no such list."""
    finished = FinishedRun(run)
    try:
        chosen = Deliverable.of(finished)
        require_same_test_split(finished, chosen)
    except HwnasError as error:
        raise HwnasError(
            f"--from: {run} does not list its examples, and its data has changed or moved, so its "
            "test examples could end up in training. With that data as it was, run: hwnas train "
            f"{quoted(run)}"
        ) from error
    return chosen.data.splits.remembered(finished.history.header.chosen.hold_out)

"""From the arguments of `build` to its settings and its folder."""

import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from hwnas.config.building import Inherited, board_name, for_build
from hwnas.config.early import BuildKeys
from hwnas.data.base import DataReader
from hwnas.data.dataset import Dataset
from hwnas.data.foreign import as_reader
from hwnas.data.pictures.reader import MAX_DEFAULT_SIDE
from hwnas.events import notify
from hwnas.networks.pretrained import USUAL
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.networks.source import Source
from hwnas.pipeline.building.earlier import Earlier, is_foreign
from hwnas.pipeline.owned_files import output_folder
from hwnas.pipeline.sources import EarlierModel, loaded_sources
from hwnas.runs.folder import EARLIER, REPORT, Location, refuse_other_files, stored_header
from hwnas.support.errors import require
from hwnas.support.hub import HubError
from hwnas.training.teacher_targets import can_be_taught

LEAST_SIDE = 24  # smaller pictures have nothing of a photo
Names = tuple[str, ...] | None


class Request:
    """A build's `folder` and `settings`, and the `earlier` run that it starts from, if any."""

    def __init__(self, data: object, keys: BuildKeys, from_run: Location | None) -> None:
        origin = None if from_run is None else Path(from_run).expanduser()
        self._reader = dict(keys.data)["data"]
        self.earlier: Earlier | None = None
        if (out := keys.out) is None:
            self.earlier = Earlier.of_run(origin) if origin else None
            out = _usual_folder(data, board_name(keys, self._inherited), origin)
        self.folder = output_folder(out)
        require(
            not origin or origin.resolve() != self.folder.resolve(),
            "--from and --out name the same folder. Choose a new --out.",
        )
        if begun := stored_header(self.folder):
            self.earlier = self._as_begun(origin)
        else:
            more = REPORT, *[EARLIER] * is_foreign(self.folder)
            refuse_other_files(self.folder, *more, option="--out")
            self.earlier = self.earlier or (Earlier.of_run(origin) if origin else None)
        self._settings_with = partial(for_build, keys, self._inherited, self.folder, begun)
        self._first_pretrained: Any = begun.settings.get("pretrained") if begun else "perhaps"
        self.settings = self._settings_with(self._first_pretrained)

    def read(self) -> tuple[DataReader, list[Source]]:
        """Reads the data, and loads the trained networks to search. That settles the settings."""
        settings, earlier = self.settings, self.earlier
        examples = earlier.examples if earlier else None
        data = as_reader(settings.data, settings.begun, examples, settings.labelling)
        if (task := settings.task_for(data.dataset)) is not settings.task:
            self._settings_with = partial(self._settings_with, task=task)
            settings = self.settings = self._settings_with(self._first_pretrained)
        model = EarlierModel(earlier.model, earlier.pretrained) if earlier else None
        load = partial(loaded_sources, dataset=data.dataset, earlier=model)
        if settings.begun:
            return data, load(settings.pretrained)
        names, sources = self._sources(data.dataset, load)
        is_sharper = max(data.dataset.train.shape[:2]) > MAX_DEFAULT_SIDE
        was_in_vain = settings.wants_pretrained and is_sharper and not names
        if sources or settings.pretrained or was_in_vain:
            self.settings = self._settings_with(names)
        if was_in_vain and hasattr(settings.data, "max_side"):
            data = as_reader(self.settings.data, None, examples, task.labelling)
        return data, sources

    def _sources(
        self, dataset: Dataset, load: Callable[[Names], list[Source]]
    ) -> tuple[Names, list[Source]]:
        settings, earlier = self.settings, self.earlier
        if settings.fixes_pretrained and settings.pretrained:
            return settings.pretrained, load(settings.pretrained)
        suits = can_be_taught(dataset) and max(dataset.train.shape[:2]) >= LEAST_SIDE
        if settings.wants_pretrained and suits and settings.task.has_probe:
            try:
                return USUAL, load(USUAL)
            except HubError as error:
                notify(f"{error} The build goes on without pretrained networks.")
        elif settings.pretrained:
            notify("No pretrained networks: they suit only pictures, from 24 pixels on.")
        if earlier and QuantizedModel.load(earlier.model).architecture.pretrained:
            return (), load(())  # no space but its own holds it
        return None, []

    @property
    def _inherited(self) -> Inherited | None:
        return self.earlier.inherited(self._reader) if self.earlier else None

    def _as_begun(self, origin: Path | None) -> Earlier | None:
        kept = Earlier.kept_in(self.folder)
        require(
            not origin or (kept and (kept.origin == str(origin.resolve()) or not origin.exists())),
            f"The run in {self.folder} began {f'from {kept.origin}' if kept else 'afresh'}, and "
            f"not from {origin}. Choose another --out.",
        )
        return kept


def _usual_folder(data: object, board: str | None, origin: Path | None) -> Path:
    """A folder named after the data and the board, with the next number if `origin` has it."""
    is_path = isinstance(data, str | PathLike)
    title = Path(str(data)).expanduser().resolve().stem if is_path else type(data).__name__
    name = re.sub(r"[^\w.-]+", "-", "-".join(filter(None, [title, board]))).lower()
    if origin and (match := re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", origin.resolve().name)):
        name += f"-{int(match[1] or 1) + 1}"
    return Path("runs", name)

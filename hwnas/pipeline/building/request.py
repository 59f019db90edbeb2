"""From the arguments of `build` to a config and a folder."""

import re
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from lightning import LightningDataModule

from hwnas.config import Overrides, as_pairs
from hwnas.config.objects import is_plain
from hwnas.config.resolved import Config
from hwnas.config.shipped import FOLDER
from hwnas.pipeline.building.earlier import Earlier, is_foreign
from hwnas.pipeline.owned_files import output_folder
from hwnas.pipeline.setup import DATA_FIRST, data_keys
from hwnas.runs.folder import EARLIER, REPORT, Location, refuse_other_files, stored_header
from hwnas.support.errors import require

CONFIG = FOLDER / "build.yaml"
Pairs = list[tuple[str, Any]]


class Request:
    """`objects` are the overrides that a stored config cannot hold."""

    def __init__(
        self,
        data: str | PathLike[str] | LightningDataModule,
        board: str | None,
        out: Location | None,
        overrides: Overrides,
        from_run: Location | None,
    ) -> None:
        pairs = as_pairs(overrides)
        _refuse_twins(pairs, board, out)
        self._data, self._board = data_keys(data, dict(pairs).get("data")), board
        self._pairs = [(key, value) for key, value in pairs if key not in ("run_dir", "data")]
        self.objects = [(key, value) for key, value in pairs if not is_plain(value)]
        origin = None if from_run is None else Path(from_run).expanduser()
        self.earlier: Earlier | None = None
        if (out := dict(pairs).get("run_dir", out)) is None:
            self.earlier = Earlier.of_run(origin) if origin else None
            out = _usual_folder(data, self._config().build("target").board_name, origin)
        self.folder = output_folder(out)
        require(
            not origin or origin.resolve() != self.folder.resolve(),
            "--from and --out name the same folder. Choose a new --out.",
        )
        self.begun = stored_header(self.folder)
        if self.begun:
            self.earlier = self._as_begun(origin)
        else:
            more = REPORT, *[EARLIER] * is_foreign(self.folder)
            refuse_other_files(self.folder, *more, option="--out")
            self.earlier = self.earlier or (Earlier.of_run(origin) if origin else None)
        self.config = self._config()

    def _as_begun(self, origin: Path | None) -> Earlier | None:
        kept = Earlier.kept_in(self.folder)
        require(
            not origin or (kept and (kept.origin == str(origin.resolve()) or not origin.exists())),
            f"The run in {self.folder} began {f'from {kept.origin}' if kept else 'afresh'}, and "
            f"not from {origin}. Choose another --out.",
        )
        return kept

    def _config(self) -> Config:
        files = [pair for pair in self._pairs if pair[0] == "config"]
        others = [pair for pair in self._pairs if pair[0] != "config"]
        implied, earlier = [*self._data], self.earlier
        if earlier:
            settled = Config(CONFIG, files).named if files else set()
            inherited = earlier.data_keys(dict(self._data)["data"])
            implied += [(key, value) for key, value in inherited if key not in settled]
            named = settled | {key for key, _ in others}
            if self._board is None and not named & {"target", "target.name"}:
                implied += earlier.board_keys(settled)
        board = [] if self._board is None else [("target.name", self._board)]
        return Config(
            CONFIG,
            [*files, *implied, *others, *board],
            vars(self).get("begun"),
            vars(self).get("folder"),
        )


def _refuse_twins(pairs: Pairs, board: str | None, out: Location | None) -> None:
    keys = {key for key, _ in pairs}
    require("data.path" not in keys, DATA_FIRST)
    require(board is None or "target.name" not in keys, "Give --board or target.name, not both.")
    require(out is None or "run_dir" not in keys, "Give --out or run_dir, not both.")
    require(out is None or fspath(out), "--out is empty. Name a folder, or leave it out.")


def _usual_folder(data: object, board: str | None, origin: Path | None) -> Path:
    """One that follows a run of the same name gets the next number."""
    is_path = isinstance(data, str | PathLike)
    title = Path(str(data)).expanduser().resolve().stem if is_path else type(data).__name__
    name = re.sub(r"[^\w.-]+", "-", "-".join(filter(None, [title, board]))).lower()
    if origin and (match := re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", origin.resolve().name)):
        name += f"-{int(match[1] or 1) + 1}"
    return Path("runs", name)

"""From the arguments of `build` to its settings and its folder."""

import re
from os import PathLike
from pathlib import Path

from hwnas.config.building import Inherited, board_name, for_build
from hwnas.config.early import BuildKeys
from hwnas.pipeline.building.earlier import Earlier, is_foreign
from hwnas.pipeline.owned_files import output_folder
from hwnas.runs.folder import EARLIER, REPORT, Location, refuse_other_files, stored_header
from hwnas.support.errors import require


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
        self.settings = for_build(keys, self._inherited, self.folder, begun)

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

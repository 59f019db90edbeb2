"""Pictures as the device would see them: resized once, from the whole frame, by its own loader.
Training decodes to one size first, so its pictures are a little softer."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hwnas.architecture import Shape
from hwnas.data.kinds import Resize, UnreadableError
from hwnas.data.layouts.folders import as_folder
from hwnas.data.levels import Levels
from hwnas.data.pictures.decoding import as_loaded, quiet_pillow
from hwnas.data.spill import gathered
from hwnas.support.errors import HwnasError


@dataclass(frozen=True)
class Originals:
    """Reads a data set's `files` again. They lie in `path`, which may be a zip, or beside it."""

    path: Path
    files: Sequence[str]
    resize: Resize
    levels: Levels | None

    def __call__(self, positions: Sequence[int], shape: Shape) -> NDArray[np.uint8]:
        with as_folder(self.path) as place, quiet_pillow():
            root = place if place.is_dir() else place.parent

            def load(position: int) -> NDArray[np.uint8]:
                try:
                    return as_loaded(root / self.files[position], shape, self.resize, self.levels)
                except UnreadableError as error:
                    file = self.path / self.files[position]
                    raise HwnasError(f"{file} can no longer be read: {error}.") from error

            with threadpool_limits(1), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
                return gathered(pool.map(load, positions), shape)

"""Reads NumPy archives without unpickling, and without holding large arrays in memory."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from hwnas.data.spill import IN_MEMORY_BYTES
from hwnas.support.errors import require

MAX_BYTES = 32 << 30


def read_archive(path: Path, wanted: Callable[[str], bool]) -> dict[str, NDArray[Any] | None]:
    """Every array's name, with None for those that are not wanted."""
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_BYTES, f"it unpacks to {size >> 30} GiB; the limit is 32 GiB.")
        arrays: dict[str, NDArray[Any] | None] = {}
        for member in archive.infolist():
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                arrays[key] = _read_array(key, file, member.file_size) if wanted(key) else None
        return arrays


def _read_array(key: str, file: IO[bytes], size: int) -> NDArray[Any]:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    require(
        not dtype.hasobject,
        f"'{key}' holds pickled Python objects, which hwnas never loads. Save it as numbers or "
        "plain strings, for example with array.astype(str).",
    )
    require(math.prod(shape) * dtype.itemsize <= size, f"'{key}' is shorter than its shape says.")
    if size <= IN_MEMORY_BYTES:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    with tempfile.TemporaryFile() as spill:
        shutil.copyfileobj(file, spill)
        spill.flush()
        return np.memmap(spill, dtype, "r", shape=shape, order="F" if fortran_order else "C")

"""Collects images in memory while they are few, and in a temporary file beyond that."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape

IN_MEMORY_BYTES = 256 << 20


def gathered(pictures: Iterable[NDArray[np.uint8]], shape: Shape) -> NDArray[Any]:
    """One NHWC array from single pictures or batches of them."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        for picture in pictures:
            file.write(picture.tobytes())
        if file.tell() > IN_MEMORY_BYTES:
            return np.memmap(file, np.uint8, "r").reshape(-1, *shape)
        file.seek(0)
        return np.frombuffer(file.read(), np.uint8).reshape(-1, *shape)

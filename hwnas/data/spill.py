"""Collects images in memory while they are few, and in a temporary file beyond that."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape

IN_MEMORY_BYTES = 256 << 20


def gathered(images: Iterable[NDArray[Any]], shape: Shape, dtype: type = np.uint8) -> NDArray[Any]:
    """One NHWC array from single images or batches of them."""
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as file:
        for image in images:
            file.write(image.astype(dtype, copy=False).tobytes())
        if file.tell() > IN_MEMORY_BYTES:
            return np.memmap(file, dtype, "r").reshape(-1, *shape)
        file.seek(0)
        return np.frombuffer(file.read(), dtype).reshape(-1, *shape)

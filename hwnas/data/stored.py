"""The arrays that hold a split's examples, which is all that a kind of input needs of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import Shape

if TYPE_CHECKING:
    from torch import Tensor

CHUNK_BYTES, BATCH_ELEMENTS = 32 << 20, 50_000

Images = NDArray[Any]
"""NHWC: uint8 pictures, a front end's int8 features, or other values as float32."""


@dataclass(frozen=True)
class StoredExamples:
    """`rows` says where each example lies in `source`, so a subset copies nothing. `spans` says
    where each lies in the raw samples that its kind of input holds, if it holds any."""

    source: Images
    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    spans: NDArray[np.int64] | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shape(self) -> Shape:
        return Shape(*self.source.shape[1:])

    def images(self, positions: NDArray[np.int64] | slice = slice(None)) -> Images:
        return np.ascontiguousarray(self.source[self.rows[positions]])

    def chunks(self) -> Iterator[Images]:
        step = max(1, CHUNK_BYTES // (self.shape.elements * 4))
        return (self.images(slice(start, start + step)) for start in range(0, len(self), step))

    def batches(self) -> Iterator["Tensor"]:
        """Yields NCHW batches in the data's own units, small enough for a processor's cache."""
        import torch

        step = max(1, BATCH_ELEMENTS // self.shape.elements)
        for start in range(0, len(self), step):
            yield torch.from_numpy(self.images(slice(start, start + step))).permute(0, 3, 1, 2)

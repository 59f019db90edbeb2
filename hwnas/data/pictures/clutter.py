"""Made-up pictures of nothing, from which a model learns not to be sure of what it has not seen."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hwnas.architecture import Shape

COUNT, MAX_PIXELS = 800, 2_500_000
BLANK_SHARE, MOST_LEAVES = 0.2, 40
OPPONENTS = np.array([[1, 0.1, -1], [-0.25, 0.4, -0.25]])  # warm to cold, and green to purple
SOFTENINGS = (1, 1.5, 2, 2.5)


@lru_cache(8)
def clutter(shape: Shape) -> NDArray[np.uint8]:
    """NHWC. Blank frames, and else overlapping patches of every size: the dead leaves model (Lee,
    Mumford and Huang, 2001), which has the edges and contrasts of natural scenes. They are warped,
    textured and softened, since a network would otherwise know them by their clean edges."""
    height, width, channels = shape
    count, rng = max(16, min(COUNT, MAX_PIXELS // (height * width))), np.random.default_rng(0)

    def uniform(low: float, high: float) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (count, 1, 1, 1))).float()

    def field(side: int, depth: int = 1) -> Tensor:
        coarse = torch.from_numpy(rng.standard_normal((count, depth, side, side), np.float32))
        return functional.interpolate(coarse, (height, width), mode="bilinear")

    tops = _top_leaves(count, height, width, rng)
    leaves = torch.from_numpy(_colours(count, channels, rng)[np.arange(count)[:, None, None], tops])
    grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], False)
    warp = uniform(0, 1) * (0.12 * field(5, 2) + 0.05 * field(13, 2)).permute(0, 2, 3, 1)
    pictures = functional.grid_sample(
        leaves.permute(0, 3, 1, 2), grid * uniform(0.4, 1) + warp, "bilinear", "reflection", False
    )
    grain = (field(4) + 0.7).clamp(0, 1.5) * (17 * field(7) + 17 * field(15) + 12 * field(31))
    pictures += uniform(0, 1) * (17 * field(3) + grain)
    for start, factor in enumerate(SOFTENINGS):
        some, small = pictures[start :: len(SOFTENINGS)], [-int(-s // factor) for s in shape[:2]]
        shrunk = functional.interpolate(some, small, mode="bilinear", antialias=True)
        some[:] = functional.interpolate(shrunk, (height, width), mode="bilinear")
    blanks = uniform(-20, 275) + uniform(0, 1) * 70 * field(1, channels)
    blanks += uniform(0, 1) ** 4 * 20 * field(2)
    pictures = torch.where(uniform(0, 1) < BLANK_SHARE, blanks, pictures)
    return pictures.clamp(0, 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()


def _colours(count: int, channels: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Those of one picture lie around one brightness and one cast."""
    each, leaves = (count, 1, 1), (count, MOST_LEAVES + 1)
    greys = rng.normal(120, 35, each) + rng.uniform(20, 70, each) * rng.normal(size=(*leaves, 1))
    axes = OPPONENTS if channels == 3 else np.eye(channels) * (channels > 1)
    tints = 0.8 * rng.normal(size=(count, 1, len(axes)))
    tints = tints + rng.uniform(0.2, 1, each) * rng.normal(size=(*leaves, len(axes)))
    return np.asarray(greys + rng.exponential(25, each) * (tints @ axes), np.float32)


def _top_leaves(count: int, height: int, width: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The number of the leaf that lies on top at each pixel. 0 is the ground."""
    y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in (height, width))
    tops, leaves = np.zeros((count, height, width), np.intp), rng.integers(8, MOST_LEAVES, count)
    for leaf in range(1, MOST_LEAVES + 1):
        left, top, turn, length, breadth = rng.random((5, count, 1, 1), np.float32)
        cos, sin, size = np.cos(np.pi * turn), np.sin(np.pi * turn), 0.7 / leaf**0.6
        along = ((x - left) * cos + (y[:, None] - top) * sin) / (size * (0.5 + length))
        across = ((y[:, None] - top) * cos - (x - left) * sin) / (size * (0.15 + breadth))
        tops[(along**2 + across**2 < 1) & (leaf <= leaves[:, None, None])] = leaf
    return tops

"""What a real camera does to a picture, on whole batches of NCHW floats from 0 to 255."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Floats = NDArray[np.float64]


def framings(zooms: Floats, degrees: Floats, centres: Floats, aspect: float) -> Floats:
    """For each camera that is nearer by `zooms`, turned by `degrees` and aimed at the x and y of
    `centres`, the 2x3 matrix from a point of its view to the picture. Both run from -1 to 1 along
    each side, so a turn must undo the `aspect`, which is the width over the height."""
    cos, sin = (f(np.radians(degrees)) / zooms for f in (np.cos, np.sin))
    rows = [[cos, -sin / aspect, centres[:, 0]], [sin * aspect, cos, centres[:, 1]]]
    return np.transpose(rows, (2, 0, 1))


def reframed(images: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Beyond its edge, a picture is mirrored."""
    x, y = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (width, height))
    along, across, centre = matrices[:, None, None].unbind(-1)
    grid = torch.addcmul(centre, across, y[:, None, None]) + along * x[:, None]
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def lit(images: Tensor, gains: Floats) -> Tensor:
    """`gains` has a row for each picture or for all, and a column for each channel or for all."""
    return (images * beside(images, gains)[..., None, None]).clamp_(max=255)


def blurred(images: Tensor, sigma: float) -> Tensor:
    """By a Gaussian of `sigma` pixels."""
    rows, columns = (beside(images, _blur_matrix(side, sigma)) for side in images.shape[2:])
    return rows @ images @ columns.T


def noisy(images: Tensor, deviations: Floats, rng: np.random.Generator) -> Tensor:
    noise = beside(images, rng.standard_normal(images.shape, np.float32))
    return images.addcmul(noise, beside(images, deviations).view(-1, 1, 1, 1)).clamp_(0, 255)


def beside(images: Tensor, values: NDArray[np.floating]) -> Tensor:
    """As float32, on the images' device."""
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(images.device)


def _blur_matrix(side: int, sigma: float) -> Floats:
    distances = np.subtract.outer(np.arange(side), np.arange(side))
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (abs(distances) <= 4 * sigma)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))

"""What a real camera does to a picture, on whole batches of NCHW floats from 0 to 255.

There is no CutMix, erasing or stronger change of colour, since none helped on small sets of photos.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from hwnas.data.augmentation import Augmentation

RELIT_SHARE = 0.7  # the rest keep the true light, which may say something of the class
TINT = 0.2  # lamps differ mostly from warm to cold, and by this share of that in other ways

Floats = NDArray[np.float64]


class Framing(NamedTuple):
    """Where each augmented image lies in its picture. Points are x and y, from -1 to 1.

    Attributes:
        views: The 2x3 matrices from a point of the image to the picture.
        shifts: The middle of what the shift has left of the picture's plane.
    """

    views: Tensor
    shifts: Tensor

    @property
    def kept(self) -> tuple[Tensor, Tensor]:
        """The lowest and the highest corner of the picture's part that was not shifted out."""
        return (self.shifts - 1).clamp_min(-1), (self.shifts + 1).clamp_max(1)

    @property
    def zooms(self) -> Tensor:
        return self.views[:, :, 0].mul(self.views[:, :, 1].flip(1)).diff().abs().rsqrt()[:, 0]

    def placed(self, points: Tensor) -> Tensor:
        """Where some points of each picture are in its image."""
        inverse: Tensor = torch.linalg.inv(self.views[..., :2])
        return (points - self.views[:, None, :, 2]) @ inverse.mT

    def shown(self, height: int, width: int) -> Tensor:
        """An NHW mask of the pixels that show the picture, and not its repeated or mirrored
        edge."""
        (low, high), views = self.kept, self.views.clone()
        views[..., 2] -= (low + high) / 2
        across, down = _points(views * 2 / (high - low)[..., None], height, width).abs_().unbind(1)
        return torch.maximum(across, down) <= 1


class Moves(NamedTuple):
    """Each image's shift along its rows and its columns, and a sign of -1 where it is mirrored."""

    shifts: Tensor
    signs: Tensor

    def of(self, positions: Tensor) -> "Moves":
        return Moves(self.shifts[positions], self.signs[positions])

    def applied(self, images: Tensor) -> Tensor:
        """Shifts and mirrors NHWC images, whose edge is repeated."""
        (count, height, width, channels), device = images.shape, images.device
        rows, columns = self._sources(0, height), self._sources(1, width)
        rows += height * torch.arange(count, device=device)[:, None]
        images = images.view(-1, width, channels).index_select(0, rows.flatten())
        columns = columns[..., None] * channels + torch.arange(channels, device=device)
        index = columns.view(count, 1, -1).expand(-1, height, -1)
        return images.view(count, height, -1).gather(2, index).view(count, height, width, channels)

    def behind(self, views: Tensor, height: int, width: int) -> Framing:
        """Converts `framings` of the moved images to those of the images as they were."""
        views = views * self.signs.flip(1)[..., None]
        shifts = 2 * self.shifts.flip(1) / beside(views, np.array([width, height], float))
        views[..., 2] += shifts
        return Framing(views, shifts)

    def _sources(self, axis: int, side: int) -> Tensor:
        places = torch.arange(side, device=self.signs.device)
        places = torch.where(self.signs[:, axis, None] < 0, places.flip(0), places)
        return (places + self.shifts[:, axis, None]).clamp_(0, side - 1)


def random_moves(
    amounts: Augmentation,
    count: int,
    height: int,
    width: int,
    pictures: bool,
    rng: np.random.Generator,
) -> Moves:
    reaches = (int(amounts.share(pictures) * side) for side in (height, width))
    shifts = np.hstack([rng.integers(-reach, reach + 1, size=(count, 1)) for reach in reaches])
    signs = np.ones_like(shifts)
    for axis, mirrors in ((1, amounts.flip), (0, amounts.upside_down)):
        if mirrors:
            signs[rng.random(count) < 0.5, axis] = -1
    return Moves(torch.from_numpy(shifts), torch.from_numpy(signs))


def distorted(
    amounts: Augmentation, images: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A shuffled NCHW batch of floats from 0 to 255, which it may change in place, and its
    `framings`. The costly changes take only some of it, which also keeps the rest as sharp as
    the device's input."""
    count, channels, height, width = images.shape
    views = torch.eye(2, 3, device=images.device).repeat(count, 1, 1)
    if amounts.crop or amounts.rotation:
        half = len(images[::2])
        # A few are seen from further away, so that the mean size stays near the true one.
        kept = (1 - (amounts.crop or 0)) ** rng.uniform(-0.3, 1, half)
        degrees = (amounts.rotation or 0) * rng.uniform(-1, 1, half)
        centres = abs(1 - kept)[:, None] * rng.uniform(-1, 1, (half, 2))
        views[::2] = beside(images, framings(1 / kept, degrees, centres, width / height))
        images[::2] = reframed(images[::2], views[::2], height, width)
    if amounts.light or amounts.white_balance:
        relit = rng.random((count, 1)) < RELIT_SHARE
        gains = 1 + relit * (amounts.light or 0) * rng.uniform(-1, 1, (count, 1))
        if amounts.white_balance:
            casts = rng.uniform(-1, 1, (count, 1)) * [1, 0, -1]
            casts += TINT * rng.uniform(-1, 1, (count, channels))
            gains = gains * (1 + relit * amounts.white_balance * casts)
        images = lit(images, gains)
    if amounts.blur:
        images[1::8] = blurred(images[1::8], amounts.blur * rng.uniform(0.3, 1))
    if amounts.noise:
        images[3::8] = noisy(images[3::8], amounts.noise * rng.random(len(images[3::8])), rng)
    return images, views


def framings(zooms: Floats, degrees: Floats, centres: Floats, aspect: float) -> Floats:
    """For each camera that is nearer by `zooms`, turned by `degrees` and aimed at the x and y of
    `centres`, the 2x3 matrix from a point of its view to the picture. Both run from -1 to 1 along
    each side, so a turn must undo the `aspect`, which is the width over the height."""
    cos, sin = (f(np.radians(degrees)) / zooms for f in (np.cos, np.sin))
    rows = [[cos, -sin / aspect, centres[:, 0]], [sin * aspect, cos, centres[:, 1]]]
    return np.transpose(rows, (2, 0, 1))


def reframed(images: Tensor, matrices: Tensor, height: int, width: int) -> Tensor:
    """Resamples images through their `framings`. Beyond its edge, a picture is mirrored."""
    grid = _points(matrices, height, width).permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def _points(matrices: Tensor, height: int, width: int) -> Tensor:
    """The x and y to which each matrix takes the middle of each pixel, as NCHW."""
    x, y = ((2 * torch.arange(n, device=matrices.device) + 1) / n - 1 for n in (width, height))
    along, across, centre = matrices[:, :, None, None].unbind(-1)
    return torch.addcmul(centre, across, y[:, None]) + along * x


def lit(images: Tensor, gains: Floats) -> Tensor:
    """Scales the light. `gains` has a row a picture and a column a channel, or one for all."""
    # A whole row of gains lets the product vectorize, which three channels last do not.
    row = beside(images, gains)[..., None, None].expand(-1, images.shape[1], 1, images.shape[3])
    return (images * row.contiguous(memory_format=torch.channels_last)).clamp_(max=255)


def blurred(images: Tensor, sigma: float) -> Tensor:
    """Blurs by a Gaussian of `sigma` pixels."""
    rows, columns = (beside(images, _blur_matrix(side, sigma)) for side in images.shape[2:])
    return rows @ images.contiguous() @ columns.T


def noisy(images: Tensor, deviations: Floats, rng: np.random.Generator) -> Tensor:
    noise = beside(images, rng.standard_normal(images.shape, np.float32))
    return images.addcmul(noise, beside(images, deviations).view(-1, 1, 1, 1)).clamp_(0, 255)


def beside(images: Tensor, values: NDArray[np.floating]) -> Tensor:
    """The values as a float32 tensor on the images' device."""
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(images.device)


def _blur_matrix(side: int, sigma: float) -> Floats:
    distances = np.arange(side)
    profile = np.exp(-0.5 * (distances / sigma) ** 2) * (distances <= 4 * sigma)
    weights = profile[abs(distances[:, None] - distances)]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))

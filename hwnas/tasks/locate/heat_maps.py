"""What a network learns to give: for each class, a map with a Gaussian on each object's centre."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from hwnas.data.batches import Batch
from hwnas.tasks.locate.decoding import CHUNK_VALUES, PRIOR, Grid

SPREAD, LEAST_SPREAD = 1 / 6, 0.5  # a Gaussian's deviation: of its box's side, and in cells
LEAST_SHOWN = 0.25  # of a box. With less of it in the image, it is no object


def presented(batch: Batch) -> Batch:
    """Moves a batch's boxes as its pictures were moved, and cuts them to what is shown. Whatever
    lies beyond a picture's edge becomes black, since a mirrored object would have no label."""
    framing, targets = batch.framing, batch.targets
    if framing is None or targets is None:
        return batch
    labels, centres, reaches = targets[..., 0], 2 * targets[..., 1:3] - 1, targets[..., 3:]
    low, high = (corner[:, None] for corner in framing.kept)
    centres, reaches, first = _cut(centres, reaches, low, high)
    reaches, edge = reaches * framing.zooms[:, None, None], torch.ones_like(low)
    centres, reaches, second = _cut(framing.placed(centres), reaches, -edge, edge)
    labels = labels.where(first * second >= LEAST_SHOWN, -1)
    return replace(
        batch,
        images=batch.images * framing.shown(*batch.images.shape[2:])[:, None],
        targets=torch.cat([labels[..., None], (centres + 1) / 2, reaches], -1),
        framing=None,
    )


def _cut(centres: Tensor, reaches: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, ...]:
    """The parts of boxes between two corners, and the share of each box that they are."""
    start, end = torch.maximum(centres - reaches, low), torch.minimum(centres + reaches, high)
    left = (end - start) / 2
    shares = (left / reaches).where(reaches > 0, (left >= 0).to(left)).clamp_min(0)
    return (start + end) / 2, left.clamp_min(0), shares.prod(-1)


def heat_maps(targets: Tensor, grid: Grid, radius: float) -> Tensor:
    """NHWC maps that are 1 in the cell of each object's centre."""
    pictures, rows = (targets[..., 0] >= 0).nonzero(as_tuple=True)
    objects, classes, cells = targets[pictures, rows], len(grid.reaches), grid.rows * grid.columns
    sizes = objects[:, 3:].where(objects[:, 3:].any(1, keepdim=True), 2 * radius)
    across, down = (
        _profiles(objects[:, 1 + axis], sizes[:, axis], side)
        for axis, side in enumerate((grid.columns, grid.rows))
    )
    maps, owners = targets.new_zeros(len(targets) * classes, cells), pictures * classes
    owners, step = owners + objects[:, 0].long(), max(1, CHUNK_VALUES // cells)
    for some in (slice(first, first + step) for first in range(0, len(objects), step)):
        bumps = (down[some, :, None] * across[some, None]).flatten(1)
        maps.scatter_reduce_(0, owners[some, None].expand_as(bumps), bumps, "amax")
    return maps.view(len(targets), classes, grid.rows, grid.columns).movedim(1, -1)


def _profiles(centres: Tensor, sizes: Tensor, side: int) -> Tensor:
    apart = torch.arange(side, device=centres.device) + 0.5 - side * centres[:, None]
    squares = (apart / (SPREAD * side * sizes[:, None]).clamp_min(LEAST_SPREAD)).square()
    # The limit keeps subnormal numbers, which are slow, out of the products.
    return (squares - squares.amin(1, keepdim=True)).clamp_max(40).mul(-0.5).exp()


def focal_loss(heat: Tensor, wanted: Tensor) -> Tensor:
    """The quality focal loss (Li et al., 2020): cross-entropy against soft targets, weighted by
    the squared error, so that the many empty cells count for little."""
    logits = heat.float() + PRIOR
    losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return ((logits.sigmoid() - wanted).square() * losses).sum() / wanted.sum().clamp_min(1)


def distance(exact: Tensor, rounded: Tensor) -> float:
    """The squared difference of the confidences, as a share of their squares. Empty cells hardly
    count, so the integer range goes to the peaks."""
    first, second = ((one.double() + PRIOR).sigmoid().flatten(1) for one in (exact, rounded))
    energy = 1 + (first.square() + second.square()).sum(1)
    return float(((first - second).square().sum(1) / energy).mean())

"""What the training pictures say about the grid that their objects need, and about the changes
that leave those objects as they could be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hwnas.data.dataset import Examples
from hwnas.support.seeding import generator
from hwnas.tasks.locate.decoding import Floats
from hwnas.tasks.locate.matching import sizes_of

MOST_PICTURES, MOST_OBJECTS = 1000, 20_000
SMALL, NEAR = 0.1, 0.05  # the quantiles that count as a small object and a near neighbour
RADII = 0.01, 0.05
CELLS, MOST_OUTPUTS = (6, 64), 16_384
CELLS_AN_OBJECT, CELLS_A_GAP, MOST_CELLS_AN_OBJECT = 1.5, 2.0, 4.0
SPACING_OF_SIZE, SPACING_OF_GAP = 0.4, 0.7
CROWDED = 0.005  # the share of objects beside one of another class
CROP, MOST_CROPS, NEIGHBOURS, FEWEST_CROPS = 12, 600, 3, 4
# The axis, the least share of mirrored neighbours, and the least correlation with the nearest.
# Most things look right from either side, and few upside down, so that needs clear evidence.
SYMMETRIC = {"flip": (2, 0.2, -1.0), "upside_down": (1, 0.3, 0.7)}
RECOGNIZED, LOST = 0.6, 0.15
GENTLE = {"light": 0.3, "white_balance": 0.07}  # classes may differ in brightness or colour alone


class Survey:
    """The objects of a sample of the examples, with the way from each to its neighbours."""

    def __init__(self, examples: Examples, classes: int) -> None:
        assert examples.targets is not None
        counts = (examples.targets[..., 0] >= 0).sum(1)
        self.most_objects = int(counts.max())
        order = generator(0, "survey").permutation(np.flatnonzero(counts))[:MOST_PICTURES]
        order = order[counts[order].cumsum() - counts[order] < MOST_OBJECTS]
        some = examples.subset(np.isin(np.arange(len(examples)), order))
        assert some.targets is not None
        self._examples, self._classes = some, classes
        self._pictures, rows = np.nonzero(some.targets[..., 0] >= 0)
        self._objects = some.targets[self._pictures, rows].astype(float)
        self._labels = self._objects[:, 0].astype(int)
        height, width, _ = some.shape
        self._sides = np.array([width, height]) / max(width, height)

    def _gaps(self, units: Floats, alike: bool = True) -> Floats:
        """How far each object's nearest neighbour is, of its class or else of another. That is the
        longer of the ways across and down, in each object's `units`."""
        gaps = np.full(len(self._objects), np.inf)
        units = np.broadcast_to(units, (len(gaps), 2))
        for own in np.split(np.arange(len(gaps)), np.flatnonzero(np.diff(self._pictures)) + 1):
            centres, labels = self._objects[own, 1:3], self._labels[own]
            apart = (abs(centres[:, None] - centres) / units[own, None]).max(-1)
            counts = ((labels[:, None] == labels) == alike) & ~np.eye(len(own), dtype=bool)
            gaps[own] = apart.min(1, where=counts, initial=np.inf)
        return gaps

    def radius(self) -> float:
        """Half the usual way from a point to the next, within `RADII`."""
        return round(float(np.clip(_quantile(self._gaps(np.ones(2)), 0.5) / 2, *RADII)), 3)

    def cells(self, radius: float) -> int:
        """Enough to place the small objects of each class, and to part near neighbours."""
        sides = (sizes_of(self._objects, radius) * self._sides).min(1)
        small = min(_quantile(sides[self._labels == k], 0.5) for k in range(self._classes))
        small = min(small, _quantile(sides, SMALL))
        to_part = CELLS_A_GAP / max(_quantile(self._gaps(1 / self._sides), NEAR), 1e-6)
        wanted = max(CELLS_AN_OBJECT / small, min(to_part, MOST_CELLS_AN_OBJECT / small))
        most = max(self._examples.shape[:2]) / 2, (MOST_OUTPUTS / self._classes) ** 0.5, CELLS[1]
        return max(CELLS[0], round(min(wanted, *most)))

    def spacing(self, radius: float) -> list[list[float]]:
        """For each class, the way across and down within which a second centre is unlikely."""
        sizes, usual = sizes_of(self._objects, radius), np.zeros((self._classes, 2))
        for label in np.unique(self._labels):
            usual[label] = np.median(sizes[self._labels == label], 0)
        gaps = self._gaps(usual[self._labels])
        near = [_quantile(gaps[self._labels == label], NEAR) for label in range(self._classes)]
        shares = np.minimum(SPACING_OF_SIZE, SPACING_OF_GAP * np.array(near))
        return [*(usual * shares[:, None]).round(3).tolist()]

    def is_exclusive(self, cells: int) -> bool:
        """Whether objects of two classes hardly ever lie in neighbouring cells."""
        return bool(np.mean(self._gaps(1 / self._sides, alike=False) < 2 / cells) <= CROWDED)

    def safe_changes(self, usual: Mapping[str, Any], radius: float) -> dict[str, Any]:
        """Zooms stay within the sizes that a class has, since size may be what tells it apart.
        Pictures are mirrored only where the objects' own pixels show that to be harmless."""
        sizes = np.log(sizes_of(self._objects, radius)).mean(1)
        means = np.bincount(self._labels, sizes) / np.bincount(self._labels).clip(1)
        spread = float(np.std(sizes - means[self._labels]))
        changes = {name: usual[name] for name in ("rotation", "blur", "noise")} | GENTLE
        changes["crop"] = round(min(max(1.5 * spread, 0.1), usual["crop"]), 2)
        crops = self._crops(radius)
        return changes | {name: _is_symmetric(*crops, *rule) for name, rule in SYMMETRIC.items()}

    def _crops(self, radius: float) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
        """Small pictures of some objects of each class, with their classes and groups."""
        order = generator(0, "crops").permutation(len(self._objects))
        each = max(MOST_CROPS // self._classes, 2 * FEWEST_CROPS)
        chosen = np.concatenate(
            [order[self._labels[order] == k][:each] for k in range(self._classes)]
        )
        height, width, _ = self._examples.shape
        reaches, crops = sizes_of(self._objects, radius) / 2, []
        for i in chosen:
            centre, reach = self._objects[i, 1:3], reaches[i]
            box = np.r_[centre - reach, centre + reach].clip(0, 1) * [width, height, width, height]
            pixels = self._examples.images(self._pictures[i : i + 1])[0]
            picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
            crops.append(picture.resize((CROP, CROP), Image.Resampling.BILINEAR, tuple(box)))
        groups = self._examples.group_numbers[self._pictures[chosen]]
        return np.array(crops, np.float32), self._labels[chosen], groups


def _quantile(values: Floats, share: float) -> float:
    return float(np.quantile(values, share, method="lower")) if len(values) else np.inf


def _is_symmetric(
    crops: Floats,
    labels: NDArray[np.int64],
    groups: NDArray[np.int64],
    axis: int,
    share: float,
    correlation: float,
) -> bool:
    """Whether mirrored objects look like other groups' objects about as much as the originals do,
    and are taken for their own class as often. A left arrow fails that, with or without a class of
    right arrows, and so do classes that so few pixels cannot tell apart."""
    centred = crops - crops.mean(tuple(range(1, crops.ndim)), keepdims=True)
    rows, mirrored = (one.reshape(len(crops), -1) for one in (centred, np.flip(centred, axis)))
    lengths = np.linalg.norm(rows, axis=1) + 1e-6
    plain, turned = (
        np.where(groups[:, None] == groups, -np.inf, one @ rows.T / np.outer(lengths, lengths))
        for one in (rows, mirrored)
    )
    nearest = np.argsort(-np.hstack([plain, turned]))[:, :NEIGHBOURS]
    # A symmetric object is as near to both, whichever rounding puts first.
    is_mirror = (nearest >= len(crops)).mean(1) + np.isclose(plain.max(1), turned.max(1), 0.01) / 2
    before, after = (labels[one.argmax(1)] == labels for one in (plain, turned))
    for own in (labels == label for label in np.unique(labels)):
        lost = before[own].mean() - after[own].mean()
        is_lost = after[own].mean() < RECOGNIZED or lost > LOST
        if own.sum() >= FEWEST_CROPS and (is_lost or is_mirror[own].mean() < share):
            return False
    return len(np.unique(groups)) >= FEWEST_CROPS and np.median(turned.max(1)) >= correlation

"""Pictures of a tray with red squares and blue discs, labelled as YOLO saves them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

NAMES, SIZE, REACH = ("nut", 'wa"sher'), (64, 48), 5


def tray(rng, count):
    """A picture, and a row of targets for each object."""
    picture = Image.fromarray(rng.integers(60, 110, (*SIZE[::-1], 3), np.uint8))
    slots, rows = rng.permutation(12)[:count], []
    for slot, label in zip(slots, rng.integers(2, size=count), strict=True):
        centre = 16 * np.array([slot % 4, slot // 4]) + 8 + rng.integers(-2, 3, 2)
        box, draw = [*(centre - REACH), *(centre + REACH - 1)], ImageDraw.Draw(picture)
        draw.ellipse(box, "#3050ff") if label else draw.rectangle(box, "#ff4030")
        rows.append([label, *centre / SIZE, *2 * REACH / np.array(SIZE)])
    return picture, rows


def trays(folder="parts", count=120, seed=0):
    rng, root = np.random.default_rng(seed), Path(folder)
    for part in ("images", "labels"):
        (root / part).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(NAMES))
    for index in range(count):
        picture, rows = tray(rng, index % 6)
        picture.save(root / f"images/{index}.png")
        (root / f"labels/{index}.txt").write_text("\n".join(" ".join(map(str, r)) for r in rows))
    return root

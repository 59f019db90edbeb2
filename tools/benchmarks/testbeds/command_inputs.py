"""The made-up inputs of the benchmark `commands`, small and large."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm.file import serialize


class Amounts(NamedTuple):
    photos: int  # of each of three classes
    values: int  # of a table's last knob
    trials: int
    blocks: int
    probes: int


SIZES = {"small": Amounts(30, 2, 200, 2, 12), "large": Amounts(500, 40, 2000, 30, 100)}
SWEEP = """method: grid
parameters: {seed_everything: {values: [0, 1, 2]}}
command: [hwnas, fit, --config, table, "${args}"]
"""


def write_photos(folder: Path, each: int, seed: int) -> None:
    """Smooth random pictures in three classes, which differ in their strongest colour."""
    rng = np.random.default_rng(seed)
    for label, take in product(range(3), range(each)):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(160, size=(6, 8, 3)) + 90 * np.eye(3)[label]
        picture = Image.fromarray(pixels.astype(np.uint8)).resize(
            (320, 240), Image.Resampling.BICUBIC
        )
        picture.save(folder / f"class{label}" / f"take{take}.jpg")


def write_table(path: Path, values: int) -> None:
    """Known results for four knobs. The last has so many values, and the others have five."""
    rng, lines = np.random.default_rng(0), ["a,b,c,d,accuracy,macs_count"]
    for knobs in product(range(5), range(5), range(5), range(values)):
        size = sum(knobs[:3]) + 4 * knobs[3] / values
        accuracy = 0.5 + size / 50 + rng.normal(0, 0.01)
        lines.append(",".join(map(str, (*knobs, round(accuracy, 4), round(1e5 * (1 + size))))))
    path.write_text("\n".join(lines))


def write_model(path: Path, blocks: int) -> None:
    """An untrained int8 network of so many blocks. The first has next to no weights."""
    network = Architecture((Block("plain", 32),) * blocks, TaskShape(Shape(16, 16, 3), 3))
    path.write_bytes(serialize(untrained(lower(network))))


def write_inputs(work: Path) -> None:
    if (done := work / "inputs.done").exists():
        return
    for size, amounts in SIZES.items():
        write_photos(work / f"photos-{size}", amounts.photos, seed=1)
        write_photos(work / f"new-{size}", amounts.photos, seed=2)
        write_table(work / f"table-{size}.csv", amounts.values)
        write_model(work / f"model-{size}.tflite", amounts.blocks)
    (work / "sweep.yaml").write_text(SWEEP)
    done.touch()

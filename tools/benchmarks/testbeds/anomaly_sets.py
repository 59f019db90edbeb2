"""Public sets for anomaly detection, laid out as a user would have them."""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

KEYS = {"fan": ["--data.rate=200"], "valves": [], "tiles": []}
SOURCES = {
    "fan": "fanrepo/datasets/ceiling-fan",  # ShawnHymel/tinyml-example-anomaly-detection
    "valves": "skab/data",  # waico/SKAB
    "tiles": "magnetic_tiles",  # abin24/Magnetic-tile-defect-datasets.
}


def prepared(name: str, work: Path) -> Path:
    folder, source = work / f"anomaly-{name}", work / SOURCES[name]
    if not folder.exists():
        if not source.exists():
            sys.exit(f"{source} is missing. docs/benchmarks/anomaly.md says what it holds.")
        {"fan": _fan, "valves": _valves, "tiles": _tiles}[name](source, folder)
    return folder


def _fan(source: Path, folder: Path) -> None:
    """Off and three speeds are normal, and a weight on one blade is the fault. The method was
    designed on the first third of each recording session, so the test has only the last quarter."""
    for home in source.glob("fan_0_*_weight"):
        _, _, speed, weight, _ = home.name.split("_")
        files = sorted(home.glob("*.csv"))
        for number, file in enumerate(files):
            split = "test" if 4 * number >= 3 * len(files) else "train"
            if weight == "0" or split == "test":
                label = f"normal/{speed}" if weight == "0" else f"weight_{speed}"
                (folder / split / label).mkdir(parents=True, exist_ok=True)
                shutil.copy(file, folder / split / label)


def _valves(source: Path, folder: Path) -> None:
    """A pump's 20 runs, in each of which a valve is closed for a while. A column marks that."""
    for name in ("valve1", "valve2"):
        shutil.copytree(source / name, folder / name)


def _tiles(source: Path, folder: Path) -> None:
    """Photos of one size may be exposures of one tile, so each size is a folder. Two sizes in five
    are for the test, and the method was designed on the others."""
    for home in sorted(source.glob("MT_*")):
        by_size, label = defaultdict(list), home.name[3:].lower().replace("free", "good")
        for file in sorted(home.glob("Imgs/*.jpg")):
            by_size[Image.open(file).size].append(file)
        for number, size in enumerate(np.random.default_rng(0).permutation(sorted(by_size))):
            split = "test" if number % 5 in (1, 3) else "train"
            if label == "good" or split == "test":
                (place := folder / split / label / f"size{number}").mkdir(parents=True)
                for file in by_size[tuple(size)]:
                    Image.open(file).resize((192, 192)).save(place / file.name, quality=95)

"""Public sets for anomaly detection, laid out as a user would have them."""

import shutil
import sys
from pathlib import Path

KEYS = {"fan": ["--data.rate=200"], "valves": [], "cells": []}
SOURCES = {
    "fan": "fanrepo/datasets/ceiling-fan",  # ShawnHymel/tinyml-example-anomaly-detection
    "valves": "skab/data",  # waico/SKAB
    "cells": "elpv/src/elpv_dataset/data",  # zae-bayern/elpv-dataset
}


def prepared(name: str, work: Path) -> Path:
    folder, source = work / f"anomaly-{name}", work / SOURCES[name]
    if not folder.exists():
        if not source.exists():
            sys.exit(f"{source} is missing. tools/bench anomaly --help says what it holds.")
        {"fan": _fan, "valves": _valves, "cells": _cells}[name](source, folder)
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


def _cells(source: Path, folder: Path) -> None:
    """Every second solar cell of those that were rated surely sound or surely defective. The two
    sorts of silicon are the modes."""
    for line in (source / "labels.csv").read_text().splitlines()[::2]:
        file, chance, sort = line.split()
        if label := {"0.0": f"good/{sort}", "1.0": f"defective_{sort}"}.get(chance):
            (folder / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(source / file, folder / label)

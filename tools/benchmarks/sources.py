"""Which sources the audit finds in data sets, with no key.

    tools/bench sources [PATH...]

The shared sets come first. MotionSense is also read without its splits, and then with bare numbers
for names, so that only the recordings can give its people away.
"""

import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import hwnas.data
from hwnas.data.readers import reader_for

from .common import data_file, print_table

SHARED = (
    "sounds/spoken_digits.zip",
    "sensors/motionsense.zip",
    "sensors/gestures_edge_impulse.zip",
    "images/trashnet.zip",
)


def motions_without_splits(work: Path) -> Iterator[Path]:
    shutil.unpack_archive(data_file("sensors/motionsense.zip"), work / "unpacked")
    for name, dropped in (("motionsense_unsplit", "$^"), ("motionsense_numbers", "subject|trial")):
        for file in (work / "unpacked").rglob("*.csv"):
            (folder := work / name / file.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / re.sub(dropped, "", file.name))
        yield work / name


def row(path: Path) -> list[object]:
    splits = getattr(hwnas.data, reader_for(path))(str(path)).splits
    if not (subjects := splits.subjects):
        return [path.name, "none", "", ""]
    own = [subjects.among(positions) for positions in splits.positions.values()]
    shared = sum(map(len, own)) - len({name for names in own for name in names})
    counts = ", ".join(f"{s} {len(n)}" for s, n in zip(splits.positions, own, strict=True))
    return [path.name, subjects.field.place, counts, shared]


if __name__ == "__main__":
    with TemporaryDirectory() as work:
        paths = [*map(data_file, SHARED), *motions_without_splits(Path(work))]
        rows = [row(path) for path in (*paths, *map(Path, sys.argv[1:]))]
    print_table(["Data", "Found by", "Sources", "In two splits"], rows)

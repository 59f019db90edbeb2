"""How fast sensor files are read.

    tools/bench tables [--rows 100000]

To time another checkout, put it first on PYTHONPATH. The first reading includes the import of the
library that reads tables, and the others are each the best of three.
"""

import argparse
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import hwnas
from hwnas.data import SensorFolder

RATE = 50
SPELLINGS = {
    "ISO 8601": "%Y-%m-%dT%H:%M:%S.%f",
    "month first": "%m/%d/%Y %I:%M:%S.%f %p",
    "day first": "%d.%m.%Y %H:%M:%S.%f",
    "month's name": "%d-%b-%Y %H:%M:%S.%f",
    "time of day": "%H:%M:%S.%f",
    "milliseconds": None,
}


def write_log(path: Path, rows: int, spelling: str | None) -> Path:
    values, start = np.random.default_rng(0).normal(size=(rows, 3)), datetime(2024, 3, 14, 10)
    lines = ["timestamp,ax,ay,az"]
    for row, (x, y, z) in enumerate(values):
        moment = start + timedelta(seconds=row / RATE)
        clock = moment.strftime(spelling) if spelling else 1000 * row // RATE
        lines.append(f"{clock},{x:.3f},{y:.3f},{z:.3f}")
    path.write_text("\n".join(lines) + "\n")
    return path


def seconds_to_read(paths: list[Path]) -> float:
    start = time.perf_counter()
    logs = [SensorFolder(str(path)).read_logs([str(path)], {})[str(path)] for path in paths]
    seconds = time.perf_counter() - start
    rates = [log.rate for log in logs]
    assert np.allclose(rates, RATE), rates[0]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    print(f"Seconds to read {rows:,} rows with {Path(hwnas.__file__).parent}")
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            name: [write_log(Path(folder, f"{number}.csv"), rows, spelling)]
            for number, (name, spelling) in enumerate(SPELLINGS.items())
        }
        cases["files of 100 rows"] = [write_log(Path(folder, "a.csv"), 100, None)] * (rows // 100)
        print(f"{'ISO 8601, first':20}{seconds_to_read(cases['ISO 8601']):7.3f}")
        for name, paths in cases.items():
            print(f"{name:20}{min(seconds_to_read(paths) for _ in range(3)):7.3f}")


if __name__ == "__main__":
    main()

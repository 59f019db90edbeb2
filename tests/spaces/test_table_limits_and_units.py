import subprocess
import sys
from pathlib import Path

import pytest

from hwnas import HwnasError
from hwnas.spaces import Table


def costs(title, cells, **options):
    rows = "".join(f"{index};0.5;{cell}\n" for index, cell in enumerate(cells))
    Path("t.csv").write_text(f"width;accuracy;{title}\n{rows}", encoding="utf-8")
    table = Table("t.csv", **options)
    return [table.costs(leaf).get(title) for leaf in table.leaves()]


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("latency", ["10.5 ms", "3ms", "4 MS"], [10.5, 3, 4]),
        ("latency", ["10.5 ms", "1.2 s", "800 µs", "7 ms", "2"], [10.5, 1200, 0.8, 7, 2]),
        ("Latency (ms)", ["1 s", "2 s"], [1000, 2000]),
        ("flash_kb", ["1.5 MB", "512 B"], [1536, 0.5]),
        ("macs_count", ["1.5M", "2 M", "300K"], [1.5, 2, 0.3]),
        ("gpu", ["1080 Ti", "2080 Ti"], [None, None]),
    ],
)
def test_a_cost_with_its_unit_in_each_cell(title, cells, expected):
    assert costs(title, cells) == expected


def test_units_that_measure_different_things_are_named_and_units_can_be_left_out():
    with pytest.raises(HwnasError, match=r"row 4: .* is in kb, but the column is in ms"):
        costs("cost", ["1 ms", "2 ms", "3 kB"])
    assert costs("cost", ["1 ms", "2 ms", "3 kB"], units=False) == [None] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_millions_of_rows_are_refused_within_a_gigabyte():
    Path("t.csv").write_text("a,b,accuracy\n" + "12,3,0.55\n" * 6_500_000)
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)\n"
        "from hwnas.spaces import Table; Table('t.csv')"
    )
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "more than the limit of 200,000 rows" in errors.splitlines()[-1]

"""Logs whose rows, columns or clocks are easily taken for something else."""

from pathlib import Path

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.data import EdgeImpulse, SensorFolder
from hwnas.data.sensors.files import read_recording
from tests.signals.recordings import motions
from tests.signals.test_clocks import NOISE, ROWS, VALUES, assert_clean, log_with
from tests.signals.test_takes import write

XYZ = [",".join(map(str, row)) for row in VALUES.tolist()]


def log_of(header, row, rate=None, **options):
    write("log.csv", "\n".join([header, *map(row, ROWS)]))
    return read_recording("log.csv", rate, **options)


@pytest.mark.parametrize("step", [0.0625, 0.25, 1, 16, 2000, 20_000])
def test_an_exports_timestamp_is_in_milliseconds(step):
    rows = "".join(f"{i * step},{XYZ[i]}\n" for i in ROWS)
    for name in ("lift.0", "lift.1", "lift.2", "tap.0", "tap.1", "tap.2"):
        write(file := f"export/training/{name}.csv", "timestamp,ax,ay,az\n" + rows)
    assert [*EdgeImpulse("export").read().sizes] == [f"{1000 / step:.3g} Hz"]
    assert_clean(read_recording(file, 50), 1000 / step)


@pytest.mark.parametrize(
    ("every", "first"), [(50, 0), (50, 20), (2, 1), (300, 0)], ids=["1 Hz", "late", "half", "once"]
)
@pytest.mark.parametrize("columns", [None, ["ax", "ay", "az", "temp"]])
def test_a_slower_sensor_keeps_its_last_value(every, first, columns):
    def row(i):
        return f"{20 * i},{XYZ[i]}," + f"{i}.5" * (i % every == first)

    log = log_of("time_ms,ax,ay,az,temp", row, columns=columns)
    assert log.rate == pytest.approx(50)
    held = [max(i - first, 0) // every * every + first + 0.5 for i in ROWS]
    np.testing.assert_array_equal(log.values, np.c_[VALUES, held])


def test_a_column_that_would_cost_most_rows_is_refused():
    def row(i):
        return f"{20 * i},{XYZ[i]}," + f"{NOISE[i]}" * (i > 250)

    with pytest.raises(HwnasError, match=r"'speed' has no value in most rows.* data\.columns"):
        log_of("time_ms,ax,ay,az,speed", row)
    assert_clean(log_of("time_ms,ax,ay,az,speed", row, columns=["ax", "ay", "az"]), 50)


def test_sensors_with_rows_and_columns_of_their_own_are_one_sample():
    log = log_of("time_ms,ax,ay,az,gx,gy,gz", lambda i: f"{20 * i},{XYZ[i]},,,\n{20 * i},,,,{XYZ[-i]}")  # fmt: skip
    assert log.rate == pytest.approx(50)
    np.testing.assert_array_equal(log.values, np.c_[VALUES, VALUES[[-i for i in ROWS]]])


@pytest.mark.parametrize(
    ("title", "names", "turns"),
    [("kind", ("ACC", "GYR"), "01"), ("kind", ("ACC", "MAG"), "00001"),
     ("sensor_id", "12", "01"), ("node", "12", "000111")],
)  # fmt: skip
def test_sensors_that_share_columns_are_refused(title, names, turns):
    def row(i):
        own = int(turns[i % len(turns)])
        return f"{20 * i},{names[own]},{VALUES[i, 0] + 40 * own:.3f}"

    with pytest.raises(HwnasError, match=f"take turns between {names[0]} and {names[1]}"):
        log_of(f"time_ms,{title},x", row)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("status", lambda i: "ok" if NOISE[i] > 0 else "weak"),
        ("side", lambda i: "up" if VALUES[i, 0] > 0 else "down"),
        ("seq", lambda i: i % 4),
        ("id", lambda i: round(1000 * abs(NOISE[i]))),
        ("n", lambda i: i),
        ("class_id", lambda i: i // 100 - 1),
    ],
)
def test_a_status_or_an_index_is_neither_a_channel_nor_another_sensor(title, cell):
    assert_clean(log_with(f"time_ms,{title}", lambda i: f"{20 * i},{cell(i)}"), 50)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("Id", lambda i: round(NOISE[i], 3)),
        ("Id", lambda i: round(100 * NOISE[i])),
        ("N", lambda i: round(NOISE[i], 3)),
        ("count", lambda i: round(50 + 9 * NOISE[i])),
        ("T", lambda i: round(21 + NOISE[i] / 10, 2)),
        ("T", lambda i: round(21 + i // 20 / 10, 1)),
        ("t", lambda i: round(21 + NOISE[i] / 10, 2)),
    ],
)
def test_a_measurement_under_the_title_of_an_index_or_a_time_is_a_channel(title, cell):
    log = log_with(title, cell, 50)
    assert log.channels == [title, "ax", "ay", "az"] and log.times is None


@pytest.mark.parametrize(
    ("mark", "separator"), [("# ", " "), ("% ", " "), ("# ", "\t"), ("#", " ")]
)
def test_a_header_may_be_a_comment(mark, separator):
    header = mark + separator.join(["time", "ax", "ay", "az"])
    log = log_of(header, lambda i: f"{i / 50},{XYZ[i]}".replace(",", separator))
    assert_clean(log, 50)
    assert log.channels == ["ax", "ay", "az"]


@pytest.mark.parametrize("header", ["user,activity,timestamp,ax,ay,az", ""])
def test_rows_may_end_in_a_semicolon(header):
    assert_clean(
        log_of(header, lambda i: f"33,Jogging,{49 * 10**12 + 5 * 10**7 * i},{XYZ[i]};"), 20
    )


@pytest.mark.parametrize(
    "name", ["classes.csv", "lookup.csv", "subjects.csv", "slow/index.csv", "data_info.csv"]
)
def test_a_table_beside_the_recordings_is_skipped_and_named(name):
    clean = SensorFolder(motions()).dataset.digest()
    tables = {
        "subjects.csv": "code,weight\n1,70.5\n2,?\n3,61.5\n",
        "slow/index.csv": "file,date,weight\n0.csv,2024-03-04,6.5\n1.csv,2024-03-05,7.5\n",
        "data_info.csv": "code,weight\n1,70.5\n2,80.5\n",
    }
    write(Path("motions", name), tables.get(name, "id,name\n0,idle\n1,slow\n"))
    data = SensorFolder("motions")
    assert data.dataset.digest() == clean and [*data.splits.source.skipped] == [name]


def test_a_folder_without_a_sensor_says_what_it_has():
    write("logs/a.csv", "id,name\n0,idle\n1,slow\n")
    with pytest.raises(HwnasError, match="no column of numbers from a sensor: id, name"):
        SensorFolder("logs").read()


def test_runs_of_release_0_5_keep_their_reading():
    def read(header, row):
        return log_of(header, row, as_in_0_5=True)

    assert_clean(read("time,ax,ay,az", lambda i: f"{5 * i},{XYZ[i]}"), 200)
    assert_clean(read("time,ax,ay,az", lambda i: f"{17 * 10**14 + 10**6 * i},{XYZ[i]}"), 1000)
    assert_clean(read("time_ms,Id,ax,ay,az", lambda i: f"{20 * i},{NOISE[i]},{XYZ[i]}"), 50)
    halved = read("time_ms,ax,ay,az,temp", lambda i: f"{20 * i},{XYZ[i]}," + "21.5" * (i % 2))
    assert halved.rate == pytest.approx(25)

"""The labelling of values: where they come from, and that splits do not leak."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hwnas
from hwnas import HwnasError
from hwnas.data import Arrays, EdgeImpulse, ImageFolder, ModelInput, SensorFolder, SoundFolder
from hwnas.data.layouts.other_tasks import require_classes
from hwnas.data.layouts.value_names import values_in_names
from hwnas.data.sensors.kind import Sensors
from tests.signals.recordings import motion, save, save_log, tone
from tests.tasks.gauges import dials

READERS = {"png": ImageFolder, "wav": SoundFolder, "csv": SensorFolder}
VALUES = [1.5 + 2 * n for n in range(12)]


def example(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith("png"):
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(8, 8), dtype="u1")).save(
            path
        )
    elif path.endswith("wav"):
        save(path, tone(300 + 50 * seed))
    else:
        save_log(path, motion(1, seconds=1, seed=seed))


def read(reader):
    """The values' title, and each example's by its name."""
    source = reader.splits.source
    assert reader.dataset.labelling == "values"
    values = np.concatenate([split.targets[:, 0] for split in source.given.values()]).tolist()
    return source.class_names[0], dict(zip(source.names or range(len(values)), values, strict=True))


def sheet(header, row, suffix="png", count=12):
    for n in range(count):
        example(f"data/x{n}.{suffix}", n)
    lines = [
        header,
        *(row.format(f=f"x{n}.{suffix}", v=VALUES[n], n=n, w=n * 2 + 1) for n in range(count)),
    ]
    Path("data/sheet.csv").write_text("\r\n".join(lines), "utf-8-sig")


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("name", ["{v}_take", "{v}/take", "fan_{v}rpm_3", "2024-03-01_7_value={v}"])
def test_values_in_names_need_no_key(suffix, name):
    names = {f"{name.format(v=value)}.{suffix}": value for value in VALUES}
    for seed, own in enumerate(names):
        example(f"data/{own}", seed)
    assert read(READERS[suffix]("data")) == ("value (rpm)" if "rpm" in name else "value", names)
    with pytest.raises(HwnasError, match="--task=Regress"):
        READERS[suffix]("data").labelled("classes").splits  # noqa: B018


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("img-{v}.5.jpg", "{v}.5"), ("img_-{v},5.jpg", "-{v}.5"), ("{v}_0_{n}.jpg", "{v}"),
        ("{n}_{v}.jpg", "{v}"), ("{v}/img_{n}.jpg", "{v}"), ("{w}/{v}.5_{n}.jpg", "{v}.5"),
        ("{v}.5_{w}.2.jpg", "could be"), ("img_{n}.jpg", None), ("v{v}.2_{n}.jpg", None),
        ("shot 2024-03-0{v} at 10.1{w}.22.jpg", None),
    ],
)  # fmt: skip
def test_which_number_of_a_name_is_the_value(pattern, found):
    parts = [{"n": 100 + n, "v": 1 + n % 4, "w": n % 3} for n in range(12)]
    names = {str(i): pattern.format(**own) for i, own in enumerate(parts)}
    if found == "could be":
        with pytest.raises(HwnasError, match=r"could be 1\.5, 0\.2"):
            values_in_names(names, "data")
        return
    wanted = [float(found.format(**own)) for own in parts] if found else []
    assert [one.value for one in values_in_names(names, "data").values()] == wanted


@pytest.mark.parametrize(
    ("header", "row", "title", "suffix", "path"),
    [
        ("file,value", "{f},{v}", "value", "wav", "data"),
        ("file,value,size", "{f},{v},{w}", "value", "csv", "data"),
        ("file,value_kg", "{f},{v}", "value (kg)", "csv", "data/sheet.csv"),
        ("Value [°C];File", "{w},5;{f}", "value (°C)", "png", "data"),
        ("file,value", '{f},"{w},5 %"', "value (%)", "png", "data/sheet.csv"),
        ("nr,image,weight (g)", "{n},{f},{v}g", "value (g)", "png", None),
    ],
)
def test_values_in_a_sheet(header, row, title, suffix, path):
    sheet(header, row, suffix)
    reader = READERS[suffix](path) if path else ImageFolder("data").labelled("values")
    assert read(reader) == (title, {f"x{n}.{suffix}": v for n, v in enumerate(VALUES)})


@pytest.mark.parametrize(
    ("header", "row", "last", "message"),
    [
        ("file,value", "{f},{v} kg", "x0.png,3 g", "row 14.*but the column is in kg"),
        ("file,value", "{f},{v}", "x0.png,heavy", "row 14.*not a finite number"),
        ("file,value", "{f},{v}", "x0.png,3", "two values, 1.5 and 3"),
        ("file,value", "{f},{v}e31", "", "below 1e"),
        ("file,width,height", "{f},{v},{w}", "", "which of width, height"),
        ("file,value,low,high", "{f},{v},0,30", "", "answers of hwnas predict"),
        ("file,kind", "{f},cat", "", "has no values"),
    ],
)
def test_a_bad_sheet_is_refused(header, row, last, message):
    sheet(header, row)
    with Path("data/sheet.csv").open("a") as file:
        file.write(f"\r\n{last}")
    with pytest.raises(HwnasError, match=message):
        ImageFolder("data/sheet.csv" if "low" in header else "data").labelled("values").read()
        ImageFolder("data").splits  # noqa: B018


def test_inspect_names_missing_values_and_outliers():
    sheet("file,value (kg)", "{f},{v}")
    example("data/far.png", 20), example("data/none.png", 21)
    with Path("data/sheet.csv").open("a") as file:
        file.write("\nfar.png,-999\nnone.png,n/a\ngone.png,3")
    text = hwnas.inspect("data").text()
    for part in (
        "task is Regress",
        "-999 to 23.5 kg",
        "far.png: -999",
        "none.png: no value",
        "row 16",
    ):
        assert part in text
    assert "class" not in text


def test_whole_values_stay_classes_where_those_are_asked_for():
    for n in range(24):
        example(f"data/x{n}.png", n)
    Path("data/y.csv").write_text(
        "file,value\n" + "".join(f"x{n}.png,{n % 6}\n" for n in range(24))
    )
    assert ImageFolder("data").dataset.labelling == "values"
    assert ImageFolder("data").labelled("classes").dataset.class_names == tuple("012345")


@pytest.mark.parametrize(("files", "title", "every"), [(1, "Value (bar)", 1), (4, "label", 1), (4, "value", 10), (4, "pressure", 1)])  # fmt: skip
def test_a_column_is_no_channel_and_gives_each_window_its_value(files, title, every):
    for n in range(files):
        rows = motion(1, seconds=40 // files, seed=n).astype(object)
        ramp = [100 * n + i / 8 if i % every == 0 else "" for i in range(len(rows))]
        save_log(f"data/run{n}.csv", np.c_[rows, np.array(ramp, object)], f"time,ax,ay,az,{title}")
    reader = SensorFolder("data", window_ms=1000, value=title if title == "pressure" else None)
    found, values = read(reader)
    assert found == ("value (bar)" if files == 1 else "value")
    assert reader.dataset.kind.channels == ["ax", "ay", "az"]
    for name, value in values.items():
        start = float(name.split()[2]) * 50
        assert value == pytest.approx(100 * int(name[3]) + (start + 25) / 8, abs=every / 16)
    splits = reader.dataset.train, reader.dataset.validation, reader.test_split
    samples = [{i for _, low, high in one.spans for i in range(low, high)} for one in splits]
    assert all(samples) and sum(map(len, samples)) == len(set().union(*samples))
    assert all((one.spans[:, 2] - one.spans[:, 1] == 50).all() for one in splits)


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ("temp-5.0C temp+3.5C temp-1.5C", [-5, 3.5, -1.5]), ("\u22121.5_c 2.5_c", [-1.5, 2.5]),
        ("1,200rpm 2,45rpm", [1.2, 2.45]), ("800rpm 1,200rpm 2,400rpm", None), ("3_5kg 4_2kg 12_7kg", None),
    ],
)  # fmt: skip
def test_signs_and_marks_in_names(names, wanted):
    names = {name: f"{name}.jpg" for name in names.split()}
    with nullcontext() if wanted else pytest.raises(HwnasError, match="two ways"):
        assert [one.value for one in values_in_names(names, "data").values()] == wanted


@pytest.mark.parametrize("suffix", ["png", "csv"])
def test_classes_stay_classes_beside_a_sheet_of_values_or_with_a_number(suffix):
    names = [f"{['cat', 'dog'][n % 2]}/x{n}.{suffix}" for n in range(12)]
    for seed, name in enumerate(names):
        example(f"data/{name}", seed)
    Path("data/sharp.csv").write_text(
        "file,value\n" + "\n".join(map("{},{}".format, names, VALUES))
    )
    assert (reader := READERS[suffix]("data")).dataset.class_names == ("cat", "dog")
    assert any("sharp.csv, use --task=Regress" in one.text for one in reader.findings)
    require_classes([f"0.00{n} {part}" for n in range(6) for part in ("ball", "inner")])


def test_a_sheet_and_a_column_that_both_hold_values():
    sheet("file,value", "{f},{v}", "csv")
    for n in range(12):
        save_log(f"data/x{n}.csv", motion(1, 1, seed=n)[:, :3], "time,value,temp")
    with pytest.raises(HwnasError, match=r"column of the recordings, or in sheet\.csv"):
        read(SensorFolder("data"))
    assert sorted(read(SensorFolder("data/sheet.csv"))[1].values()) == VALUES


def test_predict_leaves_a_column_of_labels_unread():
    rows = np.c_[motion(1, 2).astype(object), ["1 walk"] * 50 + ["2 run"] * 50]
    contract = {"shape": [1, 64, 3], "front_end": {"rate": 50, "samples": 64, "channels": 3}}
    contract |= {"channels": ["ax", "ay", "az"], "centres": [0] * 3, "gains": [1] * 3}
    log = save_log("x.csv", rows, "time,ax,ay,az,label")
    assert Sensors.load(str(log), ModelInput(contract)).shape == (1, 64, 3)


def test_an_exports_class_and_number_are_no_decimal():
    for n in range(18):
        example(f"data/training/{n % 3}.{n}.wav.3k{n}.png", n)
    assert EdgeImpulse("data").dataset.class_names == ("0", "1", "2")


def test_a_sensor_called_value_stays_one():
    for n in range(6):
        save_log(f"data/{'ab'[n % 2]}/{n}.csv", motion(1, seed=n), "time,ax,ay,value")
        save_log(f"lone/{n}.5_x.csv", motion(1, seed=n)[:, :2], "time,value")
    assert (classes := SensorFolder("data")).dataset.class_names == ("a", "b")
    assert any("--task=Regress" in finding.text for finding in classes.findings)
    assert {*read(SensorFolder("lone"))[1].values()} == {n + 0.5 for n in range(6)}


@pytest.mark.parametrize(("suffix", "is_listed"), [("png", True), ("csv", False), ("wav", True)])
def test_an_export_of_edge_impulse(suffix, is_listed):
    values = [*VALUES, 0.25, 30.75]
    names = [f"{'testing' if n > 11 else 'training'}/{'x' if is_listed else v}.3k{n}.{suffix}" for n, v in enumerate(values)]  # fmt: skip
    for seed, name in enumerate(names):
        example(f"data/{name}", seed)
    if is_listed:
        files = [{"path": n, "label": {"type": "label", "label": str(v)}} for n, v in zip(names, values, strict=True)]  # fmt: skip
        Path("data/info.labels").write_text(json.dumps({"files": files}))
    assert read(reader := EdgeImpulse("data")) == ("value", dict(zip(names, values, strict=True)))
    assert len(reader.test_split) == 2


def test_arrays():
    x = np.random.default_rng(0).normal(size=(12, 4, 4))
    for y in (np.array(VALUES), np.arange(12)[:, None]):
        np.savez("data.npz", x_train=x, y_train=y)
        assert [*read(Arrays("data.npz"))[1].values()] == y.ravel().tolist()
    for y, message in ((np.ones((12, 2)), "one value for each"), (np.full(12, np.nan), "NaN")):
        np.savez("data.npz", x_train=x, y_train=y)
        with pytest.raises(HwnasError, match=message):
            Arrays("data.npz").labelled("values").read()


def test_no_band_of_values_is_held_out_whole_but_copies_and_objects_are():
    values = np.arange(300) / 30
    for value, pixels in zip(values, dials(values, noise=0), strict=True):
        for copy in range(1 + (value < 1)):
            Path("data").mkdir(exist_ok=True)
            Image.fromarray(pixels).save(f"data/{value:.2f}_{copy}.png")
    reader = ImageFolder("data")
    trained = np.sort(reader.dataset.train.targets[:, 0])
    assert np.diff(trained).max() < 0.3 and not reader.splits.subjects
    assert any(finding.kind == "one_scene" for finding in reader.findings)
    assert "hold for this one scene" in reader.splits.scored[1]
    assert not np.isin(reader.test_split.targets, trained).any()

    for n in range(24):
        example(f"meters/meter{n % 6}/{n}.5.png", n)
    reader = ImageFolder("meters").labelled("values")
    homes = [
        {int(v) % 6 for v in s.targets[:, 0]} for s in (reader.dataset.train, reader.test_split)
    ]
    assert homes[1] and not homes[0] & homes[1]

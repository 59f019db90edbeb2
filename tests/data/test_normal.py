"""Data for anomaly detection, in the layouts that people have."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas.data import Arrays, EdgeImpulse, ImageFolder, SensorFolder, SoundFolder
from hwnas.data.inspection import inspection
from hwnas.data.labellings.normal_folders import normal_layout
from hwnas.data.layouts.normal_names import faults_among, names_normal
from hwnas.support.errors import HwnasError
from tests.signals.recordings import motion, save, save_log, tone


def pictures(counts):
    rng = np.random.default_rng(0)
    for folder, count in counts.items():
        Path(folder).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(rng.integers(0, 256, (8, 8), np.uint8)).save(f"{folder}/{number}.png")


def labels_of(reader):
    """The names in each split, after checking that faults only test."""
    dataset, test = reader.dataset, reader.splits.scored[0]
    assert dataset.labelling == "normal" and not test.targets.all()
    assert not dataset.train.targets.any() and not dataset.validation.targets.any()
    parts = dataset.train, test.subset(test.targets == 0), test.subset(test.targets == 1)
    return [" ".join(dataset.class_names[i] for i in np.unique(part.labels)) for part in parts]


def test_names():
    normal = "good", "Normal_slow", "OK", "no anomaly", "defect-free", "MT_Free", "nonDefective"
    others = "abnormal", "not_ok", "NOK", "free_fall", "crack", "anomaly", "no", "leak/normal"
    assert all(map(names_normal, normal)) and not any(map(names_normal, others))
    assert faults_among([("train", "0"), ("train", "1"), ("test", "2")], None) == {"1", "2"}
    assert faults_among([("train", "a"), ("train", "b"), ("test", "A"), ("test", "c")], None) == {
        "c"
    }
    names = "normal", "normal_slow", "above_normal", "baseline_shift"
    assert faults_among([("train", name) for name in names], None) == {*names[2:]}
    for labels in (["cat", "dog"], ["-1", "1"], ["crack", "scratch", "defect"], ["anomaly"]):
        with pytest.raises(HwnasError, match="Nothing says which"):
            faults_among([("train", label) for label in labels], None)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("a.wav b.wav", "train:normal"),
        ("normal_1.wav rub_1.wav id_0_anomaly_1.wav", "train:normal train:rub train:anomaly"),
        ("train/a.wav test/a.wav test/leak/a.wav", "train:normal test:leak"),
        ("x/normal/low/a.csv x/normal/high/a.csv", "train:normal/high train:normal/low"),
        ("low/ok/a.csv low/rub/a.csv up/ok/a.csv", "train:ok/low train:ok/up train:rub"),
        ("normal/2024-01-02/a.csv normal/2024-01-03/a.csv bad/a.csv", "train:normal train:bad"),
        ("ok/a.csv fault/baseline/a.csv nearly_ok/a.csv", "train:ok train:fault train:nearly_ok"),
        ("ok/nominal/a.csv rub/nominal/a.csv rub/full/a.csv", "train:ok/nominal train:rub"),
        ("good/Imgs/a.jpg good/Imgs/a.png chip/Imgs/a.jpg notes.md", "train:good train:chip"),
    ],
)
def test_folders(files, expected):
    for file in files.split():
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).touch()
    rows = normal_layout(Path("data")).rows()
    assert {f"{split}:{label}" for split, label, _ in rows} == {*expected.split()}
    assert not any(path.endswith((".png", ".md")) for *_, path in rows)


def test_mvtec_needs_no_task():
    pictures({"bottle/train/good/day1": 6, "bottle/train/good/day2": 6})
    pictures({"bottle/test/good": 3, "bottle/test/chip": 4})
    pictures({"bottle/ground_truth/chip": 4})
    assert labels_of(reader := ImageFolder("bottle")) == ["good", "good", "chip"]
    assert len(reader.test_split) == 7 and len(reader.splits.source.skipped) == 4
    with pytest.raises(HwnasError, match="--task=Anomaly"):
        ImageFolder("bottle").labelled("classes").dataset  # noqa: B018


def test_normal_test_examples_are_carved_by_groups_beside_the_faults():
    pictures({f"parts/good/item{n}": 3 for n in range(10)} | {"parts/dent": 5})
    reader = ImageFolder("parts").labelled("normal")
    assert labels_of(reader) == ["good", "good", "dent"]
    splits, test = reader.splits, reader.test_split
    names = splits.names("test", test)
    assert ["dent" in name for name in names] == test.targets.tolist() and test.targets.sum() == 5
    stored = np.array([np.array(Image.open(f"parts/{name}")) for name in names])
    np.testing.assert_array_equal(test.images()[..., 0], stored)
    trained = {name.split("/")[1] for name in splits.names("train", reader.dataset.train)}
    assert trained.isdisjoint(name.split("/")[1] for name in names)
    assert "only test the model: dent (5)" in str(inspection("", splits, "Anomaly"))
    again = reader.after(splits.remembered(hold_out=False))
    assert again.splits.names("test", again.test_split) == names


def test_a_defect_that_looks_like_a_normal_picture_is_no_copy_and_no_finding():
    pictures({"data/normal": 40, "data/scratch": 3})
    pixels = np.array(Image.open("data/normal/0.png"))
    pixels[0, 0] ^= 64
    Image.fromarray(pixels).save("data/scratch/0.png")
    splits = ImageFolder("data").labelled("normal").splits
    assert splits.scored[0].targets.sum() == 3 and "scene" not in str(splits.findings)


def test_faults_change_nothing_that_trains():
    for pace in (1, 4):
        for take in range(4):
            save_log(f"fan/normal/speed{pace}/{take}.csv", motion(pace, seed=10 * pace + take))
    alone = SensorFolder("fan")
    assert labels_of(alone) == ["normal/speed1 normal/speed4"] * 2 + [""]
    save_log("fan/weight/0.csv", motion(2) * [1, 50, 50, 1])
    both = SensorFolder("fan").labelled("normal")
    assert labels_of(both)[2] == "weight" and both.dataset.kind.gains == alone.dataset.kind.gains
    for split in ("train", "validation"):
        np.testing.assert_array_equal(*(getattr(r.dataset, split).images() for r in (alone, both)))


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("anomaly", ["0.0", "1.0"]),
        ("Machine failure", ["", "1"]),
        ("status", ["NORMAL", "anomaly"]),
    ],
)
def test_a_column_marks_the_faults_of_one_recording(title, cells):
    rows, marks = motion(1, seconds=100), np.arange(5000) // 500 == 6
    changes = np.diff(marks, prepend=False)
    table = np.c_[rows, np.array(cells)[1 * marks], 1 * changes]
    save_log("pump.csv", table, f"time,ax,ay,az,{title},changepoint")
    reader = SensorFolder("pump.csv")
    reader = reader if title == "anomaly" else reader.labelled("normal")
    assert [name.lower() for name in labels_of(reader)] == ["normal", "normal", "anomaly"]
    assert reader.dataset.kind.channels == ["ax", "ay", "az"]
    assert reader.test_split.targets.sum() == 4 and "share" in reader.splits.scored[1]


def test_sounds_keep_their_pauses_and_an_export_its_unknown_labels():
    for take in range(4):
        save(f"hum/{take}.wav", np.r_[tone(300 + take, 2), np.zeros(16000)])
        save_log(f"export/training/idle.{take}.csv", motion(0, seed=take))
        save_log(f"export/training/spin.{take}.csv", motion(3, seed=take + 4))
    save_log("export/testing/knock.0.csv", motion(9))
    assert len(SoundFolder("hum").labelled("normal").splits.source.train) == 16
    modes = "normal/idle normal/spin"
    assert labels_of(EdgeImpulse("export").labelled("normal")) == [modes, modes, "knock"]


def test_an_archives_faults_move_to_the_test():
    values = np.random.default_rng(0).normal(size=(40, 3, 16)).astype(np.float32)
    np.savez("mixed.npz", x_train=values, y_train=np.arange(40) % 8 == 0)
    reader = Arrays("mixed.npz").labelled("normal")
    assert labels_of(reader) == ["normal", "normal", "fault 1"]
    np.testing.assert_array_equal(reader.test_split.images()[-5:, ..., 0], values[::8])
    np.savez(
        "split.npz", x_train=values[:30], y_train=[0] * 30, x_test=values[30:], y_test=[0, 1] * 5
    )
    assert labels_of(Arrays("split.npz")) == ["normal", "normal", "fault 1"]

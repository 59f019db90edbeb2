import json
from itertools import product
from pathlib import Path

import cbor2
import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.data import EdgeImpulse, SensorFolder
from hwnas.data.sensors.file_names import classes_in_names
from hwnas.data.sensors.files import read_recording
from tests.signals.recordings import PACES, motion, motions, read_sound, save_log
from tests.signals.test_readers import export_of, kinds, text_of

HEADER = "ax,ay,az\n"


def takes(pace, count=6):
    return [text_of(motion(pace, 1.2, seed=9 * pace + take)[:, 1:]) for take in range(count)]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def marked(mark, separator=","):
    def text(parts):
        rows = (f"{mark.format(n)}\n{part}" for n, part in enumerate(parts))
        return (HEADER + "".join(rows)).replace(",", separator)

    return text


SEPARATED = {
    "blank lines": lambda parts: HEADER + "\n".join(parts),
    "empty cells": lambda parts: HEADER + ",,\n".join(parts),
    "dashes": lambda parts: "".join("-,-,-\n" + part for part in parts),
    "rules": lambda parts: HEADER + "======\n".join(parts),
    "headers": lambda parts: "".join(HEADER + part for part in parts),
    "notes": marked("# take {}"),
    "notes among spaces": marked("# take {}", " "),
    "notes with numbers": marked("# range,2,{}"),
    "dated notes": marked("# 2024-03-04 10:0{}:00"),
    "dates": marked("2024-03-04 10:0{}:00"),
    "sentences": marked("Started at 10:0{}:00"),
    "numbers": marked("take,{}"),
    "CR CR LF": lambda parts: (HEADER + "\n".join(parts)).replace("\n", "\r\r\n"),
}


@pytest.mark.parametrize("name", SEPARATED)
def test_each_take_in_a_file_for_each_class_is_a_recording(name):
    for label, pace in PACES.items():
        write(f"joined/{label}.csv", SEPARATED[name](takes(pace)))
        for number, take in enumerate(takes(pace)):
            write(f"apart/{label}/{number}.csv", HEADER * (name != "dashes") + take)
    data, apart = SensorFolder("joined", 50), SensorFolder("apart", 50).read()
    source = data.splits.source
    assert source.class_names == apart.class_names and len({*source.keys}) == 18
    np.testing.assert_array_equal(source.train.images(), apart.train.images())
    assert "groups_cut" not in kinds(data)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: "\r\r\n".join(lines),
        lambda lines: "\n".join([*lines[:90], "", *lines[90:]]),
        lambda lines: "\n".join(line + "\n" * (n % 5 == 0) for n, line in enumerate(lines)),
        lambda lines: "\n".join([*lines[:90], "nan,nan,nan", *lines[91:]]),
    ],
)
def test_spacing_and_lost_rows_make_no_takes(spoil):
    write("log.csv", spoil(text_of(motion(1)[:, 1:]).splitlines()))
    [(_, _, samples)] = read_recording("log.csv", 50, None).stretches(50)
    assert len(samples) == 300


@pytest.mark.parametrize(
    ("lengths", "is_timed", "expected"),
    [
        ([100, 110], False, [100, 110]),
        ([100, 110], True, [210]),
        ([30, 150, 60], False, [30, 150, 60]),
        ([30, 150, 60], True, [240]),
        ([70, 70, 70], True, [70, 70, 70]),
    ],
)
def test_a_clock_that_runs_on_shows_a_blank_line_to_be_a_slip(lengths, is_timed, expected):
    rows = motion(1)[: sum(lengths), 1 - is_timed :]
    write("log.csv", "\n".join(map(text_of, np.split(rows, np.cumsum(lengths)[:-1]))))
    stretches = read_recording("log.csv", 50, None).stretches(50)
    assert [len(samples) for _, _, samples in stretches] == expected


def test_sittings_with_every_class_stay_whole_and_earlier_runs_see_no_takes():
    for person in ("ann", "bob", "cy"):
        parts = (takes(pace, 1)[0].replace("\n", f",{label}\n") for label, pace in PACES.items())
        write(f"sittings/{person}.csv", "ax,ay,az,label\n" + "\n".join(parts))
    assert {*SensorFolder("sittings", 50).read().keys} == {"ann.csv", "bob.csv", "cy.csv"}
    for (label, pace), number in product(PACES.items(), range(3)):
        write(f"logs/{label}/{number}.csv", SEPARATED["blank lines"](takes(pace)))
    counts = [len({*SensorFolder("logs", 50, reader=r).read().keys}) for r in (None, "0.5")]
    assert counts == [54, 9]


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ("wave.csv wave_2.csv swipe_left.csv", "wave wave swipe_left"),
        ("d/train/up.csv d/train/down.csv d/test/up.csv", "up down up"),
        ("walk_subject1.csv run_subject2.csv walk_subject2.csv", "walk run walk"),
        ("user_1_sit_down_trial2.csv user_1_run.csv", "sit_down run"),
        ("S01_walk.csv S02_run_3.csv", "walk run"),
        ("letter_a_1.csv letter_b_1.csv person_1.csv", "letter_a letter_b person"),
        ("subject1.csv subject2.csv", ""),
        ("1.csv 2.csv", ""),
        ("log1.csv log2.csv", ""),
        ("train.csv test.csv", ""),
        ("walk/ann.csv run/bob.csv", ""),
        ("walk_ann.csv walk_bob.csv run_ann.csv run_bob.csv", ""),
    ],
)
def test_names_are_classes_only_where_they_can_be_nothing_else(files, classes):
    assert [*classes_in_names(files.split()).values()] == classes.split()


@pytest.mark.parametrize(
    ("title", "values"),
    [("subject", ["1", "2", "3"]), ("wearer", ["ann", "bob", "cy"]), ("proband", ["0", "4", "17"])],
)
def test_a_subject_is_no_channel_and_no_window_spans_its_change(title, values):
    rows = [
        [*row[1:], value, label]
        for (label, pace), value in product(PACES.items(), values)
        for row in motion(pace, 3).tolist()
    ]
    rows[40][3:] = rows[40][3].upper(), "Idle."
    save_log("all.csv", rows, f"ax,ay,az,{title},label")
    source = SensorFolder("all.csv", 50, window_ms=2000).read()
    assert source.train.shape == (1, 100, 3) and len({*source.keys}) == 3
    assert source.columns == [{title: value} for value in values] * 3


def test_peoples_files_with_labels_under_another_title_are_no_classes():
    rows = [[*row, label] for label, pace in PACES.items() for row in motion(pace, 1).tolist()]
    for person in ("ann", "bob"):
        save_log(f"logs/{person}.csv", rows, "time,ax,ay,az,action")
    with pytest.raises(HwnasError, match="or in the column 'action'"):
        SensorFolder("logs").read()


def test_the_files_of_a_folder_settle_a_column_together():
    for (label, pace), person in product(PACES.items(), range(3)):
        rows = motion(pace, seed=person)
        probe = rows[:, 1].round(1) * 10 if pace else np.full(len(rows), 7)
        save_log(
            f"logs/{label}/{person}.csv",
            np.c_[rows, probe, 0 * probe + person],
            "time,ax,ay,az,probe,who",
        )
    source = SensorFolder("logs").read()
    assert source.train.kind.channels == ["ax", "ay", "az", "probe"]
    assert {one["who"] for one in source.columns} == {"0.0", "1.0", "2.0"}


def test_predictions_are_no_recording():
    clean = SensorFolder(motions()).dataset.digest()
    write(
        "motions/idle/answers.csv",
        "file,label,confidence,sure,seconds\n" + "a.csv,idle,0.9,True,1.5\n" * 3,
    )
    data = SensorFolder("motions")
    assert data.dataset.digest() == clean
    assert "hwnas predict" in data.splits.source.skipped["idle/answers.csv"]
    with pytest.raises(HwnasError, match="delete its columns confidence and sure"):
        SensorFolder("motions/idle/answers.csv").read()


@pytest.mark.parametrize("kind", ["json", "wav", "jpg"])
def test_a_test_sample_with_a_stray_label_is_named_and_left_out(kind):
    export_of(kind, labels=False)
    sample = min(Path("export/testing").iterdir())
    sample.rename(stray := sample.with_name(f"testing.live{sample.suffix}"))
    source = EdgeImpulse("export").read()
    assert source.skipped == {f"testing/{stray.name}": "training lacks its label 'testing'"}
    assert source.class_names == ("fast", "idle", "slow")


@pytest.mark.parametrize("kind", ["json", "wav"])
def test_cbor_reads_like_json(kind):
    export_of(kind, labels=False)
    clean = EdgeImpulse("export").dataset.digest()
    for path in [*Path("export").rglob("*.json")]:
        sound = read_sound(str(path), 8000) if kind == "wav" else None
        payload = dict(reversed(json.loads(path.read_text())["payload"].items()))
        (packed := path.with_suffix(".cbor")).write_bytes(cbor2.dumps({"payload": payload}))
        path.unlink()
        assert sound is None or np.array_equal(read_sound(str(packed), 8000), sound)
    assert EdgeImpulse("export").dataset.digest() == clean
    packed.write_bytes(packed.read_bytes()[:-4])
    [reason] = EdgeImpulse("export").read().skipped.values()
    assert reason == "not a recording in Edge Impulse's CBOR"


def test_an_export_with_boxes_is_called_that():
    export_of("jpg")
    listed = json.loads(Path("export/info.labels").read_text())
    for entry in listed["files"]:
        entry["boundingBoxes"] = [{"label": "cup", "x": 1, "y": 1, "width": 3, "height": 3}]
    write("export/info.labels", json.dumps(listed))
    with pytest.raises(HwnasError, match="object detection"):
        EdgeImpulse("export").read()
    Path("export/info.labels").rename("export/training/bounding_boxes.labels")
    with pytest.raises(HwnasError, match="object detection"):
        EdgeImpulse("export").read()

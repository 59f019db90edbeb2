"""Splits beside the classes, folds, and data for tasks that are not classification."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest

from hwnas import HwnasError
from hwnas.data import ImageFolder, SensorFolder, SoundFolder
from hwnas.data.layouts.layout import find_layout
from hwnas.data.readers import reader_for
from tests.data.scenes import put, scene
from tests.signals.recordings import motion, save, save_log, tone

READERS = {"png": ImageFolder, "wav": SoundFolder, "csv": SensorFolder}


def example(path, number):
    if path.endswith("wav"):
        save(path, tone(200 + 37 * number))
    elif path.endswith("csv"):
        save_log(path, motion(1, seconds=3, seed=number))
    else:
        put(path, scene(number))


def filled(folders, suffix, count=2):
    for number, (folder, _) in enumerate(product(folders.split(), range(count))):
        example(f"data/{folder}/{number}.{suffix}", number)
    return READERS[suffix]("data")


def write(files):
    for name, text in files.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(text)


def counts(path="data"):
    files = find_layout(Path(path)).files
    return {split: {name: len(own) for name, own in files[split].items()} for split in files}


@pytest.mark.parametrize("suffix", READERS)
def test_splits_beside_the_classes(suffix):
    source = filled("a b test/a test/b Val/A Val/B", suffix).read()
    assert source.class_names == ("a", "b")
    assert [split.labels.tolist() for split in source.given.values()] == [[0, 0, 1, 1]] * 3


@pytest.mark.parametrize(
    ("folders", "wanted"),
    [
        ("a b test", {"train": "a b test"}),
        ("a b test/ann test/bob", {"train": "a b test"}),
        ("a b test/test/a", {"train": "a b", "test": "a"}),
        ("bus train test/bus test/train", {"train": "bus train", "test": "bus train"}),
        ("bus car train/old train/new test/bus test/train", {"train": "bus car train", "test": "bus train"}),
        ("train/car train/train test/car test/train", {"train": "car train", "test": "car train"}),
        ("a b train/a train/b test/a", {"train": "a b", "test": "a"}),
        ("fold unfold", {"train": "fold unfold"}),
        ("0.5 1.0 1.5", {"train": "0.5 1.0 1.5"}),
        ("a b holdout/a holdout/b", {"train": "a b", "test": "a b"}),
        ("a b eval/a eval/b test/a", {"train": "a b", "test": "a", "validation": "a b"}),
        ("user1/a user1/b user2/a user2/b noise", {"train": "noise a b"}),
        ("2024-03-01/a 2024-03-01/b 2024-03-02/a 2024-03-02/b", {"train": "a b"}),
        ("user1 user2", {"train": "user1 user2"}),
        ("user1/day1 user1/day2 user2/day1 user2/day2", {"train": "user1 user2"}),
        ("person_up/a person_up/b person_down/a person_down/b", {"train": "person_down person_up"}),
        ("part1/top part1/side part2/top part2/side", {"train": "part1 part2"}),
    ],
)  # fmt: skip
def test_classes_that_are_named_like_something_else(folders, wanted):
    write({f"{folder}/1.png": "" for folder in folders.split()})
    assert {split: " ".join(classes) for split, classes in counts().items()} == wanted


def test_a_folder_that_repeats_the_classes_is_no_class():
    write(dict.fromkeys(["a/1.png", "b/1.png", "more/a/2.png", "more/b/2.png"], ""))
    with pytest.raises(HwnasError, match="repeats the classes beside it"):
        counts()


@pytest.mark.parametrize("name", ["{}.csv", "{}_trial2.csv", "{}/acc.csv"])
def test_people_above_the_classes_of_sensors(name):
    for number, (person, label) in enumerate(product(range(4), ("run", "walk"))):
        example(f"data/subject{person}/{name.format(label)}", number)
    data = SensorFolder("data")
    assert data.dataset.class_names == ("run", "walk") and len({*data.splits.subjects.keys}) == 4


def test_people_above_named_pictures_could_be_the_classes():
    write({f"subject{n}/{mood}.png": "" for n in (1, 2) for mood in ("glad", "sad")})
    with pytest.raises(HwnasError, match="could be the folders, such as subject1, or the names"):
        counts()
    assert [*find_layout(Path("data"), as_in_0_5=True).files["train"]] == ["subject1", "subject2"]


@pytest.mark.parametrize(
    ("folders", "header", "cells", "wanted"),
    [
        ("batch0 batch1", "file,kind", "{pet}", "cat dog"),
        ("2024-03-01 2024-03-02", "file,label", "{pet}", "cat dog"),
        ("ann bob", "file,speaker,label", "{folder},{pet}", "cat dog"),
        ("up down", "file,label", "{folder}s", "down up"),
        ("up down", "file,pet", "{pet}", "down up"),
        ("up down", "file,label", "{pet}", "name that file as the path"),
        ("batch0 batch1", "file,pet,other", "{pet},x", "Name that column 'label'"),
    ],
)
@pytest.mark.parametrize("sheet", ["labels.csv", "metadata/all.csv"])
def test_a_sheet_beside_folders(folders, header, cells, wanted, sheet):
    rows = [header]
    for number, (folder, pet, _) in enumerate(product(folders.split(), ("cat", "dog"), range(2))):
        write({f"{folder}/{number}.png": ""})
        rows.append(f"{number}.png,{cells.format(folder=folder, pet=pet)}")
    write({sheet: "\n".join(rows)})
    if len(wanted.split()) == 2:
        assert [name for name in counts()["train"] if name != "metadata"] == wanted.split()
    else:
        with pytest.raises(HwnasError, match=wanted):
            counts()


def test_a_fold_column_beside_pictures_counts_in_new_runs():
    filled("images", "png", 12)
    rows = (f"{number}.png,{number % 3},{'ab'[number % 2]}" for number in range(12))
    write({"labels.csv": "\n".join(["file,fold,label", *rows])})
    assert len({*ImageFolder("data").read().keys}) == 3
    assert not ImageFolder("data", reader="0.5").read().keys


@pytest.mark.parametrize("plots", ["1", "plots/1 plots/2 plots/3 plots/4"])
def test_plots_beside_recordings(plots):
    filled("a b", "csv")
    write({f"{plot}.png": "" for plot in plots.split()})
    assert reader_for(Path("data")) == "SensorFolder"
    assert SensorFolder("data").read().class_names == ("a", "b")


def test_a_loose_test_folder_of_the_other_classes_is_no_class():
    write(dict.fromkeys(["cat/1.png", "dog/1.png", "test/cat_1.png", "test/Dog2.png"], ""))
    with pytest.raises(HwnasError, match="files of the classes beside it"):
        counts()


@pytest.mark.parametrize("suffix", ["wav", "png"])
@pytest.mark.parametrize(
    ("place", "sheet", "path"),
    [
        ("audio/fold{}", "metadata/all.csv", "data"),
        ("audio/fold{}", "metadata/all.csv", "data/metadata/all.csv"),
        ("fold{}", "all.csv", "data"),
        ("set/audio", "set/meta/all.csv", "data"),
    ],
)
def test_folds_with_a_sheet_stay_whole(place, sheet, path, suffix):
    rows = ["file,fold,class"]
    for number in range(12):
        example(f"data/{place.format(number % 3)}/{number}.{suffix}", number)
        rows.append(f"{number}.{suffix},{number % 3},{'ab'[number % 2]}")
    write({sheet: "\n".join(rows)})
    assert reader_for(Path(path)) == READERS[suffix].__name__
    data = READERS[suffix](path)
    assert data.dataset.class_names == ("a", "b") and not data.splits.source.skipped
    splits = {"train": data.dataset.train, "test": data.test_split}
    folds = [{int(Path(n).stem) % 3 for n in data.splits.names(*one)} for one in splits.items()]
    assert [*map(len, folds)] == [1, 1] and folds[0] != folds[1]


@pytest.mark.parametrize("suffix", READERS)
def test_folds_of_class_folders(suffix):
    source = filled("fold1/a fold1/b fold2/a fold2/b fold3/a fold3/b", suffix, 1).read()
    assert source.class_names == ("a", "b") and len({*source.keys}) == 3


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("fold1 fold2 Fold_3", "are folds, and not classes"),
        ("audio/fold1 audio/fold2", "are folds, and not classes"),
        ("fold0/train/a fold0/test/a fold1/train/a", "each split the same examples"),
        ("normal", "anomaly detection"),
        ("OK/pump1 OK/pump2", "anomaly detection"),
        ("train/good test/good test/cracked", "anomaly detection"),
        ("normal test/normal test/anomaly", "anomaly detection"),
        (" ".join(f"{value / 10}" for value in range(12)), "regression"),
    ],
)
def test_folders_that_are_no_classes_are_named_for_what_they_are(folders, cause, suffix):
    with pytest.raises(HwnasError, match=cause):
        filled(folders, suffix, 1).read()


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize("folder", [".", "raw_all", "train"])
def test_values_in_the_names_of_files(suffix, folder):
    for number in range(4):
        example(f"data/{folder}/{number}.5_dial_2021.{suffix}", number)
    with pytest.raises(HwnasError, match=r"such as 0\.5 and 1\.5.*regression"):
        READERS[suffix]("data").read()


def test_a_keyword_called_ok_beside_its_background_is_a_class():
    example("room/1.wav", 9)
    filled("ok", "wav")
    assert SoundFolder("data", background="room").read().class_names == ("nothing", "ok")


VOC, YOLO = "<annotation><object><bndbox><xmin>1</xmin>", "1 0.5 0.25 0.1 0.125\n"
COCO = json.dumps({"images": [{"file_name": "1.jpg"}], "annotations": [{"bbox": [1, 2, 3, 4]}]})
BOXES = {
    "VOC": {"VOC2012/JPEGImages/1.jpg": "", "VOC2012/Annotations/1.xml": VOC, "plots/a.png": ""},
    "flat VOC": {"train/1.jpg": "", "train/1.xml": VOC, "valid/2.jpg": ""},
    "YOLO": {"images/train/1.jpg": "", "images/val/2.jpg": "", "labels/train/1.txt": YOLO},
    "Roboflow": {"train/images/1.jpg": "", "train/labels/1.txt": YOLO, "data.yaml": ""},
    "COCO": {"train2017/1.jpg": "", "val2017/2.jpg": "", "annotations/instances.json": COCO},
    "bare sheet": {"train/1.jpg": "", "train/_annotations.csv": "1.jpg,1,2,3,4,cat\n"},
}


@pytest.mark.parametrize("name", BOXES)
def test_boxes_are_named_for_what_they_are(name):
    write(BOXES[name])
    for path in ("data", shutil.make_archive("boxes", "zip", "data")):
        assert reader_for(Path(path)) == "ImageFolder"
        with pytest.raises(HwnasError, match="boxes for object detection"):
            ImageFolder(path).read()


def test_pictures_in_class_folders_may_have_boxes_too():
    write({"cat/1.jpg": "", "cat/1.xml": VOC, "dog/2.jpg": "", "dog/2.txt": YOLO})
    assert counts() == {"train": {"cat": 2, "dog": 2}}

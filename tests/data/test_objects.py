"""What becomes of objects once their files are read: faults, rotation, splits and the audit."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hwnas import HwnasError
from hwnas.architecture import Shape
from hwnas.data import ImageFolder
from hwnas.data.inspection import inspection
from hwnas.data.pictures.reader import PictureReader
from hwnas.data.reading import Trained
from hwnas.data.splitting.folds import folds
from tests.data.boxes import (
    COLOURS,
    COUNT,
    boxes_of,
    check,
    coco,
    each,
    parts,
    picture,
    pictures,
    read,
    sheet,
    voc,
    write,
    yolo,
)
from tests.data.scenes import fill, finding, put, scene

CORNERS = "file,label,xmin,ymin,xmax,ymax"


def names_by_split(data):
    return {name: data.splits.names(name, part) for name, part in parts(data).items()}


def test_faulty_boxes_and_missing_files_are_named():
    pictures(numbers=range(COUNT + 2))
    each("{}.xml", voc, [*range(COUNT), 99])
    extra = [("red", 60, 3, 70, 9), ("red", 5, 5, 5, 9), boxes_of(0)[0]]
    write("0.xml", voc(0, boxes=boxes_of(0) + extra))
    write("1.xml", voc(1, boxes=[boxes_of(1)[0], ("blue", 34, 11, 52, 21)]))
    write("12.xml", voc(12, boxes=extra[:1]))
    write("13.xml", voc(13)[:-20])
    Path("data/2.png").write_bytes(b"")
    data = read()
    assert finding(data, "missing_file").cases == [["99.png (in 99.xml)"]]
    assert finding(data, "box_outside").cases == [[f"{n}.png (red at 60, 3)"] for n in (0, 12)]
    for kind, name in {
        "box_flat": "0.png",
        "box_repeated": "0.png",
        "box_clipped": "1.png",
    }.items():
        assert name in finding(data, kind).text and finding(data, kind).count == 1
    source = data.splits.source
    assert sorted(source.skipped) == ["12.png", "13.png", "2.png"]
    clipped = source.train.targets[source.names.index("1.png"), 1]
    np.testing.assert_allclose(clipped, [0, 41 / 48, 16 / 32, 14 / 48, 10 / 32], atol=1e-6)


def test_a_file_whose_picture_is_gone_does_not_take_a_namesake():
    for split in "train", "val":
        pictures(f"images/{split}/{{}}.png")
        each(f"labels/{split}/{{}}.txt", yolo)
    write("classes.txt", "red\nblue")
    write("labels/train/3.txt", yolo(1))
    Path("data/images/train/3.png").unlink()
    assert finding(check(read(), 23), "missing_file").cases == [["3 (in labels/train/3.txt)"]]


def test_a_picture_with_a_crowd_is_left_out():
    pictures()
    content = coco(iscrowd=0)
    content["annotations"][0]["iscrowd"] = 1
    write("a.json", content)
    assert "crowd" in check(read(), COUNT - 1).splits.source.skipped["0.png"]


@pytest.mark.parametrize(
    ("place", "content", "numbers", "kind", "count"),
    [
        ("{}.txt", yolo, [n for n in range(COUNT) if boxes_of(n)], "taken_as_empty", 12),
        ("{}.txt", yolo, [0, 1, 2, 4, 5], "unlabelled", 5),
        ("{}.xml", voc, [n for n in range(COUNT) if boxes_of(n)], "unlabelled", 9),
    ],
)
def test_a_picture_with_no_annotation(place, content, numbers, kind, count):
    pictures()
    each(place, content, numbers)
    write("classes.txt", "red\nblue")
    pictures("Background/{}.png", [15])
    assert ["3.png"] in finding(check(read(asked=False), count + 1), kind).cases


@pytest.mark.parametrize("other", ["test.csv", "sample_submission.csv", "more.csv"])
def test_pictures_that_only_another_sheet_names_are_not_empty(other):
    pictures()
    write("train.csv", sheet(CORNERS, list, range(9)))
    write(other, sheet(CORNERS, list, [9, 10]) if other == "more.csv" else "id\n9\n10")
    check(read("data/train.csv"), COUNT - 2)


STORED_BY = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM, 5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE, 8: Image.Transpose.ROTATE_270,
}  # fmt: skip


@pytest.mark.parametrize("states_size", [True, False])
@pytest.mark.parametrize("is_upright", [True, False])
def test_exif_rotation_with_tools_that_do_and_do_not_apply_it(is_upright, states_size):
    for number in range(COUNT * 2):
        exif = Image.Exif()
        exif[274] = orientation = 2 + number % 7
        stored = picture(number).transpose(STORED_BY[orientation])
        put(f"data/{number}.png", stored, exif=exif)
        seen, boxes = picture(number) if is_upright else stored, []
        for name, colour in COLOURS.items():
            ys, xs = np.nonzero((np.asarray(seen) == colour).all(axis=2))
            boxes += [(name, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)] if len(xs) else []
        write(f"{number}.xml", voc(number, size=seen.size if states_size else (0, 0), boxes=boxes))
    assert ("upright" in finding(check(read(), COUNT * 2), "rotated").text) == is_upright


def test_one_stray_box_does_not_prove_that_the_pictures_were_resized():
    pictures()
    each("{}.xml", lambda n: voc(n, size=(480, 320)))
    write("0.xml", voc(0, size=(480, 320), boxes=[("red", 40, 3, 60, 11)]))
    source = read().splits.source
    row = source.train.targets[source.names.index("2.png"), 0]
    np.testing.assert_allclose(row[1:] * [48, 32, 48, 32], [9, 7, 10, 8], atol=1e-4)


def test_a_picture_that_was_turned_after_it_was_labelled_is_left_out():
    pictures()
    each("{}.xml", voc)
    put("data/1.png", picture(1).transpose(Image.Transpose.ROTATE_90))
    assert "turned since" in read().splits.source.skipped["1.png"]


def roboflow(split, photo, copy):
    """The copies look nothing alike, so only their names can join them."""
    name = f"{split}/{{}}/p{photo}_jpg.rf.{100 * photo + copy:032x}"
    put(f"data/{name.format('images')}.jpg", scene(100 * photo + copy))
    write(f"{name.format('labels')}.txt", "0 0.5 0.5 0.2 0.2")


@pytest.mark.parametrize("leaks", [2, 5])
def test_the_copies_of_a_photo_stay_in_one_split(leaks):
    for photo in range(12):
        for copy in range(2):
            roboflow("train", photo, copy)
    for photo in range(12 - leaks, 18 - leaks):
        roboflow("valid", photo, 2)
    data = read(asked=False)
    photos = [
        {n.split("/")[-1].split("_")[0] for n in own} for own in names_by_split(data).values()
    ]
    assert sum(map(len, photos)) == len(set().union(*photos)) == 18 - leaks
    assert finding(data, "copies_moved").count == leaks
    assert ("validation" in data.splits.source.given) == (leaks == 2)
    assert finding(read(grouping="report"), "validation_leak").count == leaks


def test_rare_classes_and_empty_pictures_are_spread_and_the_rarest_break_nothing():
    for number in range(60):
        put(f"data/{number}.png", scene(number))
        labels = ["common"] + ["rare"] * (number % 10 == 0) + ["unique"] * (number == 0)
        boxes = [(label, 4 * i, 0, 4 * i + 4, 4) for i, label in enumerate(labels)]
        write(f"{number}.xml", voc(number, size=(32, 32), boxes=boxes * (number % 10 != 1)))
    for seed in range(3):
        data = read(split_seed=seed)
        assert data.dataset.class_names == ("common", "rare", "unique")
        for split in parts(data).values():
            assert (split.targets[..., 0] == 1).any() and (split.targets[:, 0, 0] == -1).any()
        assert len(folds(data.dataset, 100, seed)) == 3 and not data.dataset.balanced_metric
        lacking = [one.text for one in data.findings if one.kind == "missing_class"]
        assert len(lacking) == 2 and all("'unique'" in text for text in lacking)


def test_the_audit_and_an_earlier_run_work_with_objects():
    pictures(numbers=range(24))
    each("{}.xml", voc, range(24))
    before = read()
    tested = names_by_split(before)["test"]
    pictures(numbers=range(24, 40))
    each("{}.xml", voc, range(24, 40))
    put("data/copy.png", picture(number := int(Path(tested[0]).stem)))
    write("copy.xml", voc(number))
    after = check(read().after(before.splits.remembered(hold_out=False)), 41)
    assert {*tested, "copy.png"} <= {*names_by_split(after)["test"]}
    assert {*finding(after, "copies").cases[0]} == {tested[0], "copy.png"}


def test_inspect_counts_objects_and_empty_pictures():
    for split, own in {"train": range(8), "val": range(8, 12), "test": range(12, 14)}.items():
        pictures(f"{split}/{{}}.png", own)
        each(f"{split}/{{}}.xml", voc, own)
    text = inspection("ImageFolder", read().splits, "Locate").text()
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"red 6 3 2 9 (9 to 9)", "blue 2 1 1 11 (11 to 11)", "empty pictures 2 1 0"} <= {*lines}
    assert "all examples 8 4 2" in lines
    assert "data.size" in finding(read(size=8), "tiny_objects").text


def test_a_trained_model_numbers_the_classes():
    def source(*classes):
        trained = Trained({"resize": "stretch"}, classes, "objects", Shape(32, 48, 3))
        reader = PictureReader("data").for_model(trained)
        return reader.labelling.applied(reader.read())

    pictures("test/{}.png", [3])
    each("test/{}.xml", voc, [3])
    assert source("red").train.targets[..., 0].tolist() == [[-1]]
    pictures("test/{}.png", [1])
    each("test/{}.xml", voc, [1])
    assert sorted(source("a", "Red", "blue").train.targets[..., 0].tolist()) == [[-1, -1], [1, 2]]
    with pytest.raises(HwnasError, match="does not know the class 'blue'"):
        source("red")


@pytest.mark.parametrize("keys", [{"resize": "center_crop"}, {"unlabelled": "data"}])
def test_keys_that_do_not_suit_objects_are_refused(keys):
    pictures()
    each("{}.xml", voc)
    with pytest.raises(HwnasError, match=rf"data\.{min(keys)}"):
        check(read(asked=False, **keys))


def test_class_folders_with_boxes_are_classes_unless_the_task_is_named():
    fill("data")
    for file in Path("data").glob("*/*.png"):
        file.with_suffix(".xml").write_text(voc(0, size=(32, 32)))
    assert "--task=Locate" in finding(read(asked=False), "other_task").text
    assert read().dataset.class_names == ("red",)


@pytest.mark.parametrize("home", ["batch_{}", "video{}/images"])
def test_numbered_lots_of_pictures_are_no_classes(home):
    for lot in range(2):
        pictures(home.format(lot) + "/{}.png", range(lot, COUNT, 2))
    write("annotations.json", coco())
    check(read(asked=False))
    assert len(PictureReader("data").labelled("classes").dataset.class_names) == 2


def test_class_folders_beside_one_coco_file_stay_classes():
    for number in range(12):
        (folder := Path("cut", ("person", "background")[number % 2])).mkdir(
            parents=True, exist_ok=True
        )
        pixels = np.random.default_rng(number).integers(256, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    images, boxes = [{"id": 0, "file_name": "0.png"}], [{"image_id": 0, "bbox": [1, 1, 4, 4]}]
    Path("cut/instances.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    reader = ImageFolder("cut")
    assert (reader.dataset.labelling, reader.dataset.class_names) == (
        "classes",
        ("background", "person"),
    )
    assert (unread := ImageFolder("cut")).labelled("classes") is unread

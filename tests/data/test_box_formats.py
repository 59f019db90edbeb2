"""Boxes and points, in each format and as people really keep them."""

import shutil
from pathlib import Path

import pytest

from hwnas import HwnasError
from tests.data.boxes import (
    COUNT,
    HEIGHT,
    WIDTH,
    boxes_of,
    centred,
    check,
    coco,
    each,
    impulse,
    pictures,
    polygon,
    read,
    sheet,
    voc,
    write,
    xywh,
    yolo,
)
from tests.data.scenes import finding

ALL = range(COUNT)
THIRDS = {"train": range(6), "valid": range(6, 9), "test": range(9, 12)}
SIZE = WIDTH, HEIGHT


def coco_of_roboflow():
    for split, own in THIRDS.items():
        pictures(f"{split}/{{}}.png", own)
        write(f"{split}/_annotations.coco.json", coco(own))


def coco_itself():
    for split, own in THIRDS.items():
        pictures(f"{split}2017/{{}}.png", own)
        write(f"annotations/instances_{split}2017.json", coco(own))
        write(f"annotations/captions_{split}2017.json", coco(own, bbox=None, caption="A square"))
        some = coco(own)
        write(
            f"annotations/keypoints_{split}.json", some | {"annotations": some["annotations"][:1]}
        )


def voc_itself():
    pictures("VOC2012/JPEGImages/{}.png")
    pictures("VOC2012/SegmentationClass/{}.png")
    pictures("VOC2012/SegmentationObject/{}.png")
    each("VOC2012/Annotations/{}.xml", voc)
    for split, own in (THIRDS | {"trainval": range(9), "red_test": ALL}).items():
        write(f"VOC2012/ImageSets/Main/{split}.txt", "\r\n".join(map(str, own)))


def yolo_with(order, settings):
    def make():
        for split, own in THIRDS.items():
            pictures(order.format(split=split, what="images") + "/{}.png", own)
            each(order.format(split=split, what="labels") + "/{}.txt", yolo, own)
        write("data.yaml", settings)

    return make


def yolo_in_odd_folders():
    for home, own in zip("abc", THIRDS.values(), strict=True):
        pictures(f"images/set_{home}/{{}}.png", own)
        each(f"labels/set_{home}/{{}}.txt", yolo, own)
    places = "train: /content/images/set_a\nval: images\\set_b\ntest: [images/set_c]\n"
    write("data.yaml", places + "names: [red, blue]")


def darknet():
    pictures("obj/{}.png")
    each("obj/{}.txt", yolo)
    write("obj.names", "red\r\nblue\r\n")
    for split, own in THIRDS.items():
        write(f"{split}.txt", "\n".join(f"C:\\darknet\\data\\obj\\{n}.png" for n in own))


def sheets_of_tensorflow():
    pictures("images/{}.png")
    for split, own in THIRDS.items():
        header = "filename,width,height,class,xmin,ymin,xmax,ymax"
        rows = [sheet(header, lambda box: [*SIZE, *box], own), f"{own[-1]}.png" * (own[-1] == 11)]
        rows += [f"{n}.png,48,32,,,,," for n in own if n in (3, 7)]
        write(f"data/{split}_labels.csv", "\n".join(rows))


def numbered_anew_in_each_split():
    for split, own in THIRDS.items():
        for place, number in enumerate(own):
            pictures(f"my_test_set/{split}/{place}.png", [number])
            write(f"my_test_set/{split}/{place}.xml", voc(number, f"{place}.png"))


SPLIT = {
    "COCO of Roboflow": coco_of_roboflow,
    "COCO": coco_itself,
    "VOC": voc_itself,
    "YOLO of Roboflow": yolo_with(
        "{split}/{what}", "train: ../train/images\nnames: ['red', 'blue']"
    ),
    "YOLO": yolo_with("{what}/{split}", "val: images/valid\nnames:\n  1: blue\n  0: red # a note"),
    "YOLO in odd folders": yolo_in_odd_folders,
    "Darknet": darknet,
    "TensorFlow": sheets_of_tensorflow,
    "numbered anew": numbered_anew_in_each_split,
}


@pytest.mark.parametrize("name", SPLIT)
def test_formats_with_splits_need_no_task(name):
    SPLIT[name]()
    data = check(read(asked=False))
    assert [*map(len, data.splits.source.given.values())] == [6, 3, 3]
    assert not {"missing_file", "label_conflict"} & {one.kind for one in data.findings}


def shares(box):
    return [value / side for point in polygon(box) for value, side in zip(point, SIZE, strict=True)]


def labelme(number):
    shapes = [
        {"label": b[0], "points": polygon(b), "shape_type": "polygon"} for b in boxes_of(number)
    ]
    return {"shapes": shapes, "imagePath": f"..\\images\\{number}.png"}


def create_ml(number):
    keys = "x", "y", "width", "height"
    own = [{"label": b[0], "coordinates": dict(zip(keys, centred(b), strict=True))} for b in boxes_of(number)]  # fmt: skip
    return {"image": f"{number}.png", "annotations": own}


def cvat(number):
    boxes = (
        '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*b) for b in boxes_of(number)
    )
    return f'<image name="{number}.png" width="48" height="32">{"".join(boxes)}<tag/></image>'


def kitti(number):
    return "".join("{} 0 0 0 {} {} {} {} 0 0 0 0 0 0 0\n".format(*b) for b in boxes_of(number))


def keras(number):
    boxes = ("{1},{2},{3},{4},".format(*b) + str(int(b[0] == "blue")) for b in boxes_of(number))
    return " ".join([f"{number}.png", *boxes])


def masks():
    content = coco(iscrowd=1)
    for entry in content["annotations"]:
        x, y, width, height = entry.pop("bbox")
        entry["segmentation"] = [[x, y, x + width, y, x, y + height]]
    content["annotations"][0]["bbox"] = xywh(boxes_of(0)[0])
    return content


NAMED = {"classes.txt": "\ufeffred\nblue\n"}
HAND = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
FLAT = {
    "COCO with Windows paths": {"a.json": coco(name="D:\\old\\images\\{}.PNG")},
    "COCO of converted pictures": {"test.json": coco(name="{}.jpg")},
    "COCO of masks": {"a.json": masks()},
    "VOC with another's name": {"xml/{}.xml": lambda n: voc(n, "0.png")},
    "VOC with no size": {"images/{}.xml": lambda n: voc(n, size=(0, ""))},
    "VOC with a wrong size": {"xml/{}.xml": lambda n: voc(n, size=(500, 375))},
    "VOC with a small size": {"xml/{}.xml": lambda n: voc(n, size=(24, 24))},
    "VOC with swapped sides": {"xml/{}.xml": lambda n: voc(n, size=SIZE[::-1])},
    "VOC before resizing": {"xml/{}.xml": lambda n: voc(n, size=(96, 96), boxes=[(b[0], 2 * b[1], 3 * b[2], 2 * b[3], 3 * b[4]) for b in boxes_of(n)])},
    "VOC dragged backwards": {"xml/{}.xml": lambda n: voc(n, boxes=[(b[0], *b[3:], *b[1:3]) for b in boxes_of(n)])},
    "VOC with parts": {"xml/{}.xml": lambda n: voc(n, "R&D.png", more=HAND + "<difficult>1</difficult>")},
    "VOC with a slip of case": {"xml/{}.xml": lambda n: voc(n).replace("red", " Red " if n == 2 else "red")},
    "VOC and YOLO by halves": {"xml/{}.xml": lambda n: voc(n) if n < 7 else None, "images/{}.txt": lambda n: yolo(n) if n > 4 else None} | NAMED,
    "YOLO with no file for empty ones": {"labels/{}.txt": lambda n: yolo(n) or None} | NAMED,
    "YOLO as Notepad saves it": {"images/{}.txt": lambda n: "\ufeff" + yolo(n).replace("\n", " \r\n\r\n")} | NAMED,
    "YOLO with decimal commas": {"labels/{}.txt": lambda n: yolo(n).replace(".", ",")} | NAMED,
    "YOLO polygons": {"labels/{}.txt": lambda n: yolo(n, shares)} | NAMED,
    "YOLO poses": {"labels/{}.txt": lambda n: yolo(n).replace("\n", " 0.9 0.9 2 0 0 0\n")} | NAMED,
    "YOLO beside its runs": {"labels/{}.txt": yolo, "runs/detect/predict/labels/{}.txt": lambda n: "0 .5 .5 .1 .1 .9\n" * 3} | NAMED,
    "LabelMe": {"json/{}.json": labelme},
    "Create ML": {"_annotations.createml.json": [*map(create_ml, ALL)]},
    "CVAT": {"annotations.xml": f"<annotations>{''.join(map(cvat, ALL))}</annotations>"},
    "KITTI": {"label_2/{}.txt": kitti},
    "Keras": {"_annotations.txt": "\n".join(map(keras, ALL))} | NAMED,
    "Edge Impulse": {"info.labels": {"files": [{"path": f"images/{n}.png", "label": {"type": "unlabeled"}, "boundingBoxes": impulse(n)} for n in ALL]}},
    "older Edge Impulse": {"images/bounding_boxes.labels": {"boundingBoxes": {f"{n}.png": impulse(n) for n in ALL}}},
    "RetinaNet": {"a.csv": sheet("", lambda b: [*b[1:], b[0]])},
    "a sheet of corners": {"a.csv": sheet("image;cell_type;x1;x2;y1;y2", lambda b: [b[0], b[1], b[3], b[2], b[4]], separator=";")},
    "a sheet for each class": {f"{name}.csv": "\n".join(row for row in sheet("file,label,xmin,ymin,xmax,ymax", list).split() if other not in row) for name, other in [("red", "blue"), ("blue", "red")]},
    "a sheet with its own word for a class": {"a.csv": sheet("photo,colour,left,top,right,bottom", list)},
    "a sheet of sizes": {"a.csv": sheet("image_id,label,x,y,w,h", lambda b: [b[0], *xywh(b)], name="{}")},
    "a sheet of centres": {"a.csv": sheet("file,label,x,y,w,h", lambda b: [b[0], *centred(b)])},
    "a sheet of shares": {"a.csv": sheet("file,class,x_center,y_center,width,height", lambda b: [b[0], *centred(b, *SIZE)])},
    "a sheet of lists": {"a.csv": sheet("file,label,bbox", lambda b: [b[0], f'"{xywh(b)}"'])},
}  # fmt: skip


def flat(files):
    pictures("images/{}.png")
    for name, content in files.items():
        if callable(content):
            each(name, content, [number for number in ALL if content(number) is not None])
        else:
            write(name, content)


@pytest.mark.parametrize("name", FLAT)
def test_formats_without_splits_need_no_task(name):
    flat(FLAT[name])
    assert [*check(read(asked=False)).splits.source.given] == ["train"]


@pytest.mark.parametrize("name", ["YOLO with no file for empty ones", "Edge Impulse"])
def test_a_zip_reads_like_its_folder(name):
    flat(FLAT[name])
    check(read(shutil.make_archive("all", "zip", ".", "data"), asked=False))


@pytest.mark.parametrize("is_yolo", [True, False])
def test_frames_of_many_videos_that_have_the_same_name(is_yolo):
    for number in ALL:
        pictures(f"video{number}/images/1.png", [number])
        write(
            *[f"video{number}/labels/1.txt", yolo(number)]
            if is_yolo
            else ["a.json", coco(name="/old/video{}/images/1.png")]
        )
    write("classes.txt", "red\nblue")
    check(read(asked=False))


def point(box):
    return [box[0], *centred(box)[:2]]


@pytest.mark.parametrize("path", ["data", "data/labels/points.csv"])
@pytest.mark.parametrize(
    "content",
    [
        sheet("file,label,x,y", point),
        "\ufeff" + sheet("Image;Class;X (px);Y (px)", point, separator=";").replace(".0", ",0"),
        sheet("file,label,x,y,width,height", lambda box: [*point(box), *SIZE]),
        sheet("file,label,x,y", lambda box: [box[0], *centred(box, *SIZE)[:2]]),
    ],
    ids=["plain", "from Excel", "with the picture's size", "in shares"],
)
def test_points(content, path):
    flat({"labels/points.csv": content})
    check(read(path, asked=False), points=True)


def test_a_sheet_of_points_for_each_picture():
    flat(
        {"images/{}.csv": lambda n: sheet("id,label,x,y", point, [n], "1") if boxes_of(n) else None}
    )
    check(read(), points=True)


def test_the_answers_of_predict_are_data_once_they_lose_their_confidence():
    flat({"answers.csv": sheet("file,label,x,y,confidence", lambda box: [*point(box), 0.9])})
    with pytest.raises(HwnasError, match="delete the column confidence"):
        check(read())
    write("points.csv", sheet("file,label,x,y", point))
    check(read(), points=True)


def test_classes_with_no_names_are_called_by_their_numbers():
    flat({"labels/{}.txt": yolo})
    assert "classes.txt" in finding(check(read(), names=("0", "1")), "format").text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(encoding):
    pictures()
    start = f'<?xml version="1.0" encoding="{encoding}"?>'
    each("{}.xml", lambda n: start + voc(n).replace("red", "Äpfel"), encoding=encoding)
    assert read().dataset.class_names == ("blue", "Äpfel")


def test_yaml_names_stay_text_and_run_nothing():
    flat(
        {
            "labels/{}.txt": yolo,
            "data.yaml": "names: [no, 010]\nx: !!python/object/apply:os.mkdir [ran]",
        }
    )
    assert read().dataset.class_names == ("no", "010") and not Path("ran").exists()


ENTITY = '<!DOCTYPE a [<!ENTITY e "red">]>'
FAULTS = {
    "no boxes or points that hwnas reads": {"via.json": {"0.png": {"regions": []}}},
    "a.json is damaged": {"a.json": '{"images": [{"file_name": "0.png"', "b.json": coco(range(3))},
    "category 1, which it does not list": {"a.json": coco() | {"categories": [{"id": 5, "name": "a"}]}},
    "have the same id": {"a.json": coco([0, 0, 1])},
    "lacks the annotated pictures, such as a0.png in a.json": {"a.json": coco(name="a{}.png")},
    "has the class 2, but classes.txt names 2": {"labels/{}.txt": lambda n: yolo(n, first=1)} | NAMED,
    "reach outside their pictures.*must be shares": {"labels/{}.txt": lambda n: yolo(n, centred)},
    "different names": {"labels/{}.txt": yolo, "obj.names": "blue\nred"} | NAMED,
    "cannot be read as YAML": {"labels/{}.txt": yolo, "data.yaml": "names: [red, blue"},
    "must list the classes": {"labels/{}.txt": yolo, "data.yaml": "a: &a [x, x]\nnames: [*a, *a]"},
    "declares XML entities": {"{}.xml": lambda n: ENTITY + voc(n).replace("red", "&e;")},
    "CVAT for video": {"a.xml": "<annotations><track/></annotations>"},
    "row 2: the cell in column 'y' is empty": {"a.csv": "file,label,x,y\n0.png,red,3,"},
    "row 2: the cell in column 'label' is empty": {"a.csv": "file,label,x,y\n0.png,,3,4\n1.png,a,3,4"},
    "which of size, colour holds each object's class": {"a.csv": "file,size,colour,x,y\n" + "0.png,big,red,3,4\n1.png,small,blue,3,4\n" * 2},
    "the limit is 2,000 a picture": {"a.csv": "file,x,y\n" + "".join(f"0.png,{i / 100},5\n" for i in range(2001))},
    "no usable object": {"{}.xml": lambda n: voc(3)},
}  # fmt: skip


@pytest.mark.parametrize("message", FAULTS)
def test_what_cannot_be_read_is_refused_with_its_cause(message):
    flat(FAULTS[message])
    with pytest.raises(HwnasError, match=message):
        check(read())

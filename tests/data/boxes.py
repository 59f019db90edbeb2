"""Made-up pictures of coloured squares, and their annotations as each tool saves them."""

import json
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from hwnas.data.edge_impulse import ExportReader
from hwnas.data.pictures.reader import PictureReader
from hwnas.data.readers import reader_for
from tests.data.scenes import put, scene

WIDTH, HEIGHT, COUNT = 48, 32, 12
COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255)}  # not in the order of their names
NAMES = [*COLOURS]


def boxes_of(number):
    """Rows of a class and its corners. Every fourth picture is empty."""
    red = ("red", 2 + number % 9, 3, 12 + number % 9, 11)
    return [[red], [red, ("blue", 34, 10 + number % 11, 46, 20 + number % 11)], [red], []][
        number % 4
    ]


def picture(number):
    image = scene(number, (WIDTH, HEIGHT)).convert("L").convert("RGB")
    for label, left, top, right, bottom in boxes_of(number):
        ImageDraw.Draw(image).rectangle([left, top, right - 1, bottom - 1], COLOURS[label])
    return image


def pictures(place="{}.png", numbers=range(COUNT)):
    for number in numbers:
        put(Path("data", place.format(number)), picture(number))


def write(name, content, encoding="utf-8"):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
    )


def each(place, content, numbers=range(COUNT), **options):
    for number in numbers:
        write(place.format(number), content(number), **options)


def xywh(box):
    return [box[1], box[2], box[3] - box[1], box[4] - box[2]]


def centred(box, width=1, height=1):
    x, y, w, h = xywh(box)
    return [(x + w / 2) / width, (y + h / 2) / height, w / width, h / height]


def polygon(box):
    return [[box[1], box[2]], [box[3], box[2]], [box[3], box[4]], [box[1], box[4]]]


def coco(numbers=range(COUNT), name="{}.png", **more):
    """With the empty category that Roboflow puts first."""
    boxes = [(number, box) for number in numbers for box in boxes_of(number)]
    return {
        "categories": [{"id": i, "name": one} for i, one in enumerate(["squares", *NAMES])],
        "images": [
            {"id": n, "file_name": name.format(n), "width": WIDTH, "height": HEIGHT}
            for n in numbers
        ],
        "annotations": [
            {"image_id": n, "category_id": 1 + NAMES.index(box[0]), "bbox": xywh(box), **more}
            for n, box in boxes
        ],
    }


def voc(number, name="{}.png", size=(WIDTH, HEIGHT), boxes=None, more=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{label}</name>{more}<bndbox>{corners.format(*sides)}</bndbox></object>"
        for label, *sides in (boxes_of(number) if boxes is None else boxes)
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>{name.format(number)}</filename>{stated}{objects}</annotation>"


def yolo(number, values=lambda box: centred(box, WIDTH, HEIGHT), first=0):
    rows = ([first + NAMES.index(box[0]), *values(box)] for box in boxes_of(number))
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def impulse(number):
    keys = "label", "x", "y", "width", "height"
    return [dict(zip(keys, [box[0], *xywh(box)], strict=True)) for box in boxes_of(number)]


def sheet(header, cells, numbers=range(COUNT), name="{}.png", separator=","):
    rows = ([name.format(n), *cells(box)] for n in numbers for box in boxes_of(n))
    return "\n".join([*filter(None, [header]), *(separator.join(map(str, row)) for row in rows)])


def read(path="data", asked=True, **keys):
    reader = {"ImageFolder": PictureReader, "EdgeImpulse": ExportReader}[reader_for(Path(path))]
    return reader(path, **keys).labelled("objects") if asked else reader(path, **keys)


def parts(data):
    return {
        "train": data.dataset.train,
        "validation": data.dataset.validation,
        "test": data.test_split,
    }


def check(data, count=COUNT, points=False, names=None):
    """The pixels themselves say where each class's square is, if there is one."""
    classes = data.dataset.class_names
    assert classes == (names or ("blue", "red")) and sum(map(len, parts(data).values())) == count
    for split in parts(data).values():
        assert split.targets.dtype == np.float32 and split.targets.shape[1:] == (2, 5)
        for image, rows in zip(split.images().astype(int), split.targets, strict=True):
            wanted = []
            for name, colour in COLOURS.items():
                ys, xs = np.nonzero(np.abs(image - colour).sum(axis=2) < 30)
                if len(xs):
                    box = name, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
                    label = NAMES.index(name) if names else classes.index(name)
                    place = centred(box, *image.shape[1::-1])
                    wanted.append([label, *place[:2], *np.multiply(place[2:], not points)])
            found = sorted(rows[rows[:, 0] >= 0].tolist())
            np.testing.assert_allclose(found, sorted(wanted), atol=1e-3)
    return data

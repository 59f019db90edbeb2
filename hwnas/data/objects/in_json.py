"""Annotations in JSON: those of COCO, Edge Impulse, Create ML and LabelMe."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hwnas.data.layouts.names import split_named
from hwnas.data.objects.annotations import (
    DAMAGE,
    Annotation,
    Box,
    Folder,
    around,
    sized,
    stated_size,
    text_of,
)
from hwnas.data.signals.payloads import BOXES, LABELS

_XYWH = ("x", "y", "width", "height")
_OF_MANY = re.compile(r'"(file_name|bbox|coordinates)"\s*:')


def read_json(folder: Folder) -> Iterator[tuple[str, Annotation]]:
    """Each annotation, with the name of its format."""
    for file in folder.with_suffix("json"):
        with folder.reading(file):
            text = text_of(file)
            try:
                content = json.loads(text)
                if isinstance(content, dict) and "shapes" in content:
                    yield from (("LabelMe", one) for one in _labelme(folder, file, content))
            except DAMAGE as error:
                if folder.find(Path(file).stem, file):
                    yield from (("LabelMe", one) for one in folder.unreadable(file, error))
                elif _OF_MANY.search(text):
                    raise
                continue
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                yield from (("COCO", one) for one in _coco(folder, file, content))
            elif isinstance(content, list) and '"coordinates"' in text:
                yield from (("Create ML", one) for one in _create_ml(folder, file, content))
    for file in folder.others:
        if Path(file).name.lower() in (LABELS, BOXES):
            with folder.reading(file):
                yield from (("Edge Impulse", one) for one in _edge_impulse(folder, file))


def _coco(folder: Folder, file: str, content: Any) -> list[Annotation]:
    entries, split = content["annotations"], split_named(Path(file).stem)
    if entries and not any(entry.get("bbox") or entry.get("segmentation") for entry in entries):
        return []  # captions, or the classes of whole pictures
    names = {str(one["id"]): one["name"] for one in content.get("categories") or ()}
    # Some tools call every mask a crowd.
    has_crowds = 2 * sum(entry.get("iscrowd") in (1, "1") for entry in entries) <= len(entries)
    boxes = defaultdict[str, list[Box]](list)
    for entry in entries:
        category = str(entry.get("category_id", ""))
        if names and category not in names:
            raise ValueError(f"an annotation has the category {category}, which it does not list")
        label = names.get(category, category)
        mark = "crowd" * (has_crowds and entry.get("iscrowd") in (1, "1"))
        if entry.get("bbox"):
            box = sized(label, entry["bbox"][:4], mark=mark)
        else:
            values = [value for polygon in entry["segmentation"] for value in polygon]
            box = around(label, [*zip(values[::2], values[1::2], strict=True)], mark)
        boxes[str(entry["image_id"])].append(box)
    known = {str(image["id"]) for image in content["images"]}
    if len(known) < len(content["images"]):
        raise ValueError("several of its images have the same id")
    folder.missing |= {f"image {key}": folder.name(file) for key in boxes if key not in known}
    found = []
    for image in content["images"]:
        if picture := folder.picture(image.get("file_name") or image["coco_url"], file, split):
            size = stated_size(image.get("width"), image.get("height"))
            found.append(Annotation(picture, file, boxes[str(image["id"])], size, split))
    return found if entries else []  # a test set whose truth is withheld is not empty


def _edge_impulse(folder: Folder, file: str) -> Iterator[Annotation]:
    content = json.loads(text_of(file))
    if Path(file).name.lower() == BOXES:
        entries = [{"path": p, "boundingBoxes": b} for p, b in content["boundingBoxes"].items()]
    else:
        entries = content["files"]
    for entry in entries:
        if picture := folder.picture(entry["path"], file):
            own = entry.get("boundingBoxes") or ()
            boxes = [sized(box["label"], (box[key] for key in _XYWH)) for box in own]
            yield Annotation(picture, file, boxes, split=split_named(entry.get("category") or ""))


def _create_ml(folder: Folder, file: str, content: Any) -> Iterator[Annotation]:
    split = split_named(Path(file).stem) if len(content) > 1 else None
    for entry in content:
        if picture := folder.picture(entry.get("image") or entry["imagefilename"], file, split):
            own = entry.get("annotations") or entry.get("annotation") or ()
            boxes = [sized(o["label"], (o["coordinates"][k] for k in _XYWH), True) for o in own]
            yield Annotation(picture, file, boxes, split=split)


def _labelme(folder: Folder, file: str, content: Any) -> Iterator[Annotation]:
    boxes = []
    for shape in content["shapes"]:
        points = shape["points"]
        if shape.get("shape_type") == "circle":  # its centre, and a point of its rim
            boxes.append(sized(shape["label"], [*points[0], *[2 * math.dist(*points)] * 2], True))
        else:
            boxes.append(around(shape["label"], points))
    if picture := folder.own_picture(file, content.get("imagePath") or ""):
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
        yield Annotation(picture, file, boxes, size)

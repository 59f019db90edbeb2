"""Annotations in XML: those of Pascal VOC and CVAT."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

from hwnas.data.layouts.names import split_named
from hwnas.data.objects.annotations import (
    DAMAGE,
    Annotation,
    Box,
    Folder,
    around,
    number,
    sized,
    stated_size,
    text_of,
)
from hwnas.support.errors import require

MAX_BYTES = 128 << 20
_BARE_AMPERSAND = re.compile(r"&(?!(amp|lt|gt|quot|apos|#\w+);)")


def read_xml(folder: Folder) -> Iterator[tuple[str, Annotation]]:
    """Each annotation, with the name of its format."""
    for file in folder.with_suffix("xml"):
        with folder.reading(file):
            text = text_of(file, MAX_BYTES)
            if "<annotations" in text and "<object" not in text:
                yield from (("CVAT", one) for one in _cvat(folder, file, _parsed(text)))
                continue
            try:
                root = _parsed(text)
                if root.tag.lower() == "annotation" or root.find("object") is not None:
                    yield from (("Pascal VOC", one) for one in _voc(folder, file, root))
            except DAMAGE as error:
                yield from (("Pascal VOC", one) for one in folder.unreadable(file, error))


def _parsed(text: str) -> Element:
    if "<!ENTITY" in text:  # which can name other files, or expand without end
        raise ValueError("it declares XML entities, which hwnas does not expand")
    try:
        return fromstring(_BARE_AMPERSAND.sub("&amp;", text.strip()))
    except ParseError as error:
        raise ValueError(error) from error


def _voc(folder: Folder, file: str, root: Element) -> Iterator[Annotation]:
    boxes = []
    for one in root.iter("object"):
        mark = "difficult" * (one.findtext("difficult", "").strip().lower() in ("1", "true"))
        if (box := one.find("bndbox")) is None:  # a part, such as a hand, has a box of its own
            raise KeyError("bndbox")
        sides = {side.tag: side.text or "" for side in box}
        corners = [(sides[f"x{end}"], sides[f"y{end}"]) for end in ("min", "max")]
        boxes.append(around(one.findtext("name"), corners, mark))
    if picture := folder.own_picture(file, root.findtext("filename", "").strip()):
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        yield Annotation(picture, file, boxes, size)


def _cvat(folder: Folder, file: str, root: Element) -> Iterator[Annotation]:
    require(
        root.find("track") is None,
        f"{file} is in the format CVAT for video, which hwnas does not read. Export it as CVAT for "
        "images, or as COCO.",
    )
    for image in root.iter("image"):
        split = split_named(image.get("subset", ""))
        if picture := folder.picture(image.attrib["name"], file, split):
            boxes = [box for shape in image for box in _cvat_boxes(shape)]
            size = stated_size(image.get("width"), image.get("height"))
            yield Annotation(picture, file, boxes, size, split)


def _cvat_boxes(shape: Element) -> list[Box]:
    label, own = shape.get("label"), shape.attrib
    if shape.tag == "box":
        return [around(label, [(own["xtl"], own["ytl"]), (own["xbr"], own["ybr"])])]
    if shape.tag == "mask":
        return [sized(label, (own[key] for key in ("left", "top", "width", "height")))]
    if shape.tag == "ellipse":
        sides = (2 * number(own[key]) for key in ("rx", "ry"))
        return [sized(label, [own["cx"], own["cy"], *sides], centred=True)]
    if "points" not in own:  # such as a tag of the whole picture
        return []
    points = [point.split(",") for point in own["points"].split(";")]
    is_each = shape.tag == "points"
    return [around(label, [point]) for point in points] if is_each else [around(label, points)]

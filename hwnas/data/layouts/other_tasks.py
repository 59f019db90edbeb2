"""Recognizes data for a task that is not classification, and says what it is."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hwnas.data.dataset import OBJECTS
from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, suffix_of, walk, within
from hwnas.data.layouts.names import could_be_a_class, is_normal
from hwnas.support.errors import HwnasError, require

MOST_DECIMAL_CLASSES = 10  # a few speeds or sizes are classes, and more are a scale
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+")
_DECIMAL_IN_NAME = re.compile(r"(?<![\d.v])\d{1,5}\.\d+(?![\d.])")  # no date, clock or version
_REGRESSION = (
    "this is data for regression, which hwnas does not train. It classifies: sort the examples "
    "into a few named ranges, such as low and high."
)

PICTURES_SHARE = 0.2  # of the files. Fewer pictures are plots of other data
NOTES_READ, END_BYTES = 20, 1 << 16
_PICTURE_NAME = re.compile(rb"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)
_YOLO = rb"(?m:^(\xef\xbb\xbf)?\d+(\.0+)?([ \t]+-?\d([.,]\d+)?(e[-+]\d+)?){4,}\s*$)"
_KITTI = rb"(?m:^[A-Za-z]\w*( -?[\d.]+){14,15}\s*$)"
_LISTED_CORNERS = rb"\.(jpe?g|png)[ ,](\d+,){4}\w"
_IN_JSON = rb'"(bbox|box2d|boundingBoxes|bounding_box)"\s*:\s*[\[{]\s*[^\s\]}]|"rect(angle)?"'
_BOXES = {
    suffix: re.compile(b"|".join(patterns), re.IGNORECASE)
    for suffix, patterns in {
        "xml": [
            rb"<bndbox>",
            rb"<box [^>]*xtl=",
            rb"<\w+ label=[^>]*points=",
        ],  # Pascal VOC, and CVAT
        "txt": [_YOLO, _KITTI, _LISTED_CORNERS],
        "json": [_IN_JSON, rb'"coordinates"\s*:\s*\{|"shape_type"'],  # COCO, LabelMe and Create ML
        "csv": [rb"\A[^,\n]*" + _LISTED_CORNERS],  # a sheet with titles is judged by those
    }.items()
}


class OtherLabellingError(HwnasError):
    """The files have another labelling than classes. Unless a task was named, they are read again
    with that one."""

    def __init__(self, message: str, labelling: str = "") -> None:
        super().__init__(message)
        self.labelling = labelling


def require_classes(names: Collection[str]) -> None:
    """Refuses training classes that stand for anomaly detection or for regression."""
    require(
        len(names) != 1 or not is_normal(min(names)),
        f"The only class to train on is '{min(names, default='')}', so this is data for anomaly "
        "detection, which hwnas does not train. It classifies, and needs two classes or more: add "
        "training examples of the faults as another class.",
    )
    decimals = sorted(filter(_DECIMAL.fullmatch, names))
    require(
        len(names) <= MOST_DECIMAL_CLASSES or 2 * len(decimals) < len(names),
        f"The {len(names):,} labels are decimal values, such as {' and '.join(decimals[:2])}, so "
        + _REGRESSION,
    )


def refuse_values_in_names(root: Path, files: Sequence[str]) -> None:
    """Refuses files with no other label whose names hold a decimal value."""
    values = [match[0] for file in files if (match := _DECIMAL_IN_NAME.search(Path(file).stem))]
    require(
        2 * len(values) <= len(files) or len({*values}) < 3,
        f"{root} has no class folders, and its files' names hold decimal values, such as "
        f"{' and '.join(sorted({*values})[:2])}. So {_REGRESSION}",
    )


def refuse_boxes(root: Path) -> None:
    """Refuses pictures with boxes, unless they also lie in class folders."""
    files = [*islice(walk(root, {}), MAX_FILES)]
    pictures = [file for file in files if KIND_OF.get(suffix_of(file)) == "pictures"]
    notes = [file for file in files if suffix_of(file) in _BOXES]
    if not notes or len(pictures) < PICTURES_SHARE * len(files):
        return
    stems = {Path(file).stem for file in pictures}
    own = [file for file in notes if Path(file).stem in stems]
    shared = [file for file in notes if Path(file).stem not in stems]
    # Only the annotated pictures count, since plots and examples lie anywhere.
    annotated = {Path(file).stem for file in own} or stems
    homes = Counter(_class_of(root, file) for file in pictures if Path(file).stem in annotated)
    if sum(bool(home) for home in homes) > 1:
        return
    for file in _spread(own) + _spread(shared):
        if _has_boxes(Path(file), names_pictures=Path(file).stem not in stems):
            raise OtherLabellingError(
                f"{root} holds boxes for object detection, as in {within(root, file)}. To find "
                "them, use --task=Locate. To classify whole pictures, put those in a folder for "
                "each class.",
                OBJECTS,
            )


def _class_of(root: Path, file: str) -> tuple[str, ...]:
    return tuple(filter(could_be_a_class, within(root, file).split("/")[:-1]))


def _spread(files: Sequence[str]) -> list[str]:
    """A few from all over, since the first may be of pictures with nothing in them."""
    return [*files[:: max(1, len(files) // NOTES_READ)]]


def _has_boxes(path: Path, names_pictures: bool) -> bool:
    """`names_pictures` is for a file that is not called after a picture, and so must name one."""
    pattern = _BOXES[suffix_of(path.name)]
    with suppress(OSError), path.open("rb") as file:
        text = file.read(END_BYTES)
        file.seek(max(file.tell(), path.stat().st_size - END_BYTES))
        text += file.read(END_BYTES)
        return bool(pattern.search(text) and (not names_pictures or _PICTURE_NAME.search(text)))
    return False

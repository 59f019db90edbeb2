"""Recognizes data for a task that is not classification, and says what it is."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path

from hwnas.data.dataset import NORMAL, OBJECTS, VALUES
from hwnas.data.findings import Finding
from hwnas.data.layouts.folders import KIND_OF, MAX_FILES, suffix_of, walk, within
from hwnas.data.layouts.names import could_be_a_class, is_occasion
from hwnas.data.layouts.normal_names import names_normal
from hwnas.data.layouts.value_names import values_in_names
from hwnas.support.errors import HwnasError
from hwnas.support.quantities import is_quantity, split_quantity

MOST_DECIMAL_CLASSES = 10  # a few speeds or sizes are classes, and more are a scale
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+")
FEW_LABELS = 5  # with no more, too few examples is the likelier fault
AS_VALUES = (
    "this is data for regression: use --task=Regress. To classify, sort the examples into a few "
    "named ranges, such as low and high."
)

PICTURES_SHARE = 0.2  # of the files. Fewer pictures are plots of other data
NOTES_READ, END_BYTES = 20, 1 << 16
_PICTURE_NAME = re.compile(rb"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)
_YOLO = rb"(?m:^(\xef\xbb\xbf)?\d+(\.0+)?([ \t]+-?\d([.,]\d+)?(e[-+]\d+)?){4,}\s*$)"
_KITTI = rb"(?m:^[A-Za-z]\w*( -?[\d.]+){14,15}\s*$)"
_LISTED_CORNERS = rb"\.(jpe?g|png)[ ,](\d+,){4}\w"
_IN_JSON = rb'"(bbox|box2d|boundingBoxes|bounding_box)"\s*:\s*[\[{]\s*[^\s\]}]|"rect(angle)?"'
_NO_CLASS = re.compile(  # beside boxes, these hold masks, or the frames of one take
    r"segmentation\w*|(video|vid|seq(uence)?|cam(era)?|clip|task|job)[\W_]*\d+",
    re.IGNORECASE,
)
_BOXES = {
    suffix: re.compile(b"|".join(patterns), re.IGNORECASE)
    for suffix, patterns in {
        "xml": [
            rb"<bndbox>",
            rb"<box [^>]*xtl=",
            rb"<\w+ label=[^>]*points=",
        ],  # Pascal VOC, and CVAT
        "txt": [_YOLO, _KITTI, _LISTED_CORNERS],
        "json": [
            _IN_JSON,
            rb'"coordinates"\s*:\s*\{|"shape_type"|"rectanglelabels"',
        ],  # COCO, LabelMe and Create ML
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
    if len(names) == 1 and names_normal(min(names)):
        raise OtherLabellingError(
            f"The only class to train on is '{min(names)}', so this is data for anomaly detection: "
            "use --task=Anomaly. A classifier needs two classes or more, such as the faults.",
            NORMAL,
        )
    refuse_values(names)


def refuse_values(labels: Collection[str], examples: int | None = None) -> None:
    """Refuses labels that are many decimals, or numbers of which these `examples` share few."""
    numbers = sorted(filter(is_quantity, labels))
    decimals = [*filter(_DECIMAL.fullmatch, numbers)]
    is_scale = len(labels) > MOST_DECIMAL_CLASSES and 2 * len(decimals) >= len(labels)
    are_rare = examples is not None and len(labels) > max(FEW_LABELS, examples / 2)
    if is_scale or (are_rare and 2 * len(numbers) > len(labels)):
        raise _values_error(labels, decimals or numbers)


def refuse_quantities(labels: Collection[str]) -> None:
    """Refuses many labels that are all numbers in one unit, such as `1200rpm`."""
    units = {split_quantity(label)[1] for label in labels}
    are_alike = len(labels) > MOST_DECIMAL_CLASSES and len(units) == 1 and all(units)
    if are_alike and values_in_names({one: f"{one}/file" for one in labels}, "", is_plain=True):
        raise _values_error(labels, sorted(labels))


def _values_error(labels: Collection[str], shown: Sequence[str]) -> OtherLabellingError:
    return OtherLabellingError(
        f"The {len(labels):,} labels are values, such as {' and '.join(shown[:2])}, so {AS_VALUES}",
        VALUES,
    )


def refuse_values_in_names(root: Path, files: Sequence[str]) -> None:
    """Refuses files with no other label whose names plainly hold a value."""
    found = values_in_names({file: Path(file).name for file in files}, root, is_plain=True)
    if len(values := sorted({one.value for one in found.values()})) > 2:
        raise OtherLabellingError(
            f"{root} has no class folders, and its files' names hold values, such as "
            f"{values[0]:g} and {values[1]:g}. So {AS_VALUES}",
            VALUES,
        )


def refuse_boxes(root: Path, is_assumed: bool) -> list[Finding]:
    """Refuses pictures with boxes, unless they also lie in class folders. Then it tells of them.
    Where classes are only assumed, folders such as `video1` are none."""
    files = [*islice(walk(root, {}), MAX_FILES)]
    pictures = [file for file in files if KIND_OF.get(suffix_of(file)) == "pictures"]
    notes = [file for file in files if suffix_of(file) in _BOXES]
    if not notes or len(pictures) < PICTURES_SHARE * len(files):
        return []
    stems = {Path(file).stem for file in pictures}
    own = [file for file in notes if Path(file).stem in stems]
    shared = [file for file in notes if Path(file).stem not in stems]
    # Only the annotated pictures count, since plots and examples lie anywhere.
    annotated = {Path(file).stem for file in own} or stems
    homes = {_class_of(root, file) for file in pictures if Path(file).stem in annotated}
    spread = _spread(own) + _spread(shared)
    boxed = (file for file in spread if _has_boxes(Path(file), Path(file).stem not in stems))
    if not (file := next(boxed, "")):
        return []
    text = f"holds boxes for object detection, as in {within(root, file)}. To find them, use "
    if is_assumed:
        is_yolo = any(Path(one).name in ("data.yaml", "obj.names") for one in files)
        homes = {tuple(filterfalse(_is_no_class, home)) for home in homes if not is_yolo}
    if sum(map(bool, homes)) > 1:
        text = (
            f"The pictures' folders are taken for classes, but the data also {text}--task=Locate."
        )
        return [Finding("other_task", len(pictures), text)]
    raise OtherLabellingError(
        f"{root} {text}--task=Locate. To classify whole pictures, put those in a folder for each "
        "class.",
        OBJECTS,
    )


def _class_of(root: Path, file: str) -> tuple[str, ...]:
    return tuple(filter(could_be_a_class, within(root, file).split("/")[:-1]))


def _is_no_class(folder: str) -> bool:
    return is_occasion(folder) or bool(_NO_CLASS.fullmatch(folder))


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

"""Images or spectrograms in a NumPy archive."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.data.base import ImageData, Source
from hwnas.data.dataset import (
    MAX_CLASSES,
    MAX_SIDE,
    SPLIT_NAMES,
    VALIDATION_FRACTION,
    Examples,
    Images,
)
from hwnas.data.npz import read_archive
from hwnas.data.spill import gathered
from hwnas.support.errors import HwnasError, require

USUAL_CHANNELS = 4

_ROLES = {
    "x": {"x", "image", "images", "data", "features", "inputs", "spectrograms"},
    "y": {"y", "label", "labels", "target", "targets"},
}
_SPLITS = SPLIT_NAMES | {"train": SPLIT_NAMES["train"] | {""}}
_NAME_KEYS = {"class_names", "classes", "label_names", "target_names"}


class Arrays(ImageData):
    """A `.npz` file with `x_train` and `y_train`, and optionally `x_val`, `y_val`, `x_test`,
    `y_test` and `class_names`."""

    def __init__(
        self,
        path: str,
        channels: Literal["auto", "first", "last"] = "auto",
        kind: Literal["auto", "pictures", "values"] = "auto",
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
    ) -> None:
        """
        Args:
            path: The archive.
            channels: Where the channel axis is. `auto` means last, unless only the first axis of
                an image is as short as 4.
            kind: Pictures may be resized and shifted, and become 8-bit. Values, such as
                spectrograms, stay as they are. `auto` takes integers from 0 to 255 for pictures.
            validation_fraction: The share of the training images, up to 5,000 of them, that is
                held out for validation where the file has no such split.
            split_seed: Seeds the carving of splits.
        """
        super().__init__(validation_fraction, split_seed)
        self.path, self.channels, self.kind = path, channels, kind

    def read(self) -> Source:
        path = Path(self.path).expanduser()
        require(path.is_file(), f"data.path: there is no file {path}.")
        try:
            return self._interpret(read_archive(path, wanted=_is_known))
        except HwnasError as error:
            raise HwnasError(f"{path}: {error}") from error
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise HwnasError(
                f"{path} is not a readable .npz archive ({error}). "
                "Save one with numpy.savez(path, x_train=images, y_train=labels)."
            ) from error

    def _interpret(self, arrays: dict[str, NDArray[Any] | None]) -> Source:
        keys = _assign_keys(list(arrays))
        found = {key: array for key, array in arrays.items() if array is not None}
        images = self._converted({s: self._images(x, found[x]) for s, (x, _) in keys.items()})
        labels = {split: _labels(y, found[y]) for split, (_, y) in keys.items()}
        for split, (x, y) in keys.items():
            count, first = len(images[split]), images["train"]
            require(
                count == len(labels[split]),
                f"'{x}' has {count} images but '{y}' has {len(labels[split])} labels.",
            )
            require(
                images[split].shape[1:] == first.shape[1:],
                f"'{x}' holds images of shape {images[split].shape[1:]}, but the training images "
                f"are {first.shape[1:]}.",
            )
        values = np.unique(labels["train"])
        require(
            len(values) <= MAX_CLASSES,
            f"it has {len(values)} distinct labels; the limit is {MAX_CLASSES} classes.",
        )
        splits = {}
        for split, (_, y) in keys.items():
            unknown = np.setdiff1d(labels[split], values)
            require(not unknown.size, f"'{y}' has labels that training lacks: {unknown[:5]}.")
            splits[split] = Examples.of(images[split], np.searchsorted(values, labels[split]))
        names = next((found[key] for key in found if key.lower() in _NAME_KEYS), None)
        return Source(
            _class_names(values, names),
            splits["train"],
            splits.get("validation"),
            splits.get("test"),
        )

    def _images(self, key: str, array: NDArray[Any]) -> Images:
        require(
            array.ndim in (3, 4) and array.size,
            f"'{key}' has shape {array.shape}; it must be (images, height, width) or "
            "(images, height, width, channels). Reshape it if its images are flattened.",
        )
        require(array.dtype.kind in "buif", f"'{key}' holds {array.dtype}, not real numbers.")
        if array.ndim == 3:
            array = array[..., None]
        elif self.channels == "first" or (
            self.channels == "auto" and array.shape[1] <= USUAL_CHANNELS < array.shape[3]
        ):
            array = np.moveaxis(array, 1, 3)
        require(
            max(array.shape[1:]) <= MAX_SIDE,
            f"'{key}' holds images of shape {array.shape[1:]}; the limit is {MAX_SIDE} a side.",
        )
        return array

    def _converted(self, splits: dict[str, Images]) -> dict[str, Images]:
        """All as uint8 or all as float32."""
        extremes = np.array([[array.min(), array.max()] for array in splits.values()], np.float64)
        require(np.isfinite(extremes).all(), "its images hold NaN or infinite values.")
        low, high, dtypes = extremes.min(), extremes.max(), {a.dtype for a in splits.values()}
        require(low < high, f"every value in its images is {low:g}.")
        require(
            len({dtype.kind == "f" for dtype in dtypes}) == 1,
            f"its splits hold {' and '.join(sorted(map(str, dtypes)))}, so their units may differ.",
        )
        in_range, whole = low >= 0 and high <= 255, dtypes.pop().kind in "ui"
        pictures = self.kind == "pictures" or (
            self.kind == "auto" and whole and in_range and high > 1
        )
        require(in_range or not pictures, "pictures must lie in 0 to 1, or in 0 to 255.")
        dtype, gain = np.uint8 if pictures else np.float32, 255 if high <= 1 else 1

        def convert(array: Images) -> Images:
            whole_split = Examples.of(array, np.zeros(len(array)))
            chunks = (
                np.round(c * np.float32(gain)) if pictures else c for c in whole_split.chunks()
            )
            return gathered(chunks, whole_split.shape, dtype)

        ready = not (pictures and gain > 1)
        return {s: a if ready and a.dtype == dtype else convert(a) for s, a in splits.items()}


def _meaning(key: str) -> tuple[str, str] | None:
    """The split and role of a key such as `x_train`, `trainX` or `test-labels`."""
    plain = re.sub(r"[^a-z]", "", key.lower())
    for split, split_words in _SPLITS.items():
        for role, role_words in _ROLES.items():
            if any(plain in (s + r, r + s) for s in split_words for r in role_words):
                return split, role
    return {"arr_0": ("train", "x"), "arr_1": ("train", "y")}.get(key)


def _is_known(key: str) -> bool:
    return key.lower() in _NAME_KEYS or _meaning(key) is not None


def _assign_keys(keys: list[str]) -> dict[str, tuple[str, str]]:
    """The image key and the label key of each split that the file has."""
    require("arr_2" not in keys, "it has more than two unnamed arrays. Save them with names.")
    assigned = {}
    for split in _SPLITS:
        x, y = ([key for key in keys if _meaning(key) == (split, role)] for role in "xy")
        if x or y or split == "train":
            require(
                len(x) == len(y) == 1,
                f"the {split} split needs one array of images and one of labels, such as "
                f"x_{split} and y_{split}. The file's arrays are: {', '.join(keys) or 'none'}.",
            )
            assigned[split] = x[0], y[0]
    return assigned


def _labels(key: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.ndim == 2 and array.dtype.kind in "buif":
        one_hot = np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()
        require(one_hot, f"'{key}' has shape {array.shape} but its rows are not one-hot.")
        return np.asarray(array.argmax(axis=1))
    require(array.ndim == 1, f"'{key}' has shape {array.shape}; it needs one label an image.")
    if array.dtype.kind in "SU":
        return _text(array)
    require(
        array.dtype.kind in "buif" and np.isfinite(array).all() and (array % 1 == 0).all(),
        f"'{key}' must hold whole numbers or strings: hwnas searches for classifiers.",
    )
    return array.astype(np.int64)


def _text(array: NDArray[Any]) -> NDArray[np.str_]:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array.astype(str)


def _class_names(values: NDArray[Any], names: NDArray[Any] | None) -> tuple[str, ...]:
    if names is None or values.dtype.kind == "U":
        return tuple(map(str, values))
    text = _text(names.ravel())
    if len(text) == len(values):
        return tuple(map(str, text))
    require(
        values.min() >= 0 and values.max() < len(text),
        f"it has {len(text)} class names for labels from {values.min()} to {values.max()}.",
    )
    return tuple(map(str, text[values]))

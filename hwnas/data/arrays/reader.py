"""Images or spectrograms in a NumPy archive."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hwnas.data.arrays.faults import refuse_normal, set_apart
from hwnas.data.arrays.glitches import bounded, require_finite, usual_range
from hwnas.data.arrays.labels import ROLES, class_indices, class_names, classes_in, plain_labels
from hwnas.data.arrays.npz import read_archive
from hwnas.data.dataset import MAX_SIDE, VALIDATION_FRACTION, Examples, Images
from hwnas.data.layouts.names import SPLIT_NAMES
from hwnas.data.levels import Levels, extremes, fitted_levels
from hwnas.data.reading import Reader, ReaderVersion, Trained
from hwnas.data.spill import gathered
from hwnas.data.splitting.splits import Grouping, Source
from hwnas.support.errors import HwnasError, require

USUAL_CHANNELS = 4

_SPLITS = SPLIT_NAMES | {"train": SPLIT_NAMES["train"] | {""}}
_NAME_KEYS = {"class_names", "classes", "label_names", "target_names"}


class ArrayReader(Reader):
    """Reads the archive of `Arrays`."""

    def __init__(
        self,
        path: str,
        channels: Literal["auto", "first", "last"] = "auto",
        kind: Literal["auto", "pictures", "values"] = "auto",
        validation_fraction: float = VALIDATION_FRACTION,
        split_seed: int = 0,
        grouping: Grouping | None = None,
        reader: ReaderVersion | None = None,
    ) -> None:
        """
        Args:
            path: The archive.
            channels: Where the channel axis is. `auto` means last, unless only the first axis of an
                image is as short as 4.
            kind: Pictures may be resized and shifted, and become 8-bit. Values, such as
                spectrograms, stay as they are. `auto` takes integers from 0 to 255 for pictures.
            validation_fraction: The share of the training images, up to 5,000 of them, that is held
                out for validation where the file has no such split.
            split_seed: Seeds the random split into training, validation and test.
            grouping: `auto` or null keeps copies and near-copies in one split. `report` only
                reports them, and `none` does not look for them.
            reader: Internal: `0.5` reads the data as release 0.5 did. Runs from that release set it
                themselves.
        """
        super().__init__(validation_fraction, split_seed, grouping)
        self.path, self.channels, self.kind, self.reader = path, channels, kind, reader

    def read(self) -> Source:
        path = Path(self.path).expanduser()
        require(path.is_file(), f"data.path: there is no file {path}.")
        try:
            return self._interpret(read_archive(path, wanted=_is_known))
        except HwnasError as error:
            error.args = (f"{path}: {error}",)  # its type may name another labelling
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise HwnasError(
                f"{path} is not a readable .npz archive ({error}). "
                "Save one with numpy.savez(path, x_train=images, y_train=labels)."
            ) from error

    def _interpret(self, arrays: dict[str, NDArray[Any] | None]) -> Source:
        keys = _assign_keys(list(arrays), not self.labelling.has_faults, not self.trained)
        found = {key: array for key, array in arrays.items() if array is not None}
        stored = {split: self._images(x, found[x]) for split, (x, _) in keys.items()}
        targets = {s: self.labelling.of_array(y, found[y]) for s, (_, y) in keys.items() if y}
        labels = {
            split: plain_labels(y, found[y]) if (given := targets[split]) is None else given.strata
            for split, (_, y) in keys.items()
            if y
        }
        for split, (x, y) in keys.items():
            own, first = stored[split], stored["train"]
            count = len(labels.get(split, own))
            require(count == len(own), f"'{x}' has {len(own)} images but '{y}' has {count} labels.")
            require(
                own.shape[1:] == first.shape[1:],
                f"'{x}' holds images of shape {own.shape[1:]}, but the training images are "
                f"{first.shape[1:]}.",
            )
        names = next((found[key] for key in found if key.lower() in _NAME_KEYS), None)
        if self.labelling.has_faults:
            stored, labels = set_apart(stored, labels, names, self.labelling)
            values = np.unique(np.concatenate([*labels.values()]))
        elif self.trained:
            values = np.unique(np.concatenate([*labels.values()]))
        elif len(values := classes_in(labels["train"])) == 1 and not targets["train"]:
            refuse_normal(class_names(values, names)[0], self.labelling)
        images, levels = (
            _as_trained(stored, self.trained) if self.trained else self._converted(stored)
        )
        splits = {}
        for split, own in images.items():
            indices = class_indices(keys.get(split, ("", ""))[1], labels[split], values)
            rows = own_targets.rows if (own_targets := targets.get(split)) else None
            splits[split] = Examples.of(own, indices, rows)
        source = Source(
            class_names(values, names),
            splits["train"],
            splits.get("validation"),
            splits.get("test"),
            levels=levels,
        )
        return source if self.reader or self.trained else bounded(source)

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
        require_finite(f"'{key}'", array)
        return array

    def _converted(self, splits: dict[str, Images]) -> tuple[dict[str, Images], Levels | None]:
        """All as uint8 or all as float32, and the scale of pictures that were not 8-bit."""
        ends = np.array([[array.min(), array.max()] for array in splits.values()], np.float64)
        low, high, dtypes = ends.min(), ends.max(), {a.dtype for a in splits.values()}
        require(low < high, f"every value in its images is {low:g}.")
        require(
            len({dtype.kind == "f" for dtype in dtypes}) == 1,
            f"its splits hold {' and '.join(sorted(map(str, dtypes)))}, so their units may differ.",
        )
        in_range, whole = low >= 0 and high <= 255, dtypes.pop().kind in "ui"
        pictures = self.kind == "pictures" or (
            self.kind == "auto" and whole and in_range and high > 1
        )
        dtype, gain = np.uint8 if pictures else np.float32, 255 if high <= 1 else 1
        levels = Levels(0.0, 1.0) if pictures and gain > 1 else None
        # Floats that fill most of 0 to 1, or of 0 to 255, are 8-bit photos.
        narrow = not whole and (high - low) * gain < 128
        # One glitch would make those of 0 to 1 pass for those of 0 to 255.
        glitched = pictures and not (whole or self.reader) and _has_glitch(splits)
        if fitted := pictures and (narrow or glitched or not in_range):
            chunks = _unlabelled(splits["train"]).chunks()
            levels = fitted_levels([extremes(chunk) for chunk in chunks])

        def to_bytes(chunk: Images) -> Images:
            return (
                levels.to_bytes(chunk) if levels and fitted else np.round(chunk * np.float32(gain))
            )

        def convert(array: Images) -> Images:
            whole_split = _unlabelled(array)
            chunks = (to_bytes(c) if pictures else c for c in whole_split.chunks())
            return gathered(chunks, whole_split.shape, dtype)

        ready = {s: a for s, a in splits.items() if a.dtype == dtype and not levels}
        return {s: ready[s] if s in ready else convert(a) for s, a in splits.items()}, levels


def _as_trained(
    splits: dict[str, Images], trained: Trained
) -> tuple[dict[str, Images], Levels | None]:
    """In the units of a trained model's examples, whatever range these happen to have."""
    levels, contract = trained.levels, trained.contract
    if (contract["scale"], contract["zero_point"]) != (1, -128):  # it takes no bytes
        return {name: array.astype(np.float32, copy=False) for name, array in splits.items()}, None

    def as_bytes(array: Images) -> Images:
        if array.dtype == np.uint8:
            return array
        low, high = float(array.min()), float(array.max())
        require(
            levels or 0 <= low <= high <= 255,
            f"its values run from {low:g} to {high:g}, and the model's pictures from 0 to 255.",
        )
        scale = levels or Levels(0.0, 1.0 if array.dtype.kind == "f" and high <= 1 else 255.0)
        return gathered(map(scale.to_bytes, (whole := _unlabelled(array)).chunks()), whole.shape)

    return {name: as_bytes(array) for name, array in splits.items()}, levels


def _unlabelled(images: Images) -> Examples:
    """Each is a class of its own."""
    return Examples.of(images, np.arange(len(images)))


def _has_glitch(splits: dict[str, Images]) -> bool:
    usual = usual_range(_unlabelled(splits["train"]))
    return any(len(usual.glitched(_unlabelled(images))) for images in splits.values())


def _meaning(key: str) -> tuple[str, str] | None:
    """The split and role of a key such as `x_train`, `trainX` or `test-labels`."""
    plain = re.sub(r"[^a-z]", "", key.lower())
    for split, split_words in _SPLITS.items():
        for role, role_words in ROLES.items():
            if any(plain in (s + r, r + s) for s in split_words for r in role_words):
                return split, role
    return {"arr_0": ("train", "x"), "arr_1": ("train", "y")}.get(key)


def _is_known(key: str) -> bool:
    return key.lower() in _NAME_KEYS or _meaning(key) is not None


def _assign_keys(
    keys: list[str], needs_labels: bool, needs_train: bool
) -> dict[str, tuple[str, str]]:
    """The image key and the label key of each split that the file has. Unless it `needs_labels`,
    only the test must have them, and another's key may be empty. Unless it `needs_train`,
    the first split that is there stands for that one."""
    require("arr_2" not in keys, "it has more than two unnamed arrays. Save them with names.")
    assigned = {}
    for split in _SPLITS:
        x, y = ([key for key in keys if _meaning(key) == (split, role)] for role in "xy")
        if x or y or (split == "train" and (needs_train or not any(map(_meaning, keys)))):
            y = y or [""] * (not needs_labels and split != "test")
            require(
                len(x) == len(y) == 1,
                f"the {split} split needs one array of images and one of labels, such as "
                f"x_{split} and y_{split}. The file's arrays are: {', '.join(keys) or 'none'}.",
            )
            assigned[split] = x[0], y[0]
    return assigned if "train" in assigned else dict(zip(_SPLITS, assigned.values(), strict=False))

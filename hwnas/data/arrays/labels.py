"""Labels as people keep them, in an archive or in a DataModule's batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.dataset import MAX_CLASSES, VALUES
from hwnas.data.layouts.other_tasks import AS_VALUES, OtherLabellingError, refuse_values
from hwnas.support.errors import require

ROLES = {
    "x": {"x", "image", "images", "data", "features", "inputs", "spectrograms"},
    "y": {"y", "label", "labels", "target", "targets"},
}
"""What people call the images and the labels."""


def plain_labels(key: str, array: NDArray[Any]) -> NDArray[Any]:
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
        array.dtype.kind in "buif" and np.isfinite(array).all(),
        f"'{key}' must hold finite numbers or strings.",
    )
    if (array % 1).any():
        raise OtherLabellingError(f"'{key}' does not hold whole numbers, so {AS_VALUES}", VALUES)
    return array.astype(np.int64)


def _text(array: NDArray[Any]) -> NDArray[np.str_]:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array.astype(str)


def classes_in(train: NDArray[Any]) -> NDArray[Any]:
    values = np.unique(train)
    if values.dtype.kind != "U":
        refuse_values([*map(str, values)], len(train))
    require(
        len(values) <= MAX_CLASSES,
        f"it has {len(values)} distinct labels; the limit is {MAX_CLASSES} classes.",
    )
    return values


def class_indices(key: str, labels: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
    unknown = np.setdiff1d(labels, values)
    require(not unknown.size, f"'{key}' has labels that training lacks: {unknown[:5]}.")
    return np.searchsorted(values, labels)


def class_names(values: NDArray[Any], names: NDArray[Any] | None) -> tuple[str, ...]:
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

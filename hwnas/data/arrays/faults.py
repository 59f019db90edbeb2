"""Moves an archive's faults to its test split."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.arrays.labels import class_names, classes_in
from hwnas.data.labellings.base import Labelling
from hwnas.data.layouts.normal_names import NORMAL_NAME, means_zero
from hwnas.data.layouts.other_tasks import require_classes

Arrays = dict[str, NDArray[Any]]


def set_apart(
    images: Arrays,
    labels: Mapping[str, NDArray[Any]],
    names: NDArray[Any] | None,
    labelling: Labelling,
) -> tuple[Arrays, Arrays]:
    """Each split's images, and their labels as text. A split with no labels is normal."""
    texts = {split: np.full(len(own), NORMAL_NAME) for split, own in images.items()}
    if labels:
        values = classes_in(np.concatenate([*labels.values()]))
        spelled = np.array(class_names(values, names))
        texts |= {split: spelled[np.searchsorted(values, own)] for split, own in labels.items()}
    faults = [*labelling.faults({(s, str(n)) for s, own in texts.items() for n in np.unique(own)})]
    moved = {split: np.isin(own, faults) | (split == "test") for split, own in texts.items()}
    if labelling.known or not any(moved[split].any() for split in moved.keys() - {"test"}):
        return images, texts

    def again(parts: Arrays) -> Arrays:
        kept = {split: own[~moved[split]] for split, own in parts.items() if not moved[split].all()}
        return kept | {"test": np.concatenate([own[moved[s]] for s, own in parts.items()])}

    return again(images), again(texts)


def refuse_normal(name: str, labelling: Labelling) -> None:
    """Refuses training examples of only this class, if it stands for normal ones."""
    if not labelling.known:
        require_classes([NORMAL_NAME if means_zero(name) else name])

"""Turns a teacher's descriptions into what a small network can learn: a short vector for each
place of each picture, and the chance of each class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.decomposition import PCA

from hwnas.data.dataset import MAX_UNLABELLED, Dataset, Examples
from hwnas.runs.identity import digest
from hwnas.support.seeding import generator
from hwnas.tasks.classify.likelihood import best_factor
from hwnas.tasks.probing import Floats
from hwnas.training.cache import Cache
from hwnas.training.devices import Devices
from hwnas.training.teacher import Description, Teacher

COMPONENTS = 32
MAX_DESCRIBED = MAX_UNLABELLED  # of each split
PCA_PICTURES = 200
RIDGES = np.logspace(-4, 1, 11)


def with_teacher_targets(
    dataset: Dataset, teacher: Teacher, cache: Cache, devices: Devices
) -> Dataset:
    """Adds the teacher's maps and beliefs to every split. A training example's beliefs come from
    the other examples' labels, never from its own."""
    splits = _splits(dataset)
    masks = [_sample_mask(len(split), MAX_DESCRIBED) for split in splits]
    seen = [split.subset(mask) for split, mask in zip(splits, masks, strict=True)]
    teacher.announce(seen, cache)
    sample = seen[0].subset(_sample_mask(len(seen[0]), PCA_PICTURES))
    reduction = _reduction(teacher.describe(sample, cache, devices))
    reduced = (_reduced(teacher.describe(split, cache, devices), reduction) for split in seen)
    wholes, maps = zip(*reduced, strict=True)
    beliefs = probed(wholes, seen[0].labels, len(dataset.class_names), dataset.balanced_metric)
    train, validation, *unlabelled = (
        replace(split, maps=_padded(own, mask), beliefs=_padded(chances.astype(np.float32), mask))
        for split, mask, own, chances in zip(splits, masks, maps, beliefs, strict=True)
    )
    return replace(
        dataset,
        train=train,
        validation=validation,
        unlabelled=unlabelled[0] if unlabelled else None,
        teaching=digest(teacher, dataset.digest(dataset.train, *splits[2:])),
    )


def can_be_taught(dataset: Dataset) -> bool:
    return dataset.resizable and dataset.train.shape.channels in (1, 3)


def teaching_seconds(dataset: Dataset, teacher: Teacher, cache: Cache, devices: Devices) -> float:
    """About how long the teacher would take to describe this data."""
    seen = [split.subset(_sample_mask(len(split), MAX_DESCRIBED)) for split in _splits(dataset)]
    return teacher.seconds_needed(seen, cache, devices)


def _splits(dataset: Dataset) -> list[Examples]:
    return [dataset.train, dataset.validation, *filter(None, [dataset.unlabelled])]


def probed(
    embeddings: tuple[Floats, ...], labels: NDArray[np.int64], classes: int, balanced: bool
) -> list[Floats]:
    """Each class's chance for each set of embeddings, of which the first has `labels`. It is ridge
    regression, whose leave-one-out scores come in closed form. Those choose the ridge and the
    temperature, and stand for the first set."""
    mean, counts = embeddings[0].mean(0), np.bincount(labels, minlength=classes)
    first, *others = (_directions(rows - mean) for rows in embeddings)
    roots = np.sqrt(counts.mean() / counts[labels] if balanced else np.ones(len(labels)))[:, None]
    wanted = roots * (np.eye(classes)[labels] - 1 / classes)
    left, values, right = np.linalg.svd(roots * first, full_matrices=False)
    projected = left.T @ wanted

    def fitted(ridge: float) -> tuple[float, Floats, Floats]:
        kept = values**2 / (values**2 + ridge * len(labels) ** 0.5)
        leverage = (left**2 @ kept)[:, None]
        scores = (left @ (kept[:, None] * projected) - leverage * wanted) / (1 - leverage) / roots

        factor, loss = best_factor(scores, labels, balanced)
        weights = right.T @ ((kept / values.clip(1e-12))[:, None] * projected)
        return loss, factor * scores, factor * weights

    _, own, weights = min(map(fitted, RIDGES), key=lambda fit: fit[0])
    return [softmax(scores, axis=1) for scores in (own, *(rows @ weights for rows in others))]


def _directions(rows: Floats) -> Floats:
    """The rows at length 1, and with a constant for the intercept."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
    return np.column_stack([rows, np.ones(len(rows))])


def _reduction(descriptions: Iterator[Description]) -> PCA:
    places = np.concatenate([one.places.reshape(-1, one.places.shape[2]) for one in descriptions])
    components = min(COMPONENTS, *places.shape)
    return PCA(components, svd_solver="covariance_eigh").fit(places.astype(np.float32))


def _reduced(
    descriptions: Iterator[Description], reduction: PCA
) -> tuple[Floats, NDArray[np.float16]]:
    spreads = np.sqrt(reduction.explained_variance_ + 1e-4 * reduction.explained_variance_[0])
    axes = (reduction.components_.T / spreads.clip(1e-12)).astype(np.float32)
    wholes, maps = [], []
    for whole, places in descriptions:
        wholes.append(whole.astype(np.float64))
        maps.append(((places - reduction.mean_) @ axes).astype(np.float16).transpose(2, 0, 1))
    return np.stack(wholes), np.stack(maps)


def _sample_mask(count: int, most: int) -> NDArray[np.bool_]:
    return generator(0, "described").permutation(count) < most


def _padded(values: NDArray[np.floating], mask: NDArray[np.bool_]) -> NDArray[np.floating]:
    spread = np.zeros((len(mask), *values.shape[1:]), values.dtype)
    spread[mask] = values
    return spread

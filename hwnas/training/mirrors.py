"""Whether mirroring a picture loses its class."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from hwnas.architecture.graph import head_start
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.scoring import example_weights
from hwnas.data.splitting.folds import numbered, pooled
from hwnas.networks.source import Source
from hwnas.tasks import Task
from hwnas.tasks.classify.likelihood import best_factor
from hwnas.tasks.probing import ridge
from hwnas.training.probes import head_features, sample_size

MIRRORS = {"flip": 3, "upside_down": 2}  # and the axis of each, in NCHW
# A mirror harms where it takes this share of the skill over all classes, or of one class's chance.
SKILL_LOST, CLASS_LOST = 0.3, 0.7
PROBE_SKILL_LOST, PROBE_SIDE = 0.2, 96
UNLEARNED = 1e-6  # the weight of a row that a probe only predicts

Chances = NDArray[np.float64]


def loses_skill(usual: Chances, mirrored: Chances, classes: int, share: float = SKILL_LOST) -> bool:
    """Whether the chances of the right labels fall by this share of their lead over guessing."""
    return surely_above(usual - mirrored, share * (usual.mean() - 1 / classes), 2)


def loses_a_class(usual: Chances, mirrored: Chances, labels: NDArray[np.int64]) -> bool:
    members = (labels == label for label in np.unique(labels))
    return any(
        surely_above((usual - mirrored)[m], CLASS_LOST * usual[m].mean(), 3) for m in members
    )


def unfamiliar(names: Iterable[str], source: Source, dataset: Dataset, task: Task) -> list[str]:
    """The mirrors under which a linear probe on a pretrained network loses its skill, as it does on
    upright scenes that are turned over. From few examples, a tiny network has no skill to lose."""
    sample = numbered(pooled(dataset)).divide(sample_size(dataset, task), 0, "mirrors")[0]
    shape = task.shape(dataset).scaled(PROBE_SIDE)
    sample, labels = sample.resized(shape.input_shape), sample.labels
    with torch.random.fork_rng(devices=[]):
        network = source.network(source.architecture(shape))
    end, images = head_start(network.graph), sample.images(np.arange(len(labels)))
    classes, balanced = len(dataset.class_names), dataset.balanced_metric
    wanted = np.tile(np.eye(classes)[labels] - 1 / classes, (2, 1))
    weights = np.outer([1, UNLEARNED], example_weights(labels, balanced)).ravel()

    def features(pictures: NDArray[np.generic]) -> NDArray[np.floating]:
        return head_features(network, [end], dataset, Examples.of(pictures, labels))[end]

    upright, found = features(images), []
    for name in names:
        rows = np.r_[upright, features(np.flip(images, MIRRORS[name] - 1).copy())]
        both = np.split(ridge(rows, wanted, np.tile(sample.group_numbers, 2), weights).left_out, 2)
        factor, _ = best_factor(both[0], labels, balanced)
        usual, mirrored = (softmax(factor * one, 1)[np.arange(len(labels)), labels] for one in both)
        if loses_skill(usual, mirrored, classes, PROBE_SKILL_LOST):
            found.append(name)
    return found


def surely_above(values: Chances, least: float, errors: float) -> bool:
    """Whether their mean is above `least`, and also that many standard errors above zero."""
    mean = float(values.mean())
    return len(values) > 1 and mean > max(least, errors * values.std(ddof=1) / len(values) ** 0.5)

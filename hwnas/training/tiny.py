"""The tiny network that shows in a few seconds what can be learned from scratch."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
import torch

from hwnas.architecture import Architecture, Block, TaskShape
from hwnas.data.augmentation import OFF, Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.splitting.folds import folds
from hwnas.data.splitting.holding_out import joined
from hwnas.networks.network import Network
from hwnas.tasks import Task
from hwnas.tasks.base import Outputs, as_rows
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy, judged
from hwnas.training.recipe import Recipe, new_network
from hwnas.training.trainers import TrainerTemplate, isolated

SIDE, WIDTHS, BATCH_SIZE, STEPS = 32, (16, 32, 48, 48), 32, 250
FEWEST_SCORED = 60
LAST_FRAMES = 8
SAMPLE = Proxy(fraction=1.0, max_images=2000, max_validation=500)


def small_sample(dataset: Dataset) -> Dataset:
    sample = SAMPLE.subset(dataset)
    if not dataset.resizable:
        return sample
    shape = dataset.train.shape
    return sample.resized(shape.scaled(min(SIDE, max(shape[:2]))))


def trained(dataset: Dataset, augmentation: Augmentation, task: Task) -> Network:
    trainer = TrainerTemplate({"max_epochs": -1, "max_steps": STEPS, "accelerator": "cpu"})
    recipe = Recipe(Classifier(0.02, optimizer="muon"), trainer, augmentation, task=task)
    design = _along_time if dataset.kind.is_stream else _for_pictures
    with isolated(seed=0, threads=1):
        network = new_network(design(task.shape(dataset)))
        recipe.fit(network, recipe.data(dataset, BATCH_SIZE, seed=0))
    return network.eval()


@torch.no_grad()
def logits(network: Network, dataset: Dataset, split: Examples, *mirrored: int) -> Outputs:
    batches = (batch.images.flip(mirrored) for batch in Batches(dataset, split, 128))
    return as_rows(torch.cat([*map(network, batches)]))


def merit(task: Task, dataset: Dataset, shift: float | None, seed: int) -> float:
    """The tiny network's merit on unseen examples, cross-validated where validation has few. It
    trains with the augmentation's `shift`, without which it would only memorize a small set."""
    sample, plain = small_sample(dataset), replace(Augmentation(**OFF), shift=shift)
    parts = [judged(one, task) for one in folds(sample, FEWEST_SCORED, seed) or [sample]]
    outputs = [logits(trained(one, plain, task), one, one.validation) for one in parts]
    unseen = reduce(joined, (one.validation for one in parts))
    return round(task.merit(np.concatenate(outputs), unseen, dataset.balanced_metric), 4)


def _for_pictures(task: TaskShape) -> Architecture:
    side, blocks = max(task.input_shape[:2]), []
    for index, width in enumerate(WIDTHS):
        stride = 2 if side > max(4, SIDE >> (index + 1)) else 1
        blocks.append(Block("plain", width, stride=stride))
        side //= stride
    return Architecture(tuple(blocks), task)


def _along_time(task: TaskShape) -> Architecture:
    """A network for streams. Its strides grow with the window, so that it sees slow changes."""
    stride = max(2, math.ceil((task.input_shape.width / LAST_FRAMES) ** (1 / len(WIDTHS))))
    blocks = (
        Block("plain", width, 2 * stride + 1, stride, kernel_height=1, stride_height=1)
        for width in WIDTHS
    )
    return Architecture(tuple(blocks), task)

"""The tiny network that a harm trial trains, in a few seconds."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.data.augmentation import Augmentation
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Network
from hwnas.training.classifier import Classifier
from hwnas.training.data import Proxy
from hwnas.training.recipe import Recipe, new_network
from hwnas.training.trainers import TrainerTemplate, isolated

SIDE, WIDTHS, BATCH_SIZE = 32, (16, 32, 48, 48), 32
LAST_FRAMES = 8
SAMPLE = Proxy(fraction=1.0, max_images=2000, max_validation=500)


def small_sample(dataset: Dataset) -> Dataset:
    sample = SAMPLE.subset(dataset)
    if not dataset.resizable:
        return sample
    height, width, channels = dataset.train.shape
    shrink = min(1, SIDE / max(height, width))
    shape = Shape(max(1, round(height * shrink)), max(1, round(width * shrink)), channels)
    return sample.resized(shape)


def trained(dataset: Dataset, augmentation: Augmentation, steps: int) -> Network:
    trainer = TrainerTemplate({"max_epochs": -1, "max_steps": steps, "accelerator": "cpu"})
    recipe = Recipe(Classifier(0.02, optimizer="muon"), trainer, augmentation)
    design = _along_time if dataset.kind.is_stream else _for_pictures
    with isolated(seed=0, threads=1):
        network = new_network(design(recipe.task.shape(dataset)), dataset)
        recipe.fit(network, recipe.data(dataset, BATCH_SIZE, seed=0))
    return network.eval()


@torch.no_grad()
def logits(
    network: Network, dataset: Dataset, split: Examples, *mirrored: int
) -> NDArray[np.float64]:
    batches = (batch.images.flip(mirrored) for batch in Batches(dataset, split, 128))
    return torch.cat([*map(network, batches)]).double().numpy()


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

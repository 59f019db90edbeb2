"""Readies a pretrained network for fine-tuning, and keeps that gentle."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import nn

from hwnas.architecture.graph import head_start, is_frozen
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset
from hwnas.networks.network import Convolution, Network
from hwnas.networks.source import Source, convolutions
from hwnas.support.seeding import generator
from hwnas.tasks import Task
from hwnas.training.inheritance import FILTER_SIZE
from hwnas.training.probes import head_features, sample_size

PRUNING_IMAGES = 96
# Of the learning rate and the weight decay: at 1,000 examples, and the least and the most.
FINE_TUNING_SHARE, FINE_TUNING_SHARES = 0.13, (0.05, 0.3)
OWN_STATISTICS_FROM = 600  # examples. Below, batch norm keeps the source's
EXAMPLES_A_STEP = 1.5  # a short training counts as one on fewer examples
# A probe at full size is already sure of the training examples, so the features would learn little.
CLASS_HEAD_SHARE = 0.3


class FineTuning(Callback):
    """The fewer the examples and steps, the less it lets a pretrained network leave its source."""

    def __init__(self, dataset: Dataset) -> None:
        self._examples = len(np.unique(dataset.train.indices))

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        evidence = min(self._examples, EXAMPLES_A_STEP * trainer.estimated_stepping_batches)
        labels = evidence * pl_module.task.evidence
        share = float(np.clip(FINE_TUNING_SHARE * (labels / 1000) ** 0.5, *FINE_TUNING_SHARES))
        pl_module.lr *= share
        pl_module.weight_decay *= share
        for layer in pl_module.network.modules() if evidence < OWN_STATISTICS_FROM else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()


def freeze(network: Network) -> Network:
    """Fixes a pretrained network's first blocks. They see only edges and colours, and would take
    most of a training's time."""
    for op, layer in zip(network.graph, network.layers, strict=True):
        if isinstance(layer, Convolution) and is_frozen(network.architecture, op):
            layer.eval().fold()
            layer.train().requires_grad_(False)
    return network


@torch.no_grad()
def transfer(network: Network, source: Source, dataset: Dataset, task: Task) -> None:
    """Gives a new network its source's weights. Its head starts as a linear probe, since a random
    one would spoil the features in the first steps."""
    once = np.zeros(len(dataset.train), bool)  # a short training's epoch may repeat them
    once[np.unique(dataset.train.indices, return_index=True)[1]] = True
    dataset = replace(dataset, train=dataset.train.subset(once))
    few = dataset.train.subset(
        generator(0, "pruning").permutation(len(dataset.train)) < PRUNING_IMAGES
    )
    images = next(iter(Batches(dataset, few, len(few)))).images
    started = source.network(network.architecture, images)
    if task.has_probe:
        sample = dataset.train.divide(sample_size(dataset, task), 0, "head")[0]
        sample = task.judged(sample, dataset)
        end, head = head_start(started.graph), started.weighted_layers()[-1][1]
        probe = task.probe(head_features(started, [end], dataset, sample)[end], sample, dataset)
        probe = probe.times(CLASS_HEAD_SHARE) if task.has_classes else probe
        assert head.bias is not None
        head.weight.copy_(torch.from_numpy(probe.weight).view_as(head.weight))
        head.bias.copy_(torch.from_numpy(probe.bias))
    for layer in convolutions(freeze(started)):
        _rescale(layer)
    network.load_state_dict(started.state_dict())


def _rescale(layer: Convolution) -> None:
    """Brings a layer's filters to the usual size, and its batch norm along. That changes only how
    fast it learns, so one learning rate suits every layer of every source."""
    if (norm := layer.norm) is None:
        return
    assert norm.running_mean is not None and norm.running_var is not None
    factor = FILTER_SIZE / layer.conv.weight.square().mean().sqrt().clamp_min(1e-8)
    variance = (norm.running_var + norm.eps) * factor**2
    layer.conv.weight.mul_(factor)
    norm.running_mean.mul_(factor)
    norm.running_var.copy_((variance - norm.eps).clamp_min(0))
    norm.weight.mul_(((norm.running_var + norm.eps) / variance).sqrt())

"""FOMO's design: MobileNetV2 cut at stride 8, a hidden layer of 32, and a softmax for each cell,
with a weight of 100 on the cells that hold a centre. Adjacent cells of a class merge.

No pretrained weights of its width 0.35 can be had. So its bottlenecks are those of width 1.0,
thinned to the inner channels of 0.35 and refitted. It keeps the wider maps between them.
"""

import time
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from hwnas.architecture import TaskShape
from hwnas.data.augmentation import FOR_PHOTOS, Augmentation
from hwnas.data.batches import Batches
from hwnas.networks.pretrained import Pretrained
from hwnas.tasks.locate.decoding import Peaks
from hwnas.tasks.locate.matching import Matches
from hwnas.training.classifier import one_cycle

INNER = (None, 0, 48, 48, 48, 96, 96)
HIDDEN, OBJECT_WEIGHT, BATCH_SIZE, RATE = 32, 100.0, 32, 1e-2
THRESHOLDS = 1 - np.geomspace(0.9, 0.001, 40)


def network(dataset) -> nn.Module:
    source, classes = Pretrained("mobilenetv2_100.ra_in1k"), len(dataset.class_names)
    whole = source.architecture(TaskShape(dataset.train.shape, HIDDEN, "grid"), len(INNER))
    blocks = (replace(b, inner=inner) for b, inner in zip(whole.blocks, INNER, strict=False))
    images = next(iter(Batches(dataset, dataset.train, 96, Augmentation()))).images
    trunk = source.network(replace(whole, blocks=(*blocks, whole.blocks[-1])), images)
    for norm in (part for part in trunk.modules() if isinstance(part, nn.BatchNorm2d)):
        norm.momentum = 0.1
    head = nn.Conv2d(HIDDEN, classes + 1, 1)
    head.bias.data[0] = np.log(OBJECT_WEIGHT)  # most cells are background
    return nn.Sequential(trunk, nn.ReLU(), head).to(memory_format=torch.channels_last)


def trained(dataset, task, seconds: float, seed: int, rate: float = RATE) -> tuple[nn.Module, int]:
    """The network after so many seconds of Adam, and its steps. It gets our augmentation."""
    torch.manual_seed(seed)
    model, changes = network(dataset).train(), task.safe_changes(FOR_PHOTOS, dataset)
    optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
    weights = torch.tensor([1.0] + [OBJECT_WEIGHT] * len(dataset.class_names))
    batches = Batches(dataset, dataset.train, BATCH_SIZE, Augmentation(**changes), seed)
    began = time.process_time()
    for step, batch in enumerate(map(task.presented, chain.from_iterable(repeat(batches)))):
        if (progress := (time.process_time() - began) / seconds) >= 1:
            return model.eval(), step
        optimizer.param_groups[0]["lr"] = rate * one_cycle(int(1000 * progress), 1000)
        logits = model(batch.images)
        cells = torch.zeros_like(logits[:, 0], dtype=torch.int64)
        pictures, rows = (batch.targets[..., 0] >= 0).nonzero(as_tuple=True)
        labels, x, y = batch.targets[pictures, rows, :3].T
        y, x = (
            (v * n).long().clamp(0, n - 1) for v, n in zip((y, x), cells.shape[1:], strict=True)
        )
        cells[pictures, y, x] = labels.long() + 1
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, cells, weights).backward()
        optimizer.step()
    raise AssertionError


@torch.no_grad()
def chances(model: nn.Module, dataset, split) -> np.ndarray:
    """Each class's map, as NCHW."""
    batches = Batches(dataset, split, BATCH_SIZE)
    return torch.cat([model(batch.images).softmax(1)[:, 1:] for batch in batches]).numpy()


def counts(maps: np.ndarray, targets: np.ndarray, threshold: float) -> np.ndarray:
    """The hits, answers and true objects of each picture, by our own matching."""
    touching = np.zeros((3, 3, 3, 3), bool)
    touching[1, 1] = True
    boxes, sides = ndimage.find_objects(ndimage.label(maps >= threshold, touching)[0]), maps.shape

    def middle(x: slice, y: slice) -> tuple[float, float]:
        return (x.start + x.stop) / 2 / sides[3], (y.start + y.stop) / 2 / sides[2]

    rows = [
        [picture.start, -maps[picture, label, y, x].max(), label.start, *middle(x, y)]
        for picture, label, y, x in boxes
    ]
    found = np.reshape(sorted(rows), (-1, 5))
    peaks = Peaks(found[:, 0].astype(int), found[:, 2].astype(int), found[:, 3:], -found[:, 1])
    return np.array(Matches.of(peaks, targets, 0).counts(0))

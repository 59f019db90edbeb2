"""Ranks the cuts of pretrained networks by their task's probe, on features of one frozen pass."""

from collections.abc import Collection, Sequence

import numpy as np
import torch

from hwnas.architecture import Architecture
from hwnas.architecture.graph import head_start, lower
from hwnas.data.batches import Batches
from hwnas.data.dataset import Dataset, Examples
from hwnas.data.splitting.folds import is_partly_learned, numbered, pooled
from hwnas.networks.network import Network
from hwnas.networks.source import Source
from hwnas.tasks import Task
from hwnas.tasks.probing import Floats

FEWEST, EACH_CLASS, MOST = 400, 20, 2000  # examples
FOR_A_GRID = 256  # examples, each of which is a whole map of every cut
BATCH_SIZE = 16


def sample_size(dataset: Dataset, task: Task) -> int:
    if task.shape(dataset).head == "grid":
        return FOR_A_GRID
    return min(max(FEWEST, EACH_CLASS * len(dataset.class_names)), MOST)


@torch.no_grad()
def head_features(
    network: Network, tensors: Collection[int], dataset: Dataset, split: Examples
) -> dict[int, Floats]:
    """What the head's last layer would read of each of these tensors, by example: its mean over
    all places, or for a grid its NHWC map."""
    is_pooled = network.architecture.task.head == "pooled"
    folded, seen = network.folded(), {tensor: list[torch.Tensor]() for tensor in tensors}

    def record(index: int, output: torch.Tensor) -> torch.Tensor:
        if index + 1 in seen:
            seen[index + 1].append(
                output.mean((2, 3)).double() if is_pooled else output.movedim(1, -1).clone()
            )
        return output

    for batch in Batches(dataset, split, BATCH_SIZE):
        folded.run({0: batch.images}, max(tensors), record)
    return {tensor: torch.cat(rows).numpy() for tensor, rows in seen.items()}


@torch.no_grad()
def refit_head(network: Network, dataset: Dataset, task: Task) -> None:
    """Sets the outputs that the task fits in closed form."""

    def features() -> Floats:
        sample = dataset.train.divide(sample_size(dataset, task), 0, "refit")[0]
        end = head_start(network.graph)
        return head_features(network.cpu(), [end], dataset, sample)[end]

    if fitted := task.refit(features):
        head, (weight, bias) = network.weighted_layers()[-1][1], map(torch.from_numpy, fitted)
        assert head.bias is not None
        head.weight[: len(bias)] = weight.view_as(head.weight[: len(bias)])
        head.bias[: len(bias)] = bias


class Prober:
    """Scores sources on a sample of all the examples that a search may see."""

    def __init__(self, task: Task, dataset: Dataset, seed: int) -> None:
        self._task, self._dataset, pool = task, dataset, numbered(pooled(dataset))
        chosen = pool.divide(sample_size(dataset, task), seed, "probes")[0]
        judges = chosen
        if is_partly_learned(dataset):
            unseen = pool.subset(pool.indices >= len(dataset.train))
            judges = unseen.divide(FEWEST, seed, "judges")[0]
        self._sample = pool.subset(np.isin(pool.indices, np.r_[chosen.indices, judges.indices]))
        self._judges = np.isin(self._sample.indices, judges.indices)

    def merits(self, source: Source, cuts: Sequence[Architecture]) -> list[float]:
        """The merit of each of these cuts of one resolution, of which the last is the deepest.
        One pass gives the features of them all."""
        ends, dataset = [head_start(lower(cut)) for cut in cuts], self._dataset
        sample = self._task.judged(self._sample.resized(cuts[-1].task.input_shape), dataset)
        with torch.random.fork_rng(devices=[]):
            features = head_features(source.network(cuts[-1]), ends, dataset, sample)
        judges, balanced = sample.subset(self._judges), dataset.balanced_metric
        outputs = (self._task.probe(features[end], sample, dataset).left_out for end in ends)
        return [round(self._task.merit(one[self._judges], judges, balanced), 4) for one in outputs]

"""Mines hard negatives: the windows of long quiet recordings that a network takes for events."""

from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from hwnas.data.batches import Batches, HardRows
from hwnas.data.dataset import Dataset
from hwnas.support.seeding import generator

FIRST_STEP, PERIOD = 50, 25
CANDIDATES, KEPT = 512, 48


class HardNegatives(Callback):
    """Every few steps it scores some more of those windows, beside the ones that it has kept. The
    worst stay in `hard`, from which the batches draw."""

    def __init__(self, dataset: Dataset, hard: HardRows, seed: int) -> None:
        self._dataset, self._hard, self._seed = dataset, hard, seed

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self._hard.rows.tolist()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._hard.rows = np.array(state_dict["rows"], np.int64)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *unused: Any) -> None:
        if trainer.global_step < FIRST_STEP or trainer.global_step % PERIOD:
            return
        rng, dataset = generator(self._seed, "mining", trainer.global_step), self._dataset
        some = rng.permutation(np.flatnonzero(self._hard.is_open))[:CANDIDATES]
        rows = np.union1d(some, self._hard.rows)
        split = dataset.train.subset(np.isin(np.arange(len(dataset.train)), rows))
        modes = {layer: layer.training for layer in module.modules()}
        with torch.no_grad():
            batches = Batches(dataset, split, 128, device=module.device)
            logits = torch.cat([module.eval()(batch.images) for batch in batches])
        for layer, mode in modes.items():
            layer.training = mode
        chances = logits.float().log_softmax(1)[:, [*dataset.kind.quiet]].logsumexp(1)
        self._hard.rows = rows[chances.cpu().numpy().argsort(kind="stable")[:KEPT]]

"""Finds the augmentations that leave an example's target as it is, for a task without classes.

A network that was trained under a change learns to ignore it, if the change says nothing of the
target. Its answers go on drifting with one that does, as they do with a dial's turn or a sound's
loudness. So each change is judged by how far it still moves the answers of such a network.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hwnas.data.augmentation import OFF
from hwnas.data.batches import Batches
from hwnas.networks.network import Network
from hwnas.tasks.base import as_rows
from hwnas.training import tiny
from hwnas.training.harm import MIRRORS, Trial

MOST_ROUNDS, PROBES = 3, 256
# A drift is harmless below the first share of the plain network's error. Up to the second, training
# must have brought it down to the share `IGNORED` of the plain network's drift.
NEGLIGIBLE, NOTABLE, IGNORED = 0.15, 1.0, 0.7
MIRRORED = 2.0  # times that error, a drift that no training need be spent on
# Any augmentation slows a training as short as this one, by this factor on the error and this more.
SLOWER, SLACK = 1.15, 0.01


class DriftTrial(Trial):
    def safe(self, names: Collection[str]) -> dict[str, Any]:
        none = {name: OFF[name] for name in names}
        if self._is_late(2 * self._training_s):
            return none
        usual, before = self._error(self._plain), self._drifts(self._plain, names)
        kept = [name for name in names if name not in MIRRORS or before[name] < MIRRORED * usual]
        for _ in range(MOST_ROUNDS):
            if not kept or self._is_late(self._training_s):
                break
            network = self._trained(kept)
            after = self._drifts(network, kept)
            most = {
                name: np.clip(IGNORED * before[name], NEGLIGIBLE * usual, NOTABLE * usual)
                for name in kept
            }
            drifting = [name for name in kept if after[name] > most[name]]
            if not drifting and self._error(network) <= SLOWER * usual + SLACK:
                return none | self._amounts(kept)
            # One that erases the target leaves nothing to drift, and only the error shows it.
            dropped = drifting or [max(kept, key=before.__getitem__)]
            kept = [name for name in kept if name not in dropped]
        return none | self._amounts([name for name in kept if before[name] <= NEGLIGIBLE * usual])

    def _error(self, network: Network) -> float:
        split = self._dataset.validation
        return 1 - float(
            self._task.credits(tiny.logits(network, self._dataset, split), split).mean()
        )

    def _drifts(self, network: Network, names: Collection[str]) -> dict[str, float]:
        """How far each change, as a training would apply it, moves the network's answers."""
        split = self._dataset.train.divide(PROBES, 0, "drift")[0]
        split, drifts = replace(split, indices=np.arange(len(split))), {}
        plain = tiny.logits(network, self._dataset, split)
        for name in names:
            changes = replace(self._base, **self._amounts([name]))
            batches = [*Batches(self._dataset, split, tiny.BATCH_SIZE, changes)]
            with torch.no_grad():
                changed = as_rows(torch.cat([network(batch.images) for batch in batches]))
            rows = torch.cat([batch.indices for batch in batches]).numpy()
            drifts[name] = float(self._task.drifts(plain[rows], changed).mean())
        return drifts

"""Finds the augmentations that leave an example's target as it is, for a task without classes.

A change that alters the target, as a turn does a dial's or gain a sound's loudness, moves the
answers to different examples the same way. One that only confuses a network moves them any way,
and a training under it costs little accuracy.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from hwnas.data.augmentation import OFF
from hwnas.data.batches import Batches
from hwnas.data.dataset import Examples
from hwnas.networks.network import Network
from hwnas.support.seeding import generator
from hwnas.tasks import Regress
from hwnas.tasks.base import as_rows
from hwnas.training import tiny
from hwnas.training.harm import Trial
from hwnas.training.mirrors import MIRRORS

PAIRS, STANDARD_ERRORS = 192, 3
# Drifts, as shares of the plain network's error. Below the first a change is harmless, above the
# second it gets half its amount, and above the third a mirror is not tried.
NEGLIGIBLE, STRONG, MIRRORED = 0.1, 1.0, 2.0
# Any change slows a training as short as this one: by this factor on the error, and this more.
SLOWER, SLACK = 1.4, 0.005
# A change that moved answers one way is still kept if training leaves this share of that drift,
# and raises the error by no more than this factor.
IGNORED, AS_GOOD = 0.3, 1.05


class Drift(NamedTuple):
    """How far an augmentation moves answers: on the `whole`, and the part that is `alike` in its
    direction for different examples."""

    whole: float
    alike: float


class DriftTrial(Trial):
    """The trial for a task that has a method `drifts`, as `Regress` has."""

    _task: Regress

    def safe(self, names: Collection[str]) -> dict[str, Any]:
        none = {name: OFF[name] for name in names}
        if self._is_late(self._training_s):
            return none
        usual, drifts = self._error(self._plain), self._drifts(self._plain, names)
        tried = [n for n in names if n not in MIRRORS or drifts[n].whole < MIRRORED * usual]
        suspects = [name for name in tried if drifts[name].alike > NEGLIGIBLE * usual]
        # One that far outweighs the error would take most of a training to learn.
        strong = [n for n in tried if n not in MIRRORS and drifts[n].whole > STRONG * usual]
        self._usual = {**self._usual, **{name: self._usual[name] / 2 for name in strong}}
        kept, error = [name for name in tried if name not in suspects], usual
        while noticed := [name for name in kept if drifts[name].whole > NEGLIGIBLE * usual]:
            if self._is_late(self._training_s):
                return none | self._amounts({*kept} - {*noticed})
            if (own := self._error(self._trained(kept))) <= SLOWER * usual + SLACK:
                error = own
                break
            kept.remove(max(noticed, key=drifts.__getitem__))
        if suspects and not self._is_late(self._training_s):
            network = self._trained([*kept, *suspects])
            if self._error(network) <= AS_GOOD * error:
                left = self._drifts(network, suspects)
                kept += [
                    name for name in suspects if left[name].whole < IGNORED * drifts[name].alike
                ]
        return none | self._amounts(kept)

    def _error(self, network: Network) -> float:
        split = self._dataset.validation
        outputs = tiny.logits(network, self._dataset, split)
        return 1 - float(self._task.credits(outputs, split).mean())

    def _drifts(self, network: Network, names: Collection[str]) -> dict[str, Drift]:
        """The drift under each change. Two samples of one size get the very same draws of it."""
        train, drifts = self._dataset.train, {}
        order = generator(0, "drift").permutation(len(train))
        rows: Any = np.resize(order, PAIRS), np.resize(np.roll(order, len(order) // 2), PAIRS)
        samples = [replace(train.subset(own), indices=np.arange(PAIRS)) for own in rows]
        plains = [tiny.logits(network, self._dataset, one) for one in samples]
        for name in names:
            first, second = (
                self._task.drifts(plain, self._changed(network, sample, name))
                for plain, sample in zip(plains, samples, strict=True)
            )
            agreed = (np.sign(first) * second + np.sign(second) * first) / 2
            is_sure = agreed.mean() > STANDARD_ERRORS * agreed.std() / PAIRS**0.5
            drifts[name] = Drift(
                float(abs(np.r_[first, second]).mean()), float(is_sure * agreed.mean())
            )
        return drifts

    @torch.no_grad()
    def _changed(self, network: Network, sample: Examples, name: str) -> Any:
        """The outputs for the sample under one change, as a training would apply it."""
        changes = replace(self._base, **self._amounts([name]))
        batches = [*Batches(self._dataset, sample, tiny.BATCH_SIZE, changes)]
        order = torch.cat([batch.indices for batch in batches]).argsort()
        return as_rows(torch.cat([network(batch.images) for batch in batches])[order])

"""Collects a module's outputs on validation, whatever validation step a user's subclass has."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from hwnas.tasks.base import Outputs, as_rows


class ValidationOutputs(Callback):
    def __init__(self) -> None:
        self._seen: list[torch.Tensor] = []

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, *rest: Any
    ) -> None:
        self._seen.append(pl_module(batch.images))

    @property
    def rows(self) -> Outputs:
        return as_rows(torch.cat(self._seen))

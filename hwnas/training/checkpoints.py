"""Lets a training stop and go on, exactly and without pickles."""

import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from hwnas.events import TrainingProgress, emit
from hwnas.networks.archive import packed, unpacked
from hwnas.support.errors import HwnasError
from hwnas.support.files import write_atomically

SAVE_PERIOD_S = 10.0
REPORT_PERIOD_S = 30.0


class Checkpoints(Callback):
    """Saves between epochs. The full training of a `trial` also emits each epoch's loss, now and
    then with a text, unless it `is_quiet`.

    `rung` is the number of epochs after which to stop. The schedule stays that of the whole
    training, so going on gives exactly what one unbroken training would have. Where it is one of a
    series, its progress counts the `other_epochs` before and after it too."""

    def __init__(
        self,
        path: Path,
        rung: int | None = None,
        trial: int | None = None,
        *,
        is_fine_tuning: bool = False,
        is_quiet: bool = False,
        other_epochs: tuple[int, int] = (0, 0),
    ) -> None:
        self.path, self._rung, self._trial = path, rung, trial
        self._is_fine_tuning, self._is_quiet = is_fine_tuning, is_quiet
        self._other_epochs = other_epochs
        self._random_state: torch.Tensor | None = None
        self.is_at_rung = False

    def state_dict(self) -> dict[str, Any]:
        return {"random": torch.get_rng_state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._random_state = state_dict["random"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = self._saved = self._reported = time.monotonic()
        self._first_step = trainer.global_step
        if self._random_state is not None:
            torch.set_rng_state(self._random_state)
        for optimizer in trainer.optimizers:
            _match_strides(optimizer)
        self._stop_at_rung(trainer, trainer.current_epoch)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._total, self._steps = 0.0, 0

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *batch: Any) -> None:
        if outputs:  # a user's training step may skip a batch
            self._total, self._steps = self._total + outputs["loss"].detach(), self._steps + 1

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        now, done = time.monotonic(), trainer.current_epoch + 1
        steps_left = trainer.estimated_stepping_batches - trainer.global_step
        if (
            self._stop_at_rung(trainer, done)
            or now - self._saved >= SAVE_PERIOD_S
            or not steps_left
        ):
            trainer.save_checkpoint(self.path)
            self._saved = now
        if self._trial is None or not self._steps:
            return
        text, loss, (before, after) = "", float(self._total) / self._steps, self._other_epochs
        done, epochs = before + done, before + (trainer.max_epochs or 0) + after
        steps_left += after * self._steps
        if not self._is_quiet and now - self._reported >= REPORT_PERIOD_S and steps_left:
            pace = (now - self._started) / (trainer.global_step - self._first_step)
            text = (
                f"  trial {self._trial}{', quantized' * self._is_fine_tuning}: epoch "
                f"{done}/{epochs}, loss {loss:.3f}, {pace * steps_left / 60:.1f} min left"
            )
            self._reported = now
        emit(TrainingProgress(text, self._trial, done, epochs, loss, self._is_fine_tuning))

    def _stop_at_rung(self, trainer: Trainer, done: int) -> bool:
        self.is_at_rung = self._rung is not None and done >= self._rung
        trainer.should_stop |= self.is_at_rung
        return self.is_at_rung


def _match_strides(optimizer: torch.optim.Optimizer) -> None:
    """Lays each loaded moment out in memory as its channels-last weight is, because fused Adam
    walks both in the order of their memory."""
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.shape == weight.shape:
                state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


class ArchiveCheckpoints(TorchCheckpointIO):
    """Stores the checkpoint at `own` as an archive. A user's ModelCheckpoint keeps its format."""

    def __init__(self, own: Path) -> None:
        self._own = own

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        if Path(path) != self._own:
            super().save_checkpoint(checkpoint, path, storage_options)
            return
        states = {k: v for k, v in checkpoint.get("callbacks", {}).items() if _is_plain(v)}
        try:
            write_atomically(self._own, packed(checkpoint | {"callbacks": states}))
        except OSError as error:
            raise HwnasError(f"{path} cannot be written ({error.strerror}).") from error

    def load_checkpoint(self, path: str | Path, *unused: Any, **options: Any) -> dict[str, Any]:
        try:
            return unpacked(Path(path).read_bytes())
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise HwnasError(
                f"{path} is damaged. Remove it to start that training again."
            ) from error


def _is_plain(state: dict[str, Any]) -> bool:
    """Whether a callback's state can be stored without a pickle. Others start afresh on resume."""
    try:
        packed(state)
    except TypeError:
        return False
    return True

"""Lets a long training resume, without pickles."""

import sys
import time
import zipfile
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import CheckpointIO

from hwnas.networks.archive import packed, unpacked
from hwnas.support.errors import HwnasError
from hwnas.support.files import write_atomically

SAVE_PERIOD_S = 10.0
REPORT_PERIOD_S = 30.0


class ArchiveCheckpoints(CheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        try:
            write_atomically(Path(path), packed(checkpoint))
        except OSError as error:
            raise HwnasError(f"{path} cannot be written ({error.strerror}).") from error

    def load_checkpoint(self, path: str | Path, *unused: Any, **options: Any) -> dict[str, Any]:
        try:
            return unpacked(Path(path).read_bytes())
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise HwnasError(
                f"{path} is damaged. Remove it to start that training again."
            ) from error

    def remove_checkpoint(self, path: str | Path) -> None:
        Path(path).unlink(missing_ok=True)


class Progress(Callback):
    """Saves a checkpoint between epochs, and now and then says how far the training is."""

    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = self._saved = self._reported = time.monotonic()
        self._first_epoch = trainer.current_epoch

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._total, self._steps = 0.0, 0

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *batch: Any) -> None:
        self._total, self._steps = self._total + outputs["loss"].detach(), self._steps + 1

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        now, done, epochs = time.monotonic(), trainer.current_epoch + 1, trainer.max_epochs or 0
        if now - self._saved >= SAVE_PERIOD_S or done == epochs:
            trainer.save_checkpoint(self._path)
            self._saved = now
        if now - self._reported >= REPORT_PERIOD_S and done < epochs:
            minutes = (now - self._started) / (done - self._first_epoch) * (epochs - done) / 60
            loss = float(self._total) / self._steps
            line = (
                f"  {self._title}: epoch {done}/{epochs}, loss {loss:.3f}, {minutes:.1f} min left"
            )
            print(line, file=sys.stderr, flush=True)
            self._reported = now

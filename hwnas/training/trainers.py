"""Makes one quiet Trainer a candidate from the `trainer` template."""

import copy
import gc
import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning

from hwnas.support.errors import HwnasError, require
from hwnas.support.parts import defaults_of
from hwnas.support.process import settings_kept
from hwnas.training.devices import GPU_NAMES, ONE_DEVICE, Devices

DEFAULTS: Mapping[str, Any] = {
    "max_epochs": 5,
    "devices": 1,
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


class TrainerTemplate:
    """Trainer arguments, checked once and copied for each candidate, callbacks included."""

    def __init__(self, arguments: Mapping[str, Any] | None = None) -> None:
        self.arguments = {**DEFAULTS, **(arguments or {})}
        for key in ("callbacks", "plugins"):  # Lightning also takes one on its own
            given = self.arguments.get(key) or None
            self.arguments[key] = [*given] if isinstance(given, Sequence) else given and [given]
        usual = defaults_of(Trainer)
        self.settings = {k: v for k, v in self.arguments.items() if v != usual.get(k)}
        epochs, steps = self.arguments["max_epochs"], self.arguments.get("max_steps", -1)
        require(
            epochs != 0 and steps != 0 and max(epochs or 0, steps) > 0,
            "trainer.max_epochs or trainer.max_steps must be above 0.",
        )
        self.devices = Devices.of(
            self.arguments.get("accelerator", "auto"), self.arguments["devices"]
        )
        # The machine that checks the arguments need not have the GPU that they ask for.
        may_be_elsewhere = self.devices.accelerator in ("auto", *GPU_NAMES)
        here: dict[str, Any] = {"accelerator": "cpu", "devices": 1} if may_be_elsewhere else {}
        try:
            with quiet_lightning(), _on_its_own():
                trainer = Trainer(**copy.deepcopy(self.arguments) | here)
        except (MisconfigurationException, ValueError, RuntimeError, ImportError) as error:
            raise HwnasError(f"trainer: {error}") from error
        require(trainer.world_size == 1 and self.arguments.get("num_nodes", 1) == 1, ONE_DEVICE)

    def build(self, **overrides: Any) -> Trainer:
        placed = self.devices.arguments(self.arguments.get("precision"))
        return Trainer(**{**copy.deepcopy(self.arguments), **placed, **overrides})

    def changed(self, arguments: Mapping[str, Any]) -> "TrainerTemplate":
        return TrainerTemplate(defaults_of(Trainer) | self.settings | {**arguments})

    def for_fitting(self, callbacks: Sequence[Callback], plugins: Sequence[Any]) -> Trainer:
        """A Trainer with `callbacks` and `plugins` beside the user's. It validates between epochs
        only where a user's callback, such as early stopping, may read the result."""
        theirs = copy.deepcopy([self.arguments[key] or [] for key in ("callbacks", "plugins")])
        unwatched = {} if theirs[0] else {"limit_val_batches": 0}
        return self.build(
            callbacks=[*theirs[0], *callbacks], plugins=[*theirs[1], *plugins], **unwatched
        )

    def hardware(self) -> str:
        return self.devices.hardware(self.arguments.get("precision"))


@contextmanager
def quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", module=r"lightning\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _on_its_own() -> Iterator[None]:
    """Keeps a Trainer from setting torch's flags for the whole process, and from taking itself for
    one task of a SLURM job, whose other tasks and stray checkpoints are none of its business."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        with (
            settings_kept({}),
            torch.backends.cudnn.flags(True, deterministic=True, allow_tf32=False),
        ):
            os.environ["SLURM_JOB_NAME"] = "interactive"  # Lightning's own way to opt out
            yield
    finally:
        if deterministic != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)


@contextmanager
def isolated(seed: int, threads: int) -> Iterator[None]:
    """Gives one training its own randomness and threads, and leaves nothing of it behind."""
    previous = torch.get_num_threads()
    torch.set_num_threads(threads)
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    try:
        with torch.random.fork_rng(devices=gpus), _on_its_own(), quiet_lightning():
            torch.manual_seed(seed)
            yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Lightning would end the process
            raise error.__context__ from None
        raise
    finally:
        torch.set_num_threads(previous)
        gc.collect()  # Trainers and modules refer to each other

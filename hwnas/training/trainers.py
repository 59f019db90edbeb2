"""Makes one quiet Trainer a candidate from the `trainer` template."""

import copy
import gc
import logging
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
        try:
            with quiet_lightning(), _torch_flags_kept():
                trainer = self.build()
        except (MisconfigurationException, ValueError, RuntimeError, ImportError) as error:
            raise HwnasError(f"trainer: {error}") from error
        require(
            trainer.world_size == 1,
            "Each candidate trains on one device, so trainer.devices and trainer.num_nodes must "
            "be 1. To use more, raise executor.workers.",
        )
        self.device_type = trainer.strategy.root_device.type
        self.gpus = torch.cuda.device_count() if self.device_type == "cuda" else 0
        if self.arguments.get("precision") is None:
            self.arguments["precision"] = _fastest_precision(self.device_type)

    def build(self, **overrides: Any) -> Trainer:
        return Trainer(**{**copy.deepcopy(self.arguments), **overrides})

    def changed(self, arguments: Mapping[str, Any]) -> "TrainerTemplate":
        return TrainerTemplate(defaults_of(Trainer) | self.settings | {**arguments})

    def for_fitting(self, callbacks: Sequence[Callback], plugins: Sequence[Any]) -> Trainer:
        """Validates between epochs only where a user's callback, such as early stopping, may read
        it. `callbacks` and `plugins` join the user's."""
        arguments = copy.deepcopy(self.arguments)
        if not arguments["callbacks"]:
            arguments["limit_val_batches"] = 0
        for key, more in (("callbacks", callbacks), ("plugins", plugins)):
            arguments[key] = [*(arguments[key] or ()), *more]
        return Trainer(**arguments)

    def hardware(self) -> str:
        """What decides which kernels run, and so the last digits of a result."""
        cuda = self.device_type == "cuda"
        name = torch.cuda.get_device_name() if cuda else torch.backends.cpu.get_cpu_capability()
        return f"{self.device_type} {name} {self.arguments['precision']}"


def _fastest_precision(device_type: str) -> str:
    if device_type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native else "16-mixed"
    return "bf16-mixed" if device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32"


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
def _torch_flags_kept() -> Iterator[None]:
    """Making a Trainer can set them for the whole process."""
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        with torch.backends.cudnn.flags(True, deterministic=True):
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
        with torch.random.fork_rng(devices=gpus), _torch_flags_kept(), quiet_lightning():
            torch.manual_seed(seed)
            yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Lightning would end the process
            raise error.__context__ from None
        raise
    finally:
        torch.set_num_threads(previous)
        gc.collect()  # Trainers and modules refer to each other

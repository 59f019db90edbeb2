"""Where a training runs. That is settled in the process that trains, which may be on another
machine than the search."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator

from hwnas.support.errors import require
from hwnas.trials.evaluator import GpuWish

GPU_NAMES = ("gpu", "cuda", "mps")
ONE_DEVICE = (
    "Each candidate trains on one device, so trainer.devices must be 1 or name one GPU, as in [2], "
    "and trainer.num_nodes must be 1. To use more, raise executor.workers."
)


@dataclass(frozen=True)
class Devices:
    """Lightning's `accelerator`, and the GPU that `devices` names, if it names one."""

    accelerator: Any
    index: int | None

    @classmethod
    def of(cls, accelerator: Any, devices: Any) -> "Devices":
        named = re.fullmatch(r"\[(\d+)\]|(\d+),", str(devices).replace(" ", ""))
        require(named or str(devices) in ("1", "auto", "-1"), ONE_DEVICE)
        require(not (named and accelerator == "cpu"), "trainer.devices names a GPU, not a CPU.")
        return cls(accelerator, int(named[1] or named[2]) if named else None)

    @property
    def wish(self) -> GpuWish:
        required = self.accelerator in ("gpu", "cuda") or self.index is not None
        return GpuWish(required or self.accelerator == "auto", required, self.index)

    def kind(self) -> Any:
        """The accelerator on this machine. `auto` skips Apple's GPU, which is untested."""
        if self.accelerator not in ("auto", *GPU_NAMES):
            return self.accelerator
        if self.accelerator != "mps" and CUDAAccelerator.is_available():
            count = CUDAAccelerator.auto_device_count()
            require(
                (self.index or 0) < count,
                f"trainer.devices names GPU {self.index}, but this machine has 0 to {count - 1}.",
            )
            return "cuda"
        if self.accelerator == "auto" and self.index is None:
            return "cpu"
        require(
            self.accelerator != "cuda" and MPSAccelerator.is_available(),
            f"trainer.accelerator={self.accelerator} and trainer.devices ask for a GPU, but this "
            "machine has none of that kind. Use --trainer.accelerator=auto, or --executor=Ray with "
            "a cluster that has one.",
        )
        return "mps"

    def gpus(self) -> int:
        """How many CUDA devices the workers on this machine may share."""
        if self.kind() != "cuda":
            return 0
        return CUDAAccelerator.auto_device_count() if self.index is None else 1

    def arguments(self, precision: Any) -> dict[str, Any]:
        """The device arguments of a Trainer on this machine. No precision means the fastest."""
        kind = self.kind()
        if precision is None and kind == "cuda":
            native = torch.cuda.get_device_capability(self.index or 0)[0] >= 8
            precision = "bf16-mixed" if native else "16-mixed"
        elif precision is None:
            native = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
            precision = "bf16-mixed" if native else "32"
        devices = 1 if self.index is None else [self.index]
        return {"accelerator": kind, "devices": devices, "precision": precision}

    def hardware(self, precision: Any) -> str:
        """What decides which kernels run, and so the last digits of a result."""
        kind, _, precision = self.arguments(precision).values()
        if kind == "cuda":
            return f"cuda {torch.cuda.get_device_name(self.index or 0)} {precision}"
        name = kind if isinstance(kind, str) else type(kind).__name__
        return f"{name} {torch.backends.cpu.get_cpu_capability()} {precision}"

"""Builds a library and runs it, on this machine and on an emulated Cortex-M."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.c.work import Core
from hwnas.backends.firmware import DEFAULT_NAME, renamed, source
from hwnas.support.errors import HwnasError

ARM_COMPILER, EMULATOR = "arm-none-eabi-gcc", "qemu-system-arm"
EMULATED_BYTES = 4_000_000  # of flash, and of RAM
TIMEOUT_S = 3600


class Machine(NamedTuple):
    cpu: str
    board: str
    mhz: float  # of its SysTick
    flash_start: int = 0
    ram_start: int = 0x2000_0000
    options: tuple[str, ...] = ()


_LARGER = tuple(f"-global nrf51-soc.{memory}-size={1 << 22}" for memory in ("sram", "flash"))
MACHINES: dict[Core, Machine] = {
    "m0plus": Machine("cortex-m0plus", "microbit", 16, options=tuple(" ".join(_LARGER).split())),
    "m4": Machine("cortex-m4", "mps2-an386", 25),
    "m7": Machine("cortex-m7", "mps2-an500", 25),
    "m33": Machine("cortex-m33", "mps2-an505", 20, 0x1000_0000, 0x3800_0000),
}


@dataclass(frozen=True)
class Emulation:
    """The count is of the first input, to within about 60."""

    outputs: NDArray[np.int8]
    instructions: int
    stack_bytes: int
    code_bytes: int
    constant_bytes: int


def host_compiler() -> list[str] | None:
    """`CC`, or else the system's."""
    named = [shlex.split(os.environ["CC"])] if os.environ.get("CC") else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in named if shutil.which(command[0])), None)


def can_emulate() -> bool:
    return all(map(shutil.which, (ARM_COMPILER, EMULATOR)))


def emulator_command(core: Core) -> list[str]:
    """Add the program. Each of its instructions takes a nanosecond."""
    quiet = "-display none -serial none -monitor none -nic none -semihosting"
    machine, clock = MACHINES[core], "shift=0,sleep=off,align=off"
    return [EMULATOR, "-M", machine.board, *machine.options, *quiet.split(), "-icount", clock, "-kernel"]


def link_options(core: Core, script: Path) -> list[str]:
    starts = (f"-Wl,--defsym={k}={getattr(MACHINES[core], k)}" for k in ("flash_start", "ram_start"))
    return ["-nostdlib", *starts, f"-T{script}"]


class Build:
    """A library's files in a folder, where it compiles them with a harness."""

    def __init__(self, folder: Path, files: Mapping[str, bytes], name: str = DEFAULT_NAME) -> None:
        self.folder = folder
        own = {path: content for path, content in files.items() if "/" not in path}
        self.sources = [path for path in own if path.endswith(".c")]
        for file in ("host.c", "startup.c", "device.c", "device.ld"):
            own[f"_harness_{file}"] = renamed(source(f"c/harness/{file}"), name).encode()
        for path, content in own.items():
            (folder / path).write_bytes(content)

    def on_host(self, inputs: NDArray[np.int8], compiler: Sequence[str]) -> NDArray[np.int8]:
        self.run(*compiler, *self.sources, "_harness_host.c", "-o", "host.exe")
        return self._outputs(inputs, str(self.folder / "host.exe"))

    def emulated(self, inputs: NDArray[np.int8], core: Core, *options: str) -> Emulation:
        machine = MACHINES[core]
        compiler = ARM_COMPILER, f"-mcpu={machine.cpu}", "-mthumb", "-O2", "-ffreestanding"
        sources = *self.sources, "_harness_startup.c", "_harness_device.c"
        self.run(*compiler, *(o for o in options if not o.startswith("-Wl")), "-c", *sources)
        objects = [Path(file).with_suffix(".o").name for file in sources]
        linking = link_options(core, self.folder / "_harness_device.ld")
        self.run(*compiler, *options, *linking, *objects, "-lgcc", "-o", "device.elf")
        outputs = self._outputs(inputs, *emulator_command(core), "device.elf")
        ticks, *sizes = np.fromfile(self.folder / "measures", "<u4").tolist()
        return Emulation(outputs, round(ticks * 1000 / machine.mhz), *sizes)

    def run(self, *command: str) -> str:
        done = subprocess.run(
            command, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True,
            errors="replace", timeout=TIMEOUT_S,
        )  # fmt: skip
        if done.returncode:
            said = " ".join(done.stderr.split())[:600]
            raise HwnasError(f"{Path(command[0]).name} ended with status {done.returncode}: {said}")
        return done.stdout + done.stderr

    def _outputs(self, inputs: NDArray[np.int8], *command: str) -> NDArray[np.int8]:
        (self.folder / "inputs").write_bytes(inputs.astype(np.int8, copy=False).tobytes())
        self.run(*command)
        return np.fromfile(self.folder / "outputs", np.int8).reshape(len(inputs), -1)


@contextmanager
def built(files: Mapping[str, bytes], name: str = DEFAULT_NAME) -> Iterator[Build]:
    with tempfile.TemporaryDirectory() as folder:
        yield Build(Path(folder), files, name)

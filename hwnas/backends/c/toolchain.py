"""Builds a library and runs it, on this machine and on an emulated core."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.backends.cores import MACHINES
from hwnas.backends.firmware import DEFAULT_NAME, renamed, source
from hwnas.support.cores import cores, in_threads, threads_within
from hwnas.support.errors import HwnasError

EMULATED_BYTES = 4_000_000  # of flash, and of RAM
PROCESS_INPUTS = 64  # the fewest that repay a process of their own
_HOST_LINKING = ["-o", "library.exe", *["-lm"] * (os.name != "nt")]  # a template may use math.h
_TRIVIAL_PROGRAM = "#include <stdint.h>\n#include <stdio.h>\nint main(void) { return 0; }\n"
_KERNEL_OBJECTS: dict[tuple[bytes, tuple[str, ...]], bytes] = {}


@dataclass(frozen=True)
class Emulation:
    """A run on an emulator. The instructions are those of the first input, to within about 60."""

    outputs: NDArray[np.int8]
    instructions: int
    stack_bytes: int
    code_bytes: int
    flash_bytes: int  # with the code
    load_instructions: int
    period_instructions: int  # of a stream, from one decision to the next; 0 with none


class UnavailableError(HwnasError):
    """A tool is missing or does not work, which says nothing about the library."""


def host_processes(inputs: int) -> int:
    """The processes among which a run on this machine divides so many inputs."""
    most = inputs // PROCESS_INPUTS
    return threads_within(min(cores(), most)) if most > 1 else 1


def host_compiler() -> list[str]:
    """The command of the compiler that `CC` names, or else of the system's."""
    named = [shlex.split(os.environ.get("CC", ""))]
    for command in named if named[0] else (["cc"], ["gcc"], ["clang"]):
        if shutil.which(command[0]):
            return command
    raise UnavailableError(
        f"CC names {named[0][0]}, which is missing."
        if named[0]
        else "That needs a C compiler on the PATH, or named by CC."
    )


def require_emulator(core: str, *needed_bytes: int) -> None:
    if missing := [tool for tool in MACHINES[core].programs if not shutil.which(tool)]:
        raise UnavailableError(f"That needs {' and '.join(missing)} on the PATH.")
    if max(needed_bytes, default=0) > EMULATED_BYTES:
        raise UnavailableError("The emulator has only 4 MB each of flash and RAM.")


def arm_compiler(core: str) -> list[str]:
    return [*MACHINES[core].compiler.split(), "-O2", "-ffreestanding"]


def emulator_command(core: str) -> list[str]:
    """Runs the program that is appended to it. Each instruction takes a nanosecond."""
    quiet = "-display none -serial none -monitor none -semihosting"
    clock = "-icount shift=0,sleep=off,align=off"
    return f"{MACHINES[core].emulator} {quiet} {clock} -kernel".split()


def link_options(core: str, script: Path) -> list[str]:
    names = "boot_start", "flash_start", "ram_start"
    starts = (f"-Wl,--defsym={name}={getattr(MACHINES[core], name)}" for name in names)
    return ["-nostdlib", *starts, f"-T{script}"]


class Build:
    """A library's files in a folder, where it compiles them with a harness."""

    def __init__(self, folder: Path, files: Mapping[str, bytes], name: str = DEFAULT_NAME) -> None:
        self.folder, self.name = folder, name
        own = {path: content for path, content in files.items() if "/" not in path}
        self.sources = [path for path in own if path.endswith(".c")]
        for file in ("example.h", "clock.h", "host.c", "startup.c", "device.c", "device.ld"):
            own[f"_harness_{file}"] = renamed(source(f"c/harness/{file}"), name).encode()
        for path, content in own.items():
            (folder / path).write_bytes(content)

    def on_host(self, inputs: NDArray[Any], compiler: Sequence[str]) -> NDArray[np.int8]:
        try:
            self.tool(*compiler, *self.objects(compiler, "_harness_host.c"), *_HOST_LINKING)
        except UnavailableError as error:
            (self.folder / "_trivial.c").write_text(_TRIVIAL_PROGRAM)
            self.tool(*compiler, "_trivial.c", *_HOST_LINKING)  # fails if the compiler is at fault
            raise HwnasError(
                "The C library does not compile, although the compiler works. If the task or the "
                f"kind of input has a c_template, look there. {error}"
            ) from None

        def run(part: NDArray[Any]) -> NDArray[np.int8]:
            with tempfile.TemporaryDirectory(dir=self.folder) as own:
                return self._outputs(part, Path(own), str(self.folder / "library.exe"))

        parts = np.array_split(inputs, host_processes(len(inputs)))
        return np.concatenate(in_threads(run, parts, len(parts)))

    def emulated(self, inputs: NDArray[Any], core: str, *options: str) -> Emulation:
        compiler = *arm_compiler(core), *options
        objects = self.objects(compiler, "_harness_startup.c", "_harness_device.c")
        linking = link_options(core, self.folder / "_harness_device.ld")
        self.tool(*compiler, *linking, *objects, "-lgcc", "-o", "device.elf")
        outputs = self._outputs(inputs, self.folder, *emulator_command(core), "device.elf")
        ticks, stack, code, flash, *others = np.fromfile(self.folder / "measures", "<u4").tolist()
        run, load, period = (round(n * 1000 / MACHINES[core].mhz) for n in (ticks, *others))
        return Emulation(outputs, run, stack, code, flash, load, period)

    def objects(self, compiler: Sequence[str], *harness: str) -> list[str]:
        """Compiles each source. A kernel is the same for every model, so it is compiled once."""
        made = []
        for file in (*self.sources, *harness):
            text, path = (self.folder / file).read_bytes(), (self.folder / file).with_suffix(".o")
            if (key := (text, tuple(compiler))) in _KERNEL_OBJECTS:
                path.write_bytes(_KERNEL_OBJECTS[key])
            else:
                self.tool(*compiler, "-c", file, "-o", path.name)
                if not (file in harness or f'#include "{self.name}.h"'.encode() in text):
                    _KERNEL_OBJECTS[key] = path.read_bytes()
            made.append(path.name)
        return made

    def tool(
        self, *command: str, error: type[HwnasError] = UnavailableError, cwd: Path | None = None
    ) -> None:
        done = subprocess.run(
            command, cwd=cwd or self.folder, stdin=subprocess.DEVNULL, capture_output=True,
            text=True, errors="replace",
        )  # fmt: skip
        if done.returncode:
            said = " ".join(done.stderr.split())[:600]
            # QEMU's own failures give 1, and a program's faults give 3.
            is_own = command[0].startswith("qemu") and done.returncode == 1
            raise (UnavailableError if is_own else error)(
                f"{Path(command[0]).name} ended with status {done.returncode}: {said}"
            )

    def _outputs(self, inputs: NDArray[Any], folder: Path, *command: str) -> NDArray[np.int8]:
        """Runs a program on input tensors, or on the samples of a model with a front end."""
        is_raw = inputs.dtype in (np.int16, np.float32)
        (inputs if is_raw else inputs.astype(np.int8, copy=False)).tofile(folder / "inputs")
        self.tool(*command, error=HwnasError, cwd=folder)
        return np.fromfile(folder / "outputs", np.int8).reshape(len(inputs), -1)


@contextmanager
def built(files: Mapping[str, bytes], name: str = DEFAULT_NAME) -> Iterator[Build]:
    with tempfile.TemporaryDirectory() as folder:
        yield Build(Path(folder), files, name)

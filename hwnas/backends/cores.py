"""What hwnas knows about each processor core. A new core is a row of `CORES`, and the rates that
tools/fit_firmware_costs.py then measures on its emulator."""

import json
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Literal, NamedTuple

from hwnas.backends.tflm.kernels import Kernels
from hwnas.support.errors import HwnasError

ARM_COMPILER, EMULATOR = "arm-none-eabi-gcc", "qemu-system-arm"
_LARGER = " ".join(f"-global nrf51-soc.{memory}-size={1 << 22}" for memory in ("sram", "flash"))


class Machine(NamedTuple):
    """The commands that compile for a core and emulate it, and the emulated board's layout."""

    compiler: str
    emulator: str
    mhz: float  # of its SysTick
    flash_start: int = 0
    ram_start: int = 0x2000_0000


class Core(NamedTuple):
    """One kind of processor.

    Attributes:
        c_kernels: Which of the C library's kernels it runs.
        cycles_an_instruction: In those kernels, from the inner loop's timings in Arm's manuals. The
            M7 and M33 keep their lead over the M4.
        tflm_kernels: The optimized kernels that TFLite Micro has for it.
        tflm_cycles_against_m4: TFLite Micro's cycles with CMSIS-NN, as a multiple of an M4's.
        is_small: It has no 64-bit product and no floats, which slows a front end.
        machine: None where hwnas cannot emulate it. Its C library is then counted on the core
            `counted_on`, and a stream, which runs the portable kernels, is timed on `timed_on`.
    """

    c_kernels: Literal["portable", "tuned"]
    cycles_an_instruction: float
    tflm_kernels: Kernels
    tflm_cycles_against_m4: float
    is_small: bool = False
    machine: Machine | None = None
    counted_on: str | None = None
    timed_on: str | None = None


def _cortex(cpu: str, board: str, mhz: float, **layout: int) -> Machine:
    return Machine(f"{ARM_COMPILER} -mcpu={cpu} -mthumb", f"{EMULATOR} -M {board}", mhz, **layout)


CORES = {
    "m0plus": Core(
        "portable", 1.35, "cmsis-nn", 3.4, is_small=True,
        machine=_cortex("cortex-m0plus", f"microbit {_LARGER}", 16),
    ),
    "m4": Core("tuned", 1.42, "cmsis-nn-dsp", 1.0, machine=_cortex("cortex-m4", "mps2-an386", 25)),
    "m7": Core("tuned", 0.85, "cmsis-nn-dsp", 0.6, machine=_cortex("cortex-m7", "mps2-an500", 25)),
    "m33": Core(
        "tuned", 1.18, "cmsis-nn-dsp", 0.83,
        machine=_cortex("cortex-m33", "mps2-an505", 20, flash_start=1 << 28, ram_start=0x3800_0000),
    ),
    "lx7": Core("portable", 1.42, "esp-nn", 1.0, counted_on="m4", timed_on="m0plus"),
}  # fmt: skip
MACHINES = {name: core.machine for name, core in CORES.items() if core.machine}

if TYPE_CHECKING:
    CoreName = str
    EmulatedCore = str
else:  # the command line takes its choices from these
    CoreName = Literal[tuple(CORES)]
    EmulatedCore = Literal[tuple(MACHINES)]


class Rates(dict[str, float]):
    """The rates measured on a core, by name. A missing one is an error, and never 0."""

    def __init__(self, core: str, measured: dict[str, float]) -> None:
        super().__init__(measured)
        self._core = core

    def __missing__(self, name: str) -> float:
        raise HwnasError(
            f"The cost of '{name}' has not been measured on the {self._core} core. "
            "tools/fit_firmware_costs.py fit does that."
        )


@cache
def rates(core: str, table: Literal["instructions", "code_bytes"]) -> Rates:
    measured = json.loads(files("hwnas.backends.c").joinpath("rates.json").read_bytes())
    return Rates(core, measured[core][table] if core in measured else {})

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

    core: str  # the one that is emulated, whose rates are measured
    compiler: str
    emulator: str
    mhz: float  # of the counter that the harness reads, where an instruction takes a nanosecond
    boot_start: int = 0
    flash_start: int = 0
    ram_start: int = 0x2000_0000

    @property
    def programs(self) -> tuple[str, str]:
        return self.compiler.split()[0], self.emulator.split()[0]


class Core(NamedTuple):
    """One kind of processor.

    Attributes:
        c_kernels: Which of the C library's kernels it runs.
        cycles_an_instruction: The mean in those kernels. For the M4 and M0+ it is that of the inner
            loop, by Arm's timing tables. The M7 and M33 keep their published lead over the M4.
            With Helium, every instruction is priced as a vector one that overlaps with no other.
            RISC-V is assumed to equal the M0+.
        tflm_kernels: The optimized kernels that TFLite Micro has for it.
        tflm_cycles_against_m4: TFLite Micro's cycles with those, as a multiple of an M4's. The M33
            and M7 follow MLPerf Tiny's nRF5340 (microTVM) and STM32H7A3 (X-CUBE-AI), each against
            its STM32L4R5ZI with the same runtime. The M0+, M55 and M85 follow CMSIS-NN's
            instructions on emulated cores. RISC-V follows ESP-NN's README, where person detection
            takes an ESP32-C3 3,355 ms with the reference kernels.
        front_end_on: The core whose counts price a front end here.
        machine: None where hwnas cannot emulate it. Its C library is then counted on the core
            `counted_on`, and a stream, which runs the portable kernels, is timed on `timed_on`.
    """

    c_kernels: Literal["portable", "tuned", "helium"]
    cycles_an_instruction: float
    tflm_kernels: Kernels
    tflm_cycles_against_m4: float
    front_end_on: str = "m4"
    machine: Machine | None = None
    counted_on: str | None = None
    timed_on: str | None = None


def _cortex(core: str, board: str, mhz: float, options: str = "", **layout: int) -> Machine:
    compiler = f"{ARM_COMPILER} -mcpu=cortex-{core} -mthumb {options}"
    return Machine(core, compiler, f"{EMULATOR} -M {board}", mhz, **layout)


# QEMU has no M85. It has the M55's instructions, so it is counted there.
_M55 = _cortex(
    "m55", "mps3-an547", 32, "-mfloat-abi=hard", flash_start=0x2800_0000, ram_start=0x2100_0000
)
_RV32 = Machine(
    "rv32", "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32",
    "qemu-system-riscv32 -M virt -bios none", 1000, boot_start=0x8000_0000, ram_start=0x8080_0000,
)  # fmt: skip
CORES = {
    "m0plus": Core(
        "portable", 1.3, "cmsis-nn", 3.4, front_end_on="m0plus",
        machine=_cortex("m0plus", f"microbit {_LARGER}", 16),
    ),
    "m4": Core("tuned", 1.42, "cmsis-nn-dsp", 1.0, machine=_cortex("m4", "mps2-an386", 25)),
    "m7": Core("tuned", 0.85, "cmsis-nn-dsp", 0.6, machine=_cortex("m7", "mps2-an500", 25)),
    "m33": Core(
        "tuned", 1.18, "cmsis-nn-dsp", 0.83,
        machine=_cortex("m33", "mps2-an505", 20, boot_start=1 << 28, ram_start=0x3800_0000),
    ),
    "m55": Core("helium", 2.0, "cmsis-nn-helium", 0.19, machine=_M55),
    "m85": Core("helium", 2.0, "cmsis-nn-helium", 0.19, machine=_M55),
    "rv32": Core("portable", 1.3, "reference", 8.1, front_end_on="rv32", machine=_RV32),
    # ESP-NN's kernels for the ESP32 are plain C, and ask for no scratch memory.
    "lx6": Core("portable", 1.42, "reference", 1.37, counted_on="m4", timed_on="rv32"),
    "lx7": Core("portable", 1.42, "esp-nn", 1.0, counted_on="m4", timed_on="rv32"),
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
    core = MACHINES[core].core if core in MACHINES else core
    return Rates(core, measured[core][table] if core in measured else {})


def title(core: str) -> str:
    """A core's name in a sentence."""
    return "RISC-V core" if core == "rv32" else f"Cortex-{core.replace('plus', '+').upper()}"

"""The content of docs/boards.md, from the code's tables of boards, cores and operators.
tools/write_reference.py lays it out and writes it."""

import inspect
from collections import defaultdict
from typing import NamedTuple

from hwnas.api.compiling import MAX_FILE_BYTES
from hwnas.backends.cores import CORES
from hwnas.backends.flash import Flash
from hwnas.backends.projects import SDK_TITLES
from hwnas.backends.projects.kits import Sensor
from hwnas.backends.tflm import operators, reader, tensors
from hwnas.targets import Board
from hwnas.targets.catalogue import BOARDS

KERNELS = {"portable": "Portable", "tuned": "DSP", "helium": "Helium"}


class Section(NamedTuple):
    """A heading with its introduction, and a table in which each row maps columns to cells."""

    title: str
    introduction: str
    rows: list[dict[str, str]]


def boards() -> Section:
    rows = []
    for name, row in BOARDS.items():
        board = Board(name, runtime="auto")
        rows.append(
            {
                "Name": f"`{name}`",
                "Core": f"`{row.core}` at {row.mhz:g} MHz",
                "RAM for the model": f"{board.limits['ram_kb']:,g} of {row.ram_kb:,g}",
                "Flash for the model": f"{board.limits['flash_kb']:,g} of {row.flash_kb:,g}",
                "Runtime": f"`{board.runtime}`",
                "SDK": SDK_TITLES[row.kit.sdk].removeprefix("the "),
                "Sensors": "; ".join(sensor(one, row.frame) for one in row.kit.sensors.values())
                or "none",
            }
        )
    text = "Sizes are in KiB, with [the runtime](device.md#runtimes) that `build` takes."
    return Section("Boards", text, rows)


def sensor(one: Sensor, frame: tuple[int, int] | None) -> str:
    if not one.rates:
        return "{} at {}x{}".format(one.title, *frame)
    return f"{one.title} at {' or '.join(f'{rate:,}' for rate in one.rates)} Hz"


def other_names() -> Section:
    rows = [
        {
            "Name": f"`{name}`",
            "Also": ", ".join(f"`{x}`" for x in (row.title, *row.spellings.split())),
        }
        for name, row in BOARDS.items()
        if row.title
    ]
    text = "Letter case, spaces, punctuation and the maker's name do not matter."
    return Section("Other names", text, rows)


def flashes() -> Section:
    users: dict[Flash, list[str]] = defaultdict(list)
    for name in BOARDS:
        users[Board(name).flash].append(f"`{name}`")
    rows = [
        {
            "Boards": ", ".join(names),
            "Line": str(flash.line_bytes),
            "Wait in cycles": f"{flash.wait_cycles:g}",
            "Cache for constants": f"{flash.cache_bytes:,}",
            "Cache for code": f"{flash.code_cache_bytes:,}" if flash.code_cache_bytes else "shared",
        }
        for flash, names in users.items()
        if flash.wait_cycles
    ]
    text = (
        "[The predicted latency](device.md#latency) counts one wait for each line that misses the "
        "cache. Sizes are in bytes. The other boards keep the weights in RAM."
    )
    return Section("Flash", text, rows)


def cores() -> Section:
    rows = []
    for name, core in CORES.items():
        machine = core.machine or CORES[core.counted_on].machine
        rows.append(
            {
                "Core": f"`{name}`",
                "C kernels": KERNELS[core.c_kernels],
                "Cycles per instruction": f"{core.cycles_an_instruction:g}",
                "Verified with": f"`{machine.compiler.strip()}`",
                "Emulated on": "`{}`".format(" ".join(machine.emulator.split()[:3])),
            }
        )
    text = (
        "The cycles are estimates for the C library. QEMU lacks the `m85` and the ESP32's `lx6` "
        "and `lx7`, so another core stands in for them."
    )
    return Section("Cores", text, rows)


def supported_operators() -> Section:
    names = defaultdict(list)
    for name, read in reader.READERS.items():
        names[inspect.getdoc(read).partition("\n\n")[0]].append(f"`{name}`")
    rows = [
        {"Operator": ", ".join(own), "Supported": " ".join(text.split())}
        for text, own in names.items()
    ]
    text = (
        "[`hwnas compile`](device.md#compile-a-tflite-file) accepts these, and refuses all others."
    )
    return Section("Operators", text, rows)


def size_limits() -> Section:
    limits = {
        "Bytes in the file": MAX_FILE_BYTES,
        "Operators": operators.MAX_OPERATORS,
        "Weights": tensors.MAX_WEIGHTS,
        "Multiply-accumulates": reader.MAX_MACS,
        "Values in a tensor": tensors.MAX_ELEMENTS,
        "A tensor's side": tensors.MAX_SIDE,
        "A window's side or stride": tensors.MAX_WINDOW,
        "Weights for one output": tensors.MAX_PATCH,
    }
    rows = [{"Size": what, "At most": f"{most:,}"} for what, most in limits.items()]
    return Section("Size limits", "`hwnas compile` refuses a file beyond these.", rows)


def sections() -> list[Section]:
    return [boards(), other_names(), flashes(), cores(), supported_operators(), size_limits()]

"""`hwnas boards`: the built-in boards, and the room that each leaves for a model."""

from collections.abc import Sequence

from hwnas.cli.arguments import Parser, print_table
from hwnas.targets.board import BOARDS, Board

_NOTES = """
Sizes are in KiB. The arena and the model get what is left after these reserves:
  target.app_ram_kb        a quarter of the RAM
  target.app_flash_kb      an eighth of the flash
  target.runtime_flash_kb  64, for TFLite Micro's code
The arena holds the scratch memory of target.kernels: ESP-NN on an lx7, and otherwise CMSIS-NN.
On a Cortex-M, build uses the C library. It has no interpreter, so the model gets that flash too.
Latencies are rough, from published timings of other boards: hwnas calibrate fits your own.

Use one:   hwnas build DATA --board=nrf52840
Your own:  --target.name=mine --target.core=m4 --target.mhz=80 --target.ram_kb=128 \
--target.flash_kb=512"""


def parser() -> Parser:
    return Parser("boards")


def main(arguments: Sequence[str]) -> None:
    parser().parse_args(arguments)
    rows = [
        [name, *board, *(f"{Board(name).limits[cost]:g}" for cost in ("ram_kb", "flash_kb"))]
        for name, board in BOARDS.items()
    ]
    print_table(["name", "core", "MHz", "RAM", "flash", "for the arena", "for the model"], rows)
    print(_NOTES)

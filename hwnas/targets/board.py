"""Microcontroller boards that run TFLite Micro."""

import difflib
from collections.abc import Mapping
from typing import Literal, NamedTuple

from hwnas.architecture import Architecture
from hwnas.architecture.graph import Graph, lower
from hwnas.backends.base import Backend, Price
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm.arena import kernel_scratch_bytes
from hwnas.backends.tflm.backend import Tflm
from hwnas.support.errors import require
from hwnas.targets.base import KB, Target
from hwnas.targets.latency import LatencyModel
from hwnas.trials.trial import Costs

Core = Literal["m0plus", "m4", "m7", "m33", "lx7"]


class Specification(NamedTuple):
    core: Core
    mhz: float
    ram_kb: float
    flash_kb: float


BOARDS = {
    "esp32-s3": Specification("lx7", 240, 320, 8192),
    "nrf52840": Specification("m4", 64, 256, 1024),
    "rp2040": Specification("m0plus", 125, 264, 2048),
    "rp2350": Specification("m33", 150, 520, 4096),
    "stm32f401re": Specification("m4", 84, 96, 512),
    "stm32f446re": Specification("m4", 180, 128, 512),
    "stm32f746": Specification("m7", 216, 320, 1024),
    "stm32h743zi": Specification("m7", 400, 512, 2048),
    "stm32l4r5zi": Specification("m4", 120, 640, 2048),
}
# Fitted to MLPerf Tiny's published timings, as docs/deploy.md describes.
M4_CYCLES = {"conv_macs": 5.4, "pointwise_macs": 5.4, "depthwise_macs": 5.4, "outputs": 120.0}
CYCLES_AGAINST_M4 = {"m0plus": 1.26, "m4": 1.0, "m7": 0.6, "m33": 0.83, "lx7": 1.0}


class Board(Target):
    """Sets hard limits on flash and RAM: what the board has, less the reserves.

    Args:
        name: One that `hwnas boards` lists, or any other if the next four are given.
        core: The processor, which selects the built-in latency model.
        mhz: Its clock.
        ram_kb: RAM in one piece, in KiB.
        flash_kb: Flash, in KiB.
        app_ram_kb: RAM kept for the application. Null is a quarter of the RAM.
        app_flash_kb: Flash kept for the application. Null is an eighth of the flash.
        runtime_flash_kb: Flash kept for the code of TFLite Micro and its kernels.
        scratch_kb: Arena kept for optimized kernels' scratch memory. Null is an eighth of the RAM,
            up to 16 KiB. Use 0 with the reference kernels.
        latency_model: A `latency.json` from `hwnas calibrate`, in place of the built-in model.
    """

    def __init__(
        self,
        name: str = "stm32f401re",
        core: Core | None = None,
        mhz: float | None = None,
        ram_kb: float | None = None,
        flash_kb: float | None = None,
        app_ram_kb: float | None = None,
        app_flash_kb: float | None = None,
        runtime_flash_kb: float = 64.0,
        scratch_kb: float | None = None,
        latency_model: str | None = None,
    ) -> None:
        given = {"core": core, "mhz": mhz, "ram_kb": ram_kb, "flash_kb": flash_kb}
        known = BOARDS.get(name.lower())
        values = known._asdict() if known else {}
        values |= {key: value for key, value in given.items() if value is not None}
        close = difflib.get_close_matches(name.lower(), BOARDS, n=1)
        require(
            len(values) == len(given),
            f"There is no board '{name}'.{f' Did you mean {close[0]}?' if close else ''} The "
            f"boards are: {', '.join(BOARDS)}. For your own, also set "
            f"{', '.join(f'target.{key}' for key in given if key not in values)}.",
        )
        self.name = self.board_name = name
        self.specification = board = Specification(**values)
        require(min(board[1:]) > 0, "target.mhz, .ram_kb and .flash_kb must be above 0.")
        app_ram_kb = board.ram_kb / 4 if app_ram_kb is None else app_ram_kb
        app_flash_kb = board.flash_kb / 8 if app_flash_kb is None else app_flash_kb
        self.scratch_kb = min(board.ram_kb / 8, 16) if scratch_kb is None else scratch_kb
        require(
            min(app_ram_kb, app_flash_kb, runtime_flash_kb, self.scratch_kb) >= 0,
            "A board's reserves must be 0 or more.",
        )
        self._limits = {
            "ram_kb": board.ram_kb - app_ram_kb - self.scratch_kb,
            "flash_kb": board.flash_kb - app_flash_kb - runtime_flash_kb,
        }
        require(
            min(self._limits.values()) > 0,
            f"The reserves leave {name} no room for a model: of {board.ram_kb:g} KiB of RAM, "
            f"target.app_ram_kb takes {app_ram_kb:g} and .scratch_kb {self.scratch_kb:g}; of "
            f"{board.flash_kb:g} KiB of flash, .app_flash_kb takes {app_flash_kb:g} and "
            f".runtime_flash_kb {runtime_flash_kb:g}.",
        )
        ms_per_cycle = CYCLES_AGAINST_M4[board.core] / (1000 * board.mhz)
        built_in = LatencyModel({term: n * ms_per_cycle for term, n in M4_CYCLES.items()})
        self._latency = LatencyModel.load(latency_model) if latency_model else built_in
        self._is_calibrated = bool(latency_model)

    def file_contents(self) -> Mapping[str, object]:
        return {"latency_model": self._latency.ms_per_unit} if self._is_calibrated else {}

    def back_end(self) -> Backend:
        return Tflm(int(self.scratch_kb * KB))

    @property
    def limits(self) -> Costs:
        return self._limits | ({"scratch_kb": self.scratch_kb} if self.scratch_kb else {})

    def costs(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        return self._costs(graph, self.back_end().price(untrained(graph)))

    def estimate(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        return self._costs(graph, self.back_end().estimate(graph))

    def _costs(self, graph: Graph, price: Price) -> Costs:
        costs = device_costs(graph, self._latency(graph), price)
        return {**costs, "scratch_kb": kernel_scratch_bytes(graph) / KB}


def device_costs(graph: Graph, latency_ms: float, price: Price) -> Costs:
    return {
        "latency_ms": latency_ms,
        "flash_kb": price.flash_bytes / KB,
        "ram_kb": price.ram_bytes / KB,
        "memory_kb": (price.flash_bytes + price.ram_bytes) / KB,  # what Eq. 1's memory term reads
        "macs_count": sum(op.macs for op in graph),
    }

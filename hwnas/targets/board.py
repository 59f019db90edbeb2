"""Microcontroller boards, which run TFLite Micro or the C library."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from hwnas.architecture import Architecture, FrontEnd
from hwnas.architecture.graph import Graph, lower
from hwnas.backends import front_end
from hwnas.backends.base import Backend, Price, Runtime
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.cores import CORES, CoreName
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm.arena import kernel_scratch_bytes
from hwnas.backends.tflm.backend import Tflm
from hwnas.backends.tflm.kernels import Kernels
from hwnas.support.errors import HwnasError, require
from hwnas.targets import esp32
from hwnas.targets.base import KB, Target
from hwnas.targets.latency import LatencyModel
from hwnas.targets.streams import STREAM_COST, USUAL_PERCENT, StreamTime
from hwnas.trials.trial import Costs


class Specification(NamedTuple):
    core: CoreName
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
# Fitted to MLPerf Tiny's published timings, as docs/boards.md describes.
M4_CYCLES = {"conv_macs": 5.4, "pointwise_macs": 5.4, "depthwise_macs": 5.4, "outputs": 120.0}
RUNTIME_FLASH_KB = 64.0
DEFAULT_BOARD = "stm32f401re"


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
        scratch_kb: Arena kept beyond what the kernels ask for. Null is none. 0 means the reference
            kernels, unless others are named.
        latency_model: A `latency.json` from `hwnas calibrate`, in place of the built-in model.
        kernels: Those that TFLite Micro is built with. Null is `esp-nn` on an `lx7`, and otherwise
            `cmsis-nn`.
        runtime: What runs the model, and so sets its costs: TFLite Micro, or the C library that
            export writes. That has no `kernels`, `scratch_kb` or `runtime_flash_kb`. `auto` takes
            it on a Cortex-M, unless one of those keys or the latency model is for TFLite Micro.
        stream_percent: The share of the core that a stream of sounds or sensors may take, with its
            front end. Null sets no limit, for firmware that only classifies single windows.
    """

    def __init__(
        self,
        name: str = DEFAULT_BOARD,
        core: CoreName | None = None,
        mhz: float | None = None,
        ram_kb: float | None = None,
        flash_kb: float | None = None,
        app_ram_kb: float | None = None,
        app_flash_kb: float | None = None,
        runtime_flash_kb: float = RUNTIME_FLASH_KB,
        scratch_kb: float | None = None,
        latency_model: str | None = None,
        kernels: Literal["cmsis-nn", "esp-nn", "reference"] | None = None,
        runtime: Literal["tflm", "c", "auto"] = "tflm",
        stream_percent: float | None = USUAL_PERCENT,
    ) -> None:
        require(name, "target.name is empty. Name a board that `hwnas boards` lists, or your own.")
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
        # Configs hold the default name too, so it does not show that anyone chose that board.
        if name == DEFAULT_BOARD and board != known:
            self.board_name = f"modified {name}" if None in given.values() else "custom"
        require(min(board[1:]) > 0, "target.mhz, .ram_kb and .flash_kb must be above 0.")
        require(board.core in CORES, f"target.core is one of {', '.join(CORES)}, not {board.core}.")
        self._core = CORES[board.core]
        require(
            kernels != "esp-nn" or self._core.tflm_kernels == "esp-nn",
            f"target.kernels=esp-nn is for the ESP32-S3's lx7 core, and this one is {board.core}.",
        )
        require(
            stream_percent is None or 0 < stream_percent <= 100,
            f"target.stream_percent must lie above 0 and up to 100, not {stream_percent}.",
        )
        self.kernels, self._scratch_kb, self.stream_percent = kernels, scratch_kb, stream_percent
        self._calibrated = LatencyModel.load(latency_model) if latency_model else None
        obstacle = self._obstacle_to_c(runtime_flash_kb)
        if runtime == "auto":
            usual: Runtime = self._calibrated.runtime if self._calibrated else "c"
            runtime = "tflm" if obstacle else usual
        self.runtime: Runtime = runtime
        if runtime == "c":
            require(not obstacle, obstacle)
            runtime_flash_kb = 0
        self._app_ram_kb = board.ram_kb / 4 if app_ram_kb is None else app_ram_kb
        app_flash_kb = board.flash_kb / 8 if app_flash_kb is None else app_flash_kb
        require(
            min(self._app_ram_kb, app_flash_kb, runtime_flash_kb, self.scratch_kb) >= 0,
            "A board's reserves must be 0 or more.",
        )
        self._flash_kb = board.flash_kb - app_flash_kb - runtime_flash_kb
        require(
            min(self.limits["ram_kb"], self._flash_kb) > 0,
            f"The reserves leave the {self.board_name} board no room for a model: of "
            f"{board.ram_kb:g} KiB of RAM, target.app_ram_kb takes {self._app_ram_kb:g} and "
            f".scratch_kb {self.scratch_kb:g}; of {board.flash_kb:g} KiB of flash, .app_flash_kb "
            f"takes {app_flash_kb:g} and .runtime_flash_kb {runtime_flash_kb:g}.",
        )
        if self._calibrated and (timed := self._calibrated.runtime) != runtime:
            raise HwnasError(
                f"{latency_model} holds timings of target.runtime={timed}, not {runtime}. Time "
                f"the probes of hwnas calibrate --runtime={runtime}, or leave the file out."
            )

    def _obstacle_to_c(self, runtime_flash_kb: float) -> str:
        if not self._core.machine:
            return (
                "target.runtime=c is for Cortex-M cores. On the ESP32-S3, TFLite Micro's vector "
                "kernels are faster: use target.runtime=tflm."
            )
        given = {
            "kernels": self.kernels is not None,
            "scratch_kb": self._scratch_kb is not None,
            "runtime_flash_kb": runtime_flash_kb not in (RUNTIME_FLASH_KB, 0),
        }
        key = next((key for key, is_given in given.items() if is_given), None)
        return f"target.{key} is for TFLite Micro, not for target.runtime=c." if key else ""

    def file_contents(self) -> Mapping[str, object]:
        return {"latency_model": self._calibrated.ms_per_unit} if self._calibrated else {}

    @property
    def scratch_kb(self) -> float:
        return self._scratch_kb or 0

    @property
    def _library(self) -> Kernels:
        """The kernels that TFLite Micro is built with, in this core's variant."""
        if self.kernels == "reference" or (self._scratch_kb == 0 and self.kernels is None):
            return "reference"
        own = self._core.tflm_kernels
        return "cmsis-nn" if (own, self.kernels) == ("esp-nn", "cmsis-nn") else own

    def back_end(self) -> Backend:
        return self.back_ends()[0]

    def back_ends(self) -> Sequence[Backend]:
        interpreter = Tflm([self._library], int(self.scratch_kb * KB))
        library = CLibrary(self._core.counted_on or self.specification.core)
        return (library, interpreter) if self.runtime == "c" else (interpreter, library)

    @property
    def limits(self) -> Costs:
        ram_kb = self.specification.ram_kb - self._app_ram_kb - self.scratch_kb
        return {"ram_kb": ram_kb, "flash_kb": self._flash_kb}

    def costs(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        return self._costs(architecture, graph, self.back_end().price(untrained(graph)))

    def estimate(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        return self._costs(architecture, graph, self.back_end().estimate(graph))

    def stream_time(self, architecture: Architecture) -> StreamTime | None:
        if not (own := architecture.front_end):
            return None
        graph = lower(architecture)
        return self._stream_time(
            own, graph, self._latency_ms(graph, self.back_end().estimate(graph))
        )

    def front_end_time(self, own: FrontEnd) -> StreamTime:
        """The time of a stream whose network takes none."""
        is_small = self._core.is_small
        frame_ms = self._ms_for(front_end.frame_instructions(own, is_small))
        input_ms = self._ms_for(front_end.input_instructions(own, is_small))
        return StreamTime(own, frame_ms, input_ms, self.stream_percent or USUAL_PERCENT)

    def _stream_time(self, own: FrontEnd, graph: Graph, network_ms: float) -> StreamTime:
        if self.runtime != "c":  # the exported stream runs the C library all the same
            library = CLibrary(self._core.timed_on or self.specification.core)
            network_ms = max(network_ms, self._ms(library.estimate(graph).cycles))
        time = self.front_end_time(own)
        return replace(time, decision_ms=time.decision_ms + network_ms)

    def _ms(self, cycles: float) -> float:
        return cycles / (1000 * self.specification.mhz)

    def _ms_for(self, instructions: float) -> float:
        return self._ms(instructions * self._core.cycles_an_instruction)

    def _costs(self, architecture: Architecture, graph: Graph, price: Price) -> Costs:
        latency_ms, stream = self._latency_ms(graph, price), {}
        if own := architecture.front_end:
            if self.stream_percent:
                stream[STREAM_COST] = self._stream_time(own, graph, latency_ms).useful_percent
            is_small = self._core.is_small
            price = front_end.with_front_end(price, own, graph[-1].shape.elements, is_small)
            latency_ms += self._ms_for(front_end.instructions(own, is_small))
        costs = {**device_costs(graph, latency_ms, price), **stream}
        if self.runtime == "c":
            return costs
        return {**costs, "scratch_kb": kernel_scratch_bytes(graph, self._library) / KB}

    def _latency_ms(self, graph: Graph, price: Price) -> float:
        if self._calibrated:
            return self._calibrated(graph)
        if price.cycles:
            return self._ms(price.cycles)
        if self._core.tflm_kernels == "esp-nn" and self.kernels != "cmsis-nn":
            return self._ms(esp32.cycles(graph, self._library == "esp-nn"))
        ms_per_cycle = self._ms(self._core.tflm_cycles_against_m4)
        return LatencyModel({term: n * ms_per_cycle for term, n in M4_CYCLES.items()})(graph)


def device_costs(graph: Graph, latency_ms: float, price: Price) -> Costs:
    return {
        "latency_ms": latency_ms,
        "flash_kb": price.flash_bytes / KB,
        "ram_kb": price.ram_bytes / KB,
        "memory_kb": (price.flash_bytes + price.ram_bytes) / KB,  # what Eq. 1's memory term reads
        "macs_count": sum(op.macs for op in graph),
    }

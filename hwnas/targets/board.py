"""Microcontroller boards, which run TFLite Micro or the C library."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Literal, Self

from hwnas.architecture import Architecture, FrontEnd
from hwnas.architecture.graph import Graph, lower
from hwnas.backends import front_end
from hwnas.backends.base import Backend, Price, Runtime
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.cores import CORES, CoreName
from hwnas.backends.integer_model import untrained
from hwnas.backends.loading import LARGEST_SIDE, is_picture, loader_instructions
from hwnas.backends.projects import Project, project
from hwnas.backends.tflm.arena import kernel_scratch_bytes
from hwnas.backends.tflm.backend import Tflm
from hwnas.backends.tflm.kernels import Kernels
from hwnas.support.errors import HwnasError, require
from hwnas.targets import esp32
from hwnas.targets.base import KB, Target
from hwnas.targets.catalogue import BOARDS, Specification, board_named, likely_meant
from hwnas.targets.flashes import usual_flash
from hwnas.targets.latency import LatencyModel, tflm_wait_cycles
from hwnas.targets.streams import STREAM_COST, USUAL_PERCENT, KeptTime, StreamTime
from hwnas.trials.trial import Costs

# Fitted to MLPerf Tiny's three timings of TFLite Micro 2.3.1 with CMSIS-NN on an STM32L4R5ZI, and
# within 10% of them. The reference kernels are slower.
M4_CYCLES = {"conv_macs": 5.4, "pointwise_macs": 5.4, "depthwise_macs": 5.4, "outputs": 120.0}
TIME_RANGES = {"c": (0.8, 1.3), "tflm": (0.7, 1.5)}  # allowances, until a board is calibrated
RUNTIME_FLASH_KB = 64.0
DEFAULT_BOARD = "stm32f401re"


class Board(Target):
    """Sets hard limits on flash and RAM: what the board has, less the reserves.

    Args:
        name: A board that `hwnas boards` lists, in any letter case, or Arduino's or PlatformIO's
            name for it. Any other name needs `core`, `mhz`, `ram_kb` and `flash_kb`.
        core: The processor, which selects the built-in latency model.
        mhz: The clock, in megahertz.
        ram_kb: The largest contiguous RAM, in KiB.
        flash_kb: Flash, in KiB.
        app_ram_kb: RAM kept for the SDK, the sensor's buffer and the application. Null is what the
            board's usual SDK needs, or a quarter of a `ram_kb` that you give.
        app_flash_kb: Flash kept for the SDK and the application, and flash outside the program's
            partition. Null is what the board's usual SDK needs, or an eighth of a `flash_kb` that
            you give.
        runtime_flash_kb: Flash kept for the code of TFLite Micro and its kernels.
        scratch_kb: Arena kept beyond what TFLite Micro's kernels ask for. Null is none. An explicit
            0 also selects the reference kernels, unless you set `kernels`.
        latency_model: A `latency.json` from `hwnas calibrate`, in place of the built-in model.
        kernels: The kernels that TFLite Micro is built with. Null is `esp-nn` on an `lx6` or `lx7`,
            and `cmsis-nn` on a Cortex-M.
        runtime: What runs the model, and so sets its costs: `tflm` for TFLite Micro, or `c` for the
            exported C library. `kernels`, `scratch_kb` and `runtime_flash_kb` apply only to `tflm`.
            `auto` takes `c` on a Cortex-M or RISC-V core, unless you set one of those keys or a
            latency model for TFLite Micro.
        stream_percent: The share of the core that a stream of sounds or sensors may take, with its
            front end. Null sets no limit, for firmware that only classifies single windows.
        frame: The width and height of the camera's frame, whose loading is part of `latency_ms`.
            Null is that of the board's own camera, or with none the model's own size.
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
        frame: tuple[int, int] | None = None,
    ) -> None:
        require(name, "target.name is empty. Name a board that `hwnas boards` lists, or your own.")
        given = {"core": core, "mhz": mhz, "ram_kb": ram_kb, "flash_kb": flash_kb}
        self.name = self.board_name = name
        self.specification = board = _specified(name, given)
        # Configs hold the default name too, so it does not show that anyone chose that board.
        if name == DEFAULT_BOARD and board[:4] != BOARDS[name][:4]:
            self.board_name = f"modified {name}" if None in given.values() else "custom"
        require(min(board[1:4]) > 0, "target.mhz, .ram_kb and .flash_kb must be above 0.")
        require(board.core in CORES, f"target.core is one of {', '.join(CORES)}, not {board.core}.")
        self._core = CORES[board.core]
        require(
            kernels != "esp-nn" or board.core in esp32.CORES,
            f"target.kernels=esp-nn is for the ESP32's lx6 or lx7 core, and this one is "
            f"{board.core}.",
        )
        require(
            stream_percent is None or 0 < stream_percent <= 100,
            f"target.stream_percent must lie above 0 and up to 100, not {stream_percent}.",
        )
        require(
            frame is None or 1 <= min(frame) <= max(frame) <= LARGEST_SIDE,
            f"target.frame is a width and a height of 1 to {LARGEST_SIDE:,} pixels, not {frame}.",
        )
        self.flash, self._frame = board.flash or usual_flash(board.mhz), frame
        self.kernels, self._scratch_kb, self.stream_percent = kernels, scratch_kb, stream_percent
        self._calibrated = LatencyModel.load(latency_model) if latency_model else None
        obstacle = self._obstacle_to_c(runtime_flash_kb)
        if runtime == "auto":
            usual: Runtime = self._calibrated.runtime if self._calibrated else "c"
            runtime = "tflm" if obstacle else usual
        self.runtime: Runtime = runtime
        self.time_range = (self._calibrated and self._calibrated.range) or TIME_RANGES[runtime]
        if runtime == "c":
            require(not obstacle, obstacle)
        if runtime == "c" or (self._is_scripted and runtime_flash_kb == RUNTIME_FLASH_KB):
            runtime_flash_kb = 0
        self._app_ram_kb = board.app_ram_kb if app_ram_kb is None else app_ram_kb
        app_flash_kb = board.app_flash_kb if app_flash_kb is None else app_flash_kb
        self._recorded: Costs = {}
        self._most_ram_kb = math.inf
        require(
            min(self._app_ram_kb, app_flash_kb, runtime_flash_kb, self.scratch_kb) >= 0,
            "A board's reserves must be 0 or more.",
        )
        self._program_kb = board.flash_kb - app_flash_kb
        self._flash_kb = self._program_kb - runtime_flash_kb
        require(
            min(self.limits["ram_kb"], self._flash_kb) > 0,
            f"The reserves leave the {self.board_name} board no room for a model: of "
            f"{board.ram_kb:g} KiB of RAM, target.app_ram_kb takes {self._app_ram_kb:g} and "
            f".scratch_kb {self.scratch_kb:g}; of {board.flash_kb:g} KiB of flash, .app_flash_kb "
            f"takes {app_flash_kb:g} and .runtime_flash_kb {runtime_flash_kb:g}.",
        )
        if self._calibrated and (timed := self._calibrated.runtime) != runtime:
            raise HwnasError(
                f"{latency_model} holds timings of target.runtime={timed}, not {runtime}. Set "
                f"--target.runtime={timed}, or time the probes of hwnas calibrate "
                f"--runtime={runtime}."
            )

    @property
    def _is_scripted(self) -> bool:
        """Whether the board runs scripts on a firmware that holds TFLite Micro already."""
        return self.specification.kit is not None and self.specification.kit.sdk == "openmv"

    @property
    def _project_links_tflm(self) -> bool:
        kit = self.specification.kit
        return kit is not None and kit.runs(self.runtime) == "tflm" and not self._is_scripted

    def _obstacle_to_c(self, runtime_flash_kb: float) -> str:
        if not self._core.machine:
            return (
                "target.runtime=c is for Cortex-M and RISC-V cores. On the ESP32-S3, TFLite "
                "Micro's vector kernels are faster, and on the ESP32 only that runtime is priced: "
                "use target.runtime=tflm."
            )
        if self._is_scripted:
            return "OpenMV's firmware runs a model in TFLite Micro: use target.runtime=tflm."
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
    def _is_optimized(self) -> bool:
        return self.kernels != "reference" and (self._scratch_kb != 0 or self.kernels is not None)

    @property
    def _library(self) -> Kernels:
        """The kernels that TFLite Micro is built with, in this core's variant."""
        if not self._is_optimized:
            return "reference"
        own = self._core.tflm_kernels
        return "cmsis-nn" if (own, self.kernels) == ("esp-nn", "cmsis-nn") else own

    def back_end(self) -> Backend:
        return self.back_ends()[0]

    def back_ends(self) -> Sequence[Backend]:
        interpreter = Tflm([self._library], int(self.scratch_kb * KB))
        library = self._in_c(self._core.counted_on)
        return (library, interpreter) if self.runtime == "c" else (interpreter, library)

    def with_other_runtime(self) -> Self | None:
        if self._is_scripted:
            return None
        other = copy(self)
        other.runtime = "tflm" if self.runtime == "c" else "c"
        other._flash_kb = self._program_kb - RUNTIME_FLASH_KB * (other.runtime == "tflm")
        other._calibrated, other._scratch_kb, other._recorded = None, None, {}
        other.time_range = TIME_RANGES[other.runtime] if self._core.machine else None
        return other

    def _in_c(self, stand_in: str | None) -> CLibrary:
        room_kb = min(self.limits["ram_kb"], self._most_ram_kb)
        return CLibrary(stand_in or self.specification.core, self.flash, room_kb * KB)

    def project(self, card: Mapping[str, Any], export: Mapping[str, bytes]) -> Project | None:
        if not (kit := self.specification.kit):
            return None
        # More memory in the keys changes neither a project's partitions nor its linker script.
        boards = self.specification, board_named(self.name) or self.specification
        room = {
            "ram_kb": min(board.ram_kb - board.app_ram_kb for board in boards),
            "flash_kb": min(board.flash_kb - board.app_flash_kb for board in boards),
        }
        room["flash_kb"] -= RUNTIME_FLASH_KB * self._project_links_tflm
        return project(kit, card, export, room, self._frame_remarks(card["input"]))

    @property
    def camera_frame(self) -> tuple[int, int] | None:
        return self._frame or self.specification.frame

    def _frame_remarks(self, contract: Mapping[str, Any]) -> list[str]:
        if not (own := self.specification.frame) or contract["colour"] == "none":
            return []
        asks = f"The project asks the camera for {own[0]}x{own[1]} pixels"
        if self._frame and tuple(self._frame) != own:
            file = "main.py" if self._is_scripted else "sensor.hpp"
            return [f"{asks}, and not for target.frame. Change that in {file}."]
        height, width, _ = contract["shape"]
        return [f"{asks}, and enlarges them for the model."] * (width > own[0] or height > own[1])

    @property
    def limits(self) -> Costs:
        ram_kb = self.specification.ram_kb - self._app_ram_kb - self.scratch_kb
        own = {"ram_kb": ram_kb, "flash_kb": self._flash_kb}
        return {cost: max(limit, self._recorded.get(cost, limit)) for cost, limit in own.items()}

    def as_recorded(self, limits: Costs) -> Self:
        former = copy(self)
        former._recorded = limits
        return former

    def within(self, limits: Costs) -> Self:
        limited = copy(self)
        limited._most_ram_kb = limits.get("ram_kb", math.inf)
        return limited

    def costs(self, architecture: Architecture) -> Costs:
        backend = self._back_end_for(graph := lower(architecture), architecture.front_end)
        return self._costs(architecture, graph, backend.price(untrained(graph)))

    def estimate(self, architecture: Architecture) -> Costs:
        backend = self._back_end_for(graph := lower(architecture), architecture.front_end)
        return self._costs(architecture, graph, backend.estimate(graph))

    def _back_end_for(self, graph: Graph, own: FrontEnd | None) -> Backend:
        backend = self.back_end()
        return backend.beside(own, graph) if isinstance(backend, CLibrary) else backend

    def stream_time(self, architecture: Architecture) -> StreamTime | None:
        if not (own := architecture.front_end):
            return None
        price = self._back_end_for(graph := lower(architecture), own).estimate(graph)
        return self._stream_time(own, graph, self._latency_ms(graph, own, price))

    def front_end_time(self, own: FrontEnd) -> StreamTime:
        """The time of a stream whose network takes none."""
        core = self._core.front_end_on
        frame_ms = self._ms_for(front_end.frame_instructions(own, core))
        input_ms = self._ms_for(front_end.input_instructions(own, core))
        allowed = self.stream_percent or USUAL_PERCENT
        return StreamTime(own, frame_ms, input_ms, allowed, self.time_range)

    def _stream_time(self, own: FrontEnd, graph: Graph, network_ms: float) -> StreamTime:
        time = self.front_end_time(own)
        library = self._in_c(self._core.timed_on).beside(own, graph)
        if self.runtime != "c" and not self._project_links_tflm:  # only the C library has a stream
            network_ms = max(network_ms, self._ms(library.estimate(graph).cycles))
        elif self.runtime == "c" and (state := library.kept_state(own, graph)):
            a_cycle = network_ms / library.estimate(graph).cycles  # by any calibration, too
            frame_ms = a_cycle * state.column_cycles / state.columns.frames
            frame_ms += time.decision_ms / own.frames  # to lay it out
            kept = KeptTime(state.columns.steps, frame_ms, a_cycle * state.head_cycles)
            time = replace(time, kept=kept)
        return replace(time, decision_ms=time.decision_ms + network_ms)

    def _with_kept_state(self, price: Price, own: FrontEnd, graph: Graph) -> Price:
        library = self._back_end_for(graph, own)
        if not (isinstance(library, CLibrary) and (state := library.kept_state(own, graph))):
            return price
        ram_bytes = price.ram_bytes + state.arena_bytes + state.stream_bytes
        return Price(price.flash_bytes + state.flash_bytes, ram_bytes, price.cycles)

    def _ms(self, cycles: float) -> float:
        return cycles / (1000 * self.specification.mhz)

    def _ms_for(self, instructions: float) -> float:
        return self._ms(instructions * self._core.cycles_an_instruction)

    def _costs(self, architecture: Architecture, graph: Graph, price: Price) -> Costs:
        latency_ms, stream = self._latency_ms(graph, architecture.front_end, price), {}
        shape, is_values = architecture.task.input_shape, architecture.task.is_values
        require(
            self._frame is None or (is_picture(shape, is_values) and not architecture.front_end),
            "target.frame is for pictures, and this model reads none.",
        )
        if own := architecture.front_end:
            if self.stream_percent:
                stream[STREAM_COST] = self._stream_time(own, graph, latency_ms).useful_percent
            core, outputs = self._core.front_end_on, graph[-1].shape.elements
            price = front_end.with_front_end(price, own, outputs, core)
            if not architecture.task.has_stream:
                unused = front_end.stream_bytes(own, outputs)
                price = replace(price, ram_bytes=price.ram_bytes - unused)
            price = self._with_kept_state(price, own, graph)
            latency_ms += self._ms_for(front_end.instructions(own, core))
        else:
            frame, core = self.camera_frame, self.specification.core
            latency_ms += self._ms_for(loader_instructions(shape, frame, core, is_values))
        price = Price(
            price.flash_bytes + architecture.task.answer_bytes, price.ram_bytes, price.cycles
        )
        costs = {**device_costs(graph, latency_ms, price), **stream}
        if self.runtime == "c":
            return costs
        return {**costs, "scratch_kb": kernel_scratch_bytes(graph, self._library) / KB}

    def _latency_ms(self, graph: Graph, own: FrontEnd | None, price: Price) -> float:
        if self._calibrated:
            return self._calibrated(graph, self._in_c(None).beside(own, graph).room_bytes)
        if price.cycles:
            return self._ms(price.cycles)
        waiting = tflm_wait_cycles(graph, self.flash, self._library)
        if (core := self.specification.core) in esp32.CORES and self.kernels != "cmsis-nn":
            return self._ms(esp32.cycles(graph, core, self._is_optimized) + waiting)
        ms_per_cycle = self._ms(self._core.tflm_cycles_against_m4)
        working = LatencyModel({term: n * ms_per_cycle for term, n in M4_CYCLES.items()})(graph)
        return working + self._ms(waiting)


def _specified(name: str, given: Mapping[str, Any]) -> Specification:
    """The board of this name, with the `given` values that are not None in place of its own."""
    own = {key: value for key, value in given.items() if value is not None}
    if len(own) == len(given):
        return Specification(**own)
    if not (known := board_named(name)):
        meant = likely_meant(name)
        raise HwnasError(
            f"There is no board '{name}'.{f' Did you mean {meant}?' if meant else ''} The boards "
            f"are: {', '.join(BOARDS)}. For your own, also set "
            f"{', '.join(f'target.{key}' for key in given if key not in own)}."
        )
    # The SDK's room holds for the board's own memory, and its project for its own core.
    outdated = {"core": "kit", "ram_kb": "room_ram_kb", "flash_kb": "room_flash_kb"}
    own |= {outdated[key]: None for key in own.keys() & outdated if own[key] != getattr(known, key)}
    return known._replace(**own)


def device_costs(graph: Graph, latency_ms: float, price: Price) -> Costs:
    return {
        "latency_ms": latency_ms,
        "flash_kb": price.flash_bytes / KB,
        "ram_kb": price.ram_bytes / KB,
        "memory_kb": (price.flash_bytes + price.ram_bytes) / KB,  # what Eq. 1's memory term reads
        "macs_count": sum(op.macs for op in graph),
    }

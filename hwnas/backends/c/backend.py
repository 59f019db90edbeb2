"""Prices, writes and verifies the C library."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwnas.architecture import FrontEnd
from hwnas.architecture.graph import Graph
from hwnas.backends import front_end
from hwnas.backends.base import Backend, Price, Verification
from hwnas.backends.c import toolchain
from hwnas.backends.c.columns import Columns, by_columns
from hwnas.backends.c.kernel_sets import kernels_for
from hwnas.backends.c.library import kernel_files, library, scratch_place
from hwnas.backends.c.packing import stored_bytes
from hwnas.backends.c.schedule import Schedule, schedule
from hwnas.backends.c.work import instructions
from hwnas.backends.cores import CORES, MACHINES, rates, title
from hwnas.backends.firmware import DEFAULT_NAME
from hwnas.backends.flash import INSTANT, Flash
from hwnas.backends.integer_model import IntegerModel
from hwnas.backends.placement import round_up
from hwnas.backends.program import program_of
from hwnas.support.errors import require

FOLDER = "c"
_CLASS_NAME_BYTES = 16
_EMULATED_INPUTS = 3
_KEEPING_CODE, _RECALL_CODE = 300, 36  # of a stream that keeps its state, and of each such tensor


class KeptState(NamedTuple):
    """What a stream costs that keeps its layers' state. The bytes are in addition to those of one
    that runs whole windows, and never negative, since a slow board falls back on that."""

    columns: Columns
    column_cycles: float
    head_cycles: float
    flash_bytes: int
    arena_bytes: int
    stream_bytes: int


class CLibrary(Backend):
    """The library has the kernels of `core`, and is priced and counted there. It is planned and
    priced for `flash`, with an arena of at most `room_bytes` if it can be."""

    runtime = "c"

    def __init__(
        self, core: str = "m4", flash: Flash = INSTANT, room_bytes: float = math.inf
    ) -> None:
        self.core, self._row, self.flash, self.room_bytes = core, CORES[core], flash, room_bytes

    def beside(self, own: FrontEnd | None, graph: Graph) -> "CLibrary":
        """This library in the room that a front end leaves."""
        taken = front_end.ram_bytes(own, graph[-1].shape.elements) if own else 0
        return CLibrary(self.core, self.flash, self.room_bytes - taken)

    def plan(self, graph: Graph) -> Schedule:
        return schedule(graph, self._planned_for(graph), self.core)

    def _planned_for(self, graph: Graph) -> Flash:
        """The plan for a slow flash spends RAM. Past the room, one that ignores the waits wins."""
        arena = schedule(graph, self.flash, self.core).arena_bytes
        if arena > self.room_bytes and schedule(graph, INSTANT, self.core).arena_bytes < arena:
            return INSTANT
        return self.flash

    def price(self, model: IntegerModel) -> Price:
        return self.beside(model.front_end, model.graph).estimate(model.graph)

    def estimate(self, graph: Graph) -> Price:
        plan, sizes = self.plan(graph), rates(self.core, "code_bytes")
        code = sum(sizes[part] * count for part, count in code_parts(plan).items())
        cycles = self._instructions(plan) * self._row.cycles_an_instruction
        flash = round(code) + constant_bytes(graph, self.core)
        return Price(flash, plan.arena_bytes, cycles + plan.wait_cycles(self.flash))

    def kept_state(self, own: FrontEnd, graph: Graph) -> KeptState | None:
        """None where the architecture does not let a stream keep its layers' state."""
        if not (columns := by_columns(graph, own)):
            return None
        arena, sizes = self.plan(graph).arena_bytes, rates(self.core, "code_bytes")
        plan = schedule(columns.layers, self._planned_for(graph), self.core, arena)
        parts, recalls = code_parts(plan), columns.sources.count(None)
        code = sum(sizes[part] * parts[part] for part in ("loops", "slides"))
        code += (sizes["calls"] + stored_bytes(0, 0)) * len(graph) + _RECALL_CODE * recalls
        held = round_up(columns.frames * own.features, 4) + columns.kept_bytes
        return KeptState(
            columns,
            *columns.cycles(plan, self.core, self.flash, self._row.cycles_an_instruction),
            flash_bytes=_KEEPING_CODE + round(code),
            arena_bytes=max(plan.arena_bytes - arena, 0),
            stream_bytes=max(held - own.frames * own.features, 0),
        )

    def _instructions(self, plan: Schedule) -> float:
        return sum(instructions(work, self.core) for work in plan.work())

    def describe(self, model: IntegerModel) -> dict[str, Any]:
        """The C library's predicted costs.

        Card:
            c.core: The core that the library is written for.
            c.arena_bytes: The RAM of its arena, the one buffer in which the model runs.
            c.flash_bytes: An upper bound on its flash, with all its code.
            c.estimated_instructions: The predicted instructions of one inference.
            c.stream_bytes: For sounds and sensors, the RAM of a stream.
        """
        fitted = self.beside(own := model.front_end, layers := model.graph)
        facts = fitted.facts(layers)
        if own:
            plan = fitted.plan(layers)
            facts["arena_bytes"] = scratch_place(plan, front_end.scratch_bytes(own))[1]
            facts["flash_bytes"] += front_end.flash_bytes(own, self._row.front_end_on)
            facts["stream_bytes"] = front_end.stream_bytes(own, layers[-1].shape.elements)
            facts["load_instructions"] = facts["stream_instructions"] = None
            if kept := fitted.kept_state(own, layers):
                facts["arena_bytes"] = max(
                    facts["arena_bytes"], plan.arena_bytes + kept.arena_bytes
                )
                facts["flash_bytes"] += kept.flash_bytes
                facts["stream_bytes"] += kept.stream_bytes
        return {"c": facts}

    def facts(self, layers: Graph) -> dict[str, Any]:
        price = self.estimate(layers)
        return {
            "core": self.core,
            "arena_bytes": price.ram_bytes,
            "flash_bytes": price.flash_bytes,
            "estimated_instructions": round(self._instructions(self.plan(layers))),
        }

    def files(self, model: IntegerModel, card: Mapping[str, Any]) -> dict[str, bytes]:
        name = card.get("name") or DEFAULT_NAME
        flash = self.beside(model.front_end, model.graph)._planned_for(model.graph)
        files = library(program_of(model), name, card, flash, self.core)
        return {f"{FOLDER}/{path}": content for path, content in files.items()}

    def verify(
        self,
        files: Mapping[str, bytes],
        card: Mapping[str, Any],
        inputs: NDArray[np.int8],
        expected: NDArray[np.int64],
        samples: NDArray[Any] | None = None,
    ) -> Verification:
        """Runs the library on this machine and on an emulated core, where the tools are installed.

        Card:
            c.verified: Whether the library ran on this machine, with exactly the integer model's
                outputs.
            c.unverified: A sentence for each check that could not run.
            c.instructions, c.stack_bytes, c.code_bytes, c.flash_used_bytes: Measurements on the
                emulated core, or null.
            c.load_instructions, c.stream_instructions: For sounds and sensors, the measured
                instructions to load one window, and those of one second of a stream.
        """
        examples = inputs if samples is None else samples
        own = {path.removeprefix(f"{FOLDER}/"): content for path, content in files.items()}
        found = dict.fromkeys(("instructions", "stack_bytes", "code_bytes", "flash_used_bytes"))
        facts: dict[str, Any] = {**card["c"], **found, "verified": False, "unverified": []}
        logits = None
        with toolchain.built(own, card.get("name") or DEFAULT_NAME) as build:
            try:
                logits = build.on_host(examples, [*toolchain.host_compiler(), "-O2"])
                _require_equal(logits, expected, "this machine")
                facts["verified"] = True
            except toolchain.UnavailableError as error:
                facts["unverified"].append(f"It was not run on this machine. {error}")
            try:
                toolchain.require_emulator(self.core, facts["arena_bytes"], facts["flash_bytes"])
                run = build.emulated(examples[:_EMULATED_INPUTS], self.core)
                _require_equal(run.outputs, expected[:_EMULATED_INPUTS], f"an emulated {self.core}")
                measures = run.instructions, run.stack_bytes, run.code_bytes, run.flash_bytes
                facts |= zip(found, measures, strict=True)
                facts |= {} if samples is None else _signal_facts(run, card)
            except toolchain.UnavailableError as error:
                facts["unverified"].append(f"It was not run on an emulated core. {error}")
        return Verification(logits, {"c": facts})


def _signal_facts(run: toolchain.Emulation, card: Mapping[str, Any]) -> dict[str, int]:
    """The instructions that load a window, and those that a stream takes in a second."""
    facts = {"load_instructions": run.load_instructions}
    if run.period_instructions:
        own = card["input"]["front_end"]
        seconds = card["sure"]["events"]["step"] * own["hop"] / own["rate"]
        facts["stream_instructions"] = round(run.period_instructions / seconds)
    return facts


def summary(facts: Mapping[str, Any], inputs: str) -> list[str]:
    """A card's `c` in words. `inputs` are those that it was verified on."""
    core, is_counted = facts["core"], facts["instructions"] is not None
    stack = f", and {facts['stack_bytes']} of stack" * is_counted
    count = f"{facts['instructions'] or facts['estimated_instructions']:,}"
    places = [f"on this machine for {inputs}"] * facts["verified"]
    places += [f"on an emulated {title(MACHINES[core].core).removeprefix('Cortex-')}"] * is_counted
    stream = f", {facts['stream_bytes']:,} for a stream" if "stream_bytes" in facts else ""
    loading, streaming = facts.get("load_instructions"), facts.get("stream_instructions")
    return [
        f"  RAM       {facts['arena_bytes']:,} bytes of arena{stream}{stack}",
        f"  Flash     at most {facts['flash_bytes']:,} bytes, with all its code",
        f"  Work      {'about ' * (not is_counted)}{count} instructions on a {title(core)}"
        + (f", and {loading:,} to load a window" if loading else ""),
        *(
            [f"  Stream    {streaming:,} instructions a second, with its front end"]
            if streaming
            else []
        ),
        *[f"Verified: the C equals the integer model {', and '.join(places)}."] * bool(places),
        *facts["unverified"],
    ]


def code_parts(plan: Schedule) -> Counter[str]:
    """Counts what a model's code consists of: kernel files, calls, loops and slides."""
    loops = [stage for stage in plan.stages if len(stage.layers) > 1]
    dots = (plan.kernels.usual_dot(layer) for layer in plan.layers if layer.kind == "conv")
    parts = Counter(kernel_files(plan.layers, dots) + ["rest"] + ["calls"] * len(plan.layers))
    parts.update(loops=len(loops), slides=sum(len(plan.slides(stage)) for stage in loops))
    return parts


def constant_bytes(layers: Graph, core: str = "m4") -> int:
    output = layers[-1].shape
    names_and_self_test = _CLASS_NAME_BYTES * output.channels + output.elements
    return names_and_self_test + sum(map(kernels_for(core).constant_bytes, layers))


def _require_equal(found: NDArray[np.int8], expected: NDArray[np.int64], where: str) -> None:
    wrong = int((found != expected).any(1).sum())
    require(
        not wrong,
        f"On {where}, the C library differs from the integer model for {wrong:,} of "
        f"{len(found):,} inputs. That is a fault of hwnas or of the compiler. Nothing was written.",
    )

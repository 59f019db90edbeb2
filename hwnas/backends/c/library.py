"""Writes a program as a folder of C, with the files that make it a package."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from hwnas.architecture import FrontEnd
from hwnas.architecture.graph import Graph, Op
from hwnas.backends.c.columns import Columns, by_columns
from hwnas.backends.c.packing import Packed, kernel_name
from hwnas.backends.c.schedule import Place, Schedule, Stage, row_bytes, schedule
from hwnas.backends.firmware import macros, renamed, renderer, source, template_errors
from hwnas.backends.flash import INSTANT, Flash
from hwnas.backends.placement import round_up
from hwnas.backends.program import Numbers, Program
from hwnas.backends.reference import run_program

_GENERATOR = 1664525  # of the self-test's example
_EXAMPLES, _ENOUGH_VALUES = 8, 4


def kernel_files(layers: Iterable[Op], dots: Iterable[str | None]) -> list[str]:
    """The kernel files that these layers and inner loops need, without `model_` and `.c`."""
    kinds = (
        "pool" if layer.is_pooling else "broadcast" if layer.broadcasts else kernel_name(layer)
        for layer in layers
    )
    # Linked in this order, an inner loop lies beside its caller, and so in other sets of a cache.
    return sorted({"kernels", *kinds, *(f"convolution_{dot}" for dot in dots if dot)})


@template_errors()
def library(
    program: Program,
    name: str,
    card: Mapping[str, Any] | None = None,
    flash: Flash = INSTANT,
    core: str = "m4",
) -> dict[str, bytes]:
    """A library's files by path, header last. A `card` adds the loaders and the task's answer."""
    plan, render = schedule(program.layers, flash, core), renderer(name)
    packings = plan.kernels.packed_layers(program)
    kernels = kernel_files(program.layers, (packed.dot for packed in packings))
    copied = plan.kernels.sources(kernels)
    texts = {file: renamed(source(f"c/kernels/{path}"), name) for file, path in copied.items()}
    own_macros = macros(card, name) if card else {}
    kind = own_macros.get("kind")
    offset, arena_bytes = scratch_place(plan, kind.scratch_bytes if kind else 0)
    if kind:
        sources = {"model_stream.c": kind.stream(), "model_loaders.c": kind.loader(offset)}
        texts |= {file: text for file, text in sources.items() if text}
    by_column = None
    if card and (columns := kept_columns(program.layers, card)):
        stream_plan = schedule(columns.layers, flash, core, plan.arena_bytes)
        by_column = _listing(program, packings, stream_plan, name, columns)
        arena_bytes = max(arena_bytes, stream_plan.arena_bytes)
    values = {
        "window": _listing(program, packings, plan, name),
        "columns": by_column,
        "packings": packings,
        **_self_test(program),
        "program": program,
        "input": {"shape": program.input_shape, **asdict(program.input)},
        "arena_bytes": arena_bytes,
        "card": card,
        **own_macros,
        "name": name,
    }
    own = ["model.c", "model_weights.h", "model_self_test.c", *["model_classes.c"] * bool(card)]
    values["sources"] = sorted(_path(f, name) for f in (*texts, *own) if f.endswith(".c"))
    packaging = "CMakeLists.txt library.json library.properties zephyr/module.yml test/main.c"
    for path in (*own, *packaging.split(), "examples/classify/classify.ino", "model.h"):
        texts[path] = render(f"c/templates/{path.rpartition('/')[2]}.j2", **values)
    return {_path(path, name): text.encode() for path, text in texts.items()}


def kept_columns(graph: Graph, card: Mapping[str, Any]) -> Columns | None:
    """How the card's stream keeps its layers' state. None if it has none, or runs whole windows."""
    own, events = card["input"].get("front_end"), card["sure"].get("events")
    columns = by_columns(graph, FrontEnd(**own)) if own and events else None
    return columns if columns and events["step"] in columns.steps else None


def scratch_place(plan: Schedule, size: int) -> tuple[int, int]:
    """The offset of a loader's `size` bytes of scratch beside the input, and the arena's size."""
    start = plan.places[0].offset
    offset = 0 if size <= start else round_up(start + plan.layers[0].input_shape.elements, 4)
    return offset, max(plan.arena_bytes, round_up(offset + size, 16) if size else 0)


def _path(path: str, name: str) -> str:
    return name + path.removeprefix("model") if path.startswith("model") else path


def _listing(
    program: Program,
    packings: Sequence[Packed],
    plan: Schedule,
    name: str,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """What model.c says of the plan for a whole window, or of that for a stream's `columns`."""
    sources = columns.sources if columns else range(len(plan.layers))
    layers, stages = [], []
    for stage, scratch in zip(plan.stages, plan.scratch, strict=True):
        calls, recall = [], None
        for index in stage.layers:
            if (own := sources[index]) is None:
                recall = columns and _recall(plan, index, columns.kept_offsets[index])
                continue
            layer, numbers, packed = plan.layers[index], program.numbers[own], packings[own]
            lines: list[Mapping[str, object]] = [
                _constants(own + 1, packed, name),
                _tensors(plan, stage, index, packed) | {"scratch": scratch},
                *_geometry(layer),
                _ranges(numbers, packed, name),
                {"tiles": stage.tiles, "filters": stage.filters} if packed.dot else {},
            ]
            fields = [" ".join(f".{k} = {v}," for k, v in line.items()) for line in lines if line]
            kind, variable = kernel_name(layer), f"{'columns' if columns else 'layer'}{own + 1}"
            title = f"{kind.replace('_', ' ')} from {layer.input_shape} to {layer.shape}"
            layers.append({"name": variable, "title": title, "fields": fields})
            calls.append({"kind": kind, "layer": variable})
        loop = {"steps": plan.steps(stage), "slides": plan.slides(stage)}
        stages.append({"calls": calls, "recall": recall, **loop})
    listing: dict[str, Any] = {"layers": layers, "stages": stages}
    listing["input_offset"] = plan.places[0].offset
    listing["output_offset"] = plan.places[len(plan.layers)].offset
    if columns:
        listing["head"] = sum(stage.layers.start < columns.head for stage in plan.stages)
        listing |= {"frames": columns.frames, "kept_bytes": columns.kept_bytes}
    return listing


def _recall(plan: Schedule, index: int, kept_offset: int) -> dict[str, object]:
    pad = plan.layers[index]
    rows, new, channels = pad.input_shape
    return {
        "to": plan.places[index + 1].offset,
        "new": plan.places[pad.inputs[0]].offset,
        "kept": kept_offset,
        "sizes": (rows, pad.padding[1] * channels, new * channels),
    }


def _constants(number: int, packed: Packed, name: str) -> dict[str, object]:
    arrays = {k: f"{k}{number}" for k in ("weights", "channels") if getattr(packed, k) is not None}
    return {**arrays, **({"dot": f"{name}_{packed.dot}"} if packed.dot else {})}


def _tensors(plan: Schedule, stage: Stage, index: int, packed: Packed) -> dict[str, object]:
    def located(tensor: int) -> str:
        place: Place = plan.places[tensor]
        above = place.slide and place.first_row * row_bytes(plan.layers[tensor - 1])
        return f"{{{place.offset - above}, {place.slide}}}"

    inputs, rows = plan.layers[index].inputs, stage.rows[index + 1]
    operands = {
        k: located(inputs[i]) for k, i in zip(("input", "other"), packed.order, strict=False)
    }
    return {**operands, "output": located(index + 1), "first_row": rows.first, "rows": rows.pace}


def _geometry(layer: Op) -> list[dict[str, object]]:
    sides = "height", "width", "channels"
    groups = {"input": layer.operand or layer.input_shape, "output": layer.shape}
    lines: list[dict[str, object]] = [
        {f"{group}_{side}": size for side, size in zip(sides, shape, strict=True)}
        for group, shape in groups.items()
    ]
    window = {"kernel": layer.kernel, "stride": layer.stride}
    lines.append({f"{k}_{sides[i]}": pair[i] for k, pair in window.items() for i in range(2)})
    paddings = zip(("pad_top", "pad_left", "pad_front"), layer.padding, strict=True)
    return [*lines, {side: size for side, size in paddings if size} | {"bits": layer.stored_bits}]


def _ranges(numbers: Numbers, packed: Packed, name: str) -> dict[str, object]:
    return {
        "input_zero": numbers.input_zeros[0],
        "output_zero": numbers.output_zero,
        **dict(zip(("lowest", "highest"), numbers.limits, strict=True)),
        "rescaling": f"{name.upper()}_RESCALE_{packed.rescaling}",
    }


def _self_test(program: Program) -> dict[str, Any]:
    """Picks the self-test's input from a few noises. It takes the one whose outputs differ most
    among themselves, since a softmax that is sure would hide a fault."""
    powers = np.cumprod(
        np.full(program.input_shape.elements, _GENERATOR, np.uint32), dtype=np.uint32
    )
    increments = np.cumsum(np.r_[np.uint32(1), powers[:-1]], dtype=np.uint32)
    tried: list[dict[str, Any]] = []
    for seed in range(_EXAMPLES):
        calm = 1 << seed % 4
        room = 128 - 128 // calm
        middle = min(max(program.input.zero_point, -room), room) if seed % 2 else 0
        noise = ((powers * np.uint32(seed) + increments) >> 24).astype(np.int64) - 128
        [expected] = run_program(program, (np.trunc(noise / calm).astype(np.int64) + middle)[None])
        tried.append({"seed": seed, "calm": calm, "middle": middle, "expected": expected})
        if len({*expected}) >= min(len(expected), _ENOUGH_VALUES):
            break
    return max(tried, key=lambda one: len({*one["expected"]})) | {"multiplier": _GENERATOR}

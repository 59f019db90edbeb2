"""The model and its contract as C++, with no dependency on any other header."""

from collections.abc import Mapping
from typing import Any

from hwnas.architecture.graph import Graph
from hwnas.backends.firmware import DEFAULT_NAME, macros, renderer, template_errors
from hwnas.backends.tflm.file import OPERATORS, kinds_used
from hwnas.backends.tflm.kernels import packed_kinds

DEFAULT_PREFIX = "hwnas"
_WITHOUT_INT8_VARIANT = {"global_pool", "pad"}


def byte_array(name: str, data: bytes) -> str:
    rows = (", ".join(f"0x{b:02x}" for b in data[i : i + 16]) for i in range(0, len(data), 16))
    body = "".join(f"  {row},\n" for row in rows)
    return f'extern "C" {{\nalignas(16) extern const unsigned char {name}[] = {{\n{body}}};\n}}\n'


@template_errors()
def sources(card: Mapping[str, Any], graph: Graph, file: bytes, name: str | None) -> dict[str, str]:
    prefix, stem = name or DEFAULT_PREFIX, name or DEFAULT_NAME
    general, operators = _WITHOUT_INT8_VARIANT | packed_kinds(graph), {}
    for kind in kinds_used(graph):
        variant = f"tflite::Register_{OPERATORS[kind].builtin}_INT8()"
        operators[OPERATORS[kind].name] = "" if kind in general else variant
    render, own = renderer(prefix, stem), {"card": card, **macros(card, prefix, stem)}
    array = byte_array(f"{prefix}_model", file)
    return {
        f"{stem}.cc": render("tflm/model.cc.j2", **own, array=array),
        f"{stem}.h": render(
            "tflm/model.h.j2", **own, operators=operators, outputs=graph[-1].shape.elements
        ),
    }

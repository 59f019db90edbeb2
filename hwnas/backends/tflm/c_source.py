"""The model and its contract as C++, with no dependency on any other header."""

from collections.abc import Mapping
from typing import Any

from hwnas.architecture.graph import Graph, OpKind
from hwnas.backends.firmware import DEFAULT_NAME, macros, renderer, template_errors
from hwnas.backends.tflm.file import OPERATORS, kinds_used
from hwnas.backends.tflm.kernels import packed_kinds

DEFAULT_PREFIX = "hwnas"
_INT8_ONLY: dict[OpKind, str] = {
    "add": "ADD", "avg_pool": "AVERAGE_POOL_2D", "conv": "CONV_2D", "dense": "FULLY_CONNECTED",
    "depthwise": "DEPTHWISE_CONV_2D", "max_pool": "MAX_POOL_2D",
}  # fmt: skip


def byte_array(name: str, data: bytes) -> str:
    rows = (", ".join(f"0x{b:02x}" for b in data[i : i + 16]) for i in range(0, len(data), 16))
    body = "".join(f"  {row},\n" for row in rows)
    return f'extern "C" {{\nalignas(16) extern const unsigned char {name}[] = {{\n{body}}};\n}}\n'


@template_errors()
def sources(card: Mapping[str, Any], graph: Graph, file: bytes, name: str | None) -> dict[str, str]:
    prefix, stem = name or DEFAULT_PREFIX, name or DEFAULT_NAME
    int8 = _INT8_ONLY.keys() - packed_kinds(graph)
    operators = {
        OPERATORS[kind].name: f"tflite::Register_{_INT8_ONLY[kind]}_INT8()" if kind in int8 else ""
        for kind in kinds_used(graph)
    }
    render, own = renderer(prefix, stem), {"card": card, **macros(card, prefix, stem)}
    array = byte_array(f"{prefix}_model", file)
    return {
        f"{stem}.cc": render("tflm/model.cc.j2", **own, array=array),
        f"{stem}.h": render(
            "tflm/model.h.j2", **own, operators=operators, outputs=graph[-1].shape.elements
        ),
    }

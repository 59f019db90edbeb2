"""The model and its contract as C, with no dependency on any other header."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from hwnas.architecture.graph import Graph, OpKind
from hwnas.backends.tflm.file import OPERATORS, kinds_used
from hwnas.backends.tflm.kernels import packed_kinds

_INT8_ONLY: dict[OpKind, str] = {
    "add": "ADD", "avg_pool": "AVERAGE_POOL_2D", "conv": "CONV_2D", "dense": "FULLY_CONNECTED",
    "depthwise": "DEPTHWISE_CONV_2D", "max_pool": "MAX_POOL_2D",
}  # fmt: skip

_UNCALIBRATED = {"margin": 0, "promise": "This card has no threshold, so every answer counts."}
_HEADER = """\
/* Written by hwnas. */
#ifndef HWNAS_MODEL_H
#define HWNAS_MODEL_H

/* Allocate this many bytes, aligned to 16. They include the scratch memory of these kernels:
 * {kernels}. */
#define HWNAS_ARENA_BYTES {arena}
#define HWNAS_MODEL_BYTES {size}

/* The input is int8, row by row, with each pixel's channels together.
 * {rule} */
#define HWNAS_INPUT_HEIGHT {shape[0]}
#define HWNAS_INPUT_WIDTH {shape[1]}
#define HWNAS_INPUT_CHANNELS {shape[2]}
#define HWNAS_INPUT_COLOUR {colour}
#define HWNAS_INPUT_RESIZE {resize}
#define HWNAS_INPUT_SCALE {scale!r}f
#define HWNAS_INPUT_ZERO_POINT ({zero_point})
{level_lines}
/* The output is an int8 logit for each class, and the largest wins. */
#define HWNAS_CLASS_COUNT {classes}
#define HWNAS_OUTPUT_SCALE {output[scale]!r}f
#define HWNAS_OUTPUT_ZERO_POINT ({output[zero_point]})

/* An answer is sure where its logit leads the next by this much.
{promise} */
#define HWNAS_SURE_MARGIN {margin}

/* The class of these logits, or -1 for "not sure". */
static inline int hwnas_decide(const signed char *logits) {{
  int best = 0, second = -128;
  for (int i = 1; i < HWNAS_CLASS_COUNT; ++i) {{
    const int loser = logits[i] > logits[best] ? logits[best] : logits[i];
    if (logits[i] > logits[best]) best = i;
    if (loser > second) second = loser;
  }}
  return logits[best] - second >= HWNAS_SURE_MARGIN ? best : -1;
}}

/* For a tflite::MicroMutableOpResolver<HWNAS_OP_COUNT>. */
#define HWNAS_OP_COUNT {op_count}
#ifdef CMSIS_NN /* Its kernels for int8 alone link far less code. */
#define HWNAS_REGISTER_OPS(resolver) do {{ \\
{int8_registrations}}} while (0)
#else
#define HWNAS_REGISTER_OPS(resolver) do {{ \\
{registrations}}} while (0)
#endif

#ifdef __cplusplus
extern "C" {{
#endif
extern const unsigned char hwnas_model[HWNAS_MODEL_BYTES];
extern const char *const hwnas_class_names[HWNAS_CLASS_COUNT]; /* UTF-8 */
#ifdef __cplusplus
}}
#endif

#endif
"""


def literal(text: str) -> str:
    """Octal escapes have a fixed length, so no text can end the string or form a trigraph."""
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\?*/' else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'


def byte_array(name: str, data: bytes) -> str:
    rows = (", ".join(f"0x{b:02x}" for b in data[i : i + 16]) for i in range(0, len(data), 16))
    body = "".join(f"  {row},\n" for row in rows)
    return f'extern "C" {{\nalignas(16) extern const unsigned char {name}[] = {{\n{body}}};\n}}\n'


def _int8_registrations(graph: Graph) -> str:
    lines = []
    for kind in kinds_used(graph):
        is_int8 = kind in _INT8_ONLY and kind not in packed_kinds(graph)
        variant = f"tflite::Register_{_INT8_ONLY[kind]}_INT8()" if is_int8 else ""
        lines.append(f"  (resolver).Add{OPERATORS[kind].name}({variant}); \\\n")
    return "".join(lines)


def header(card: Mapping[str, Any], graph: Graph) -> str:
    contract, operators = card["input"], card["operators"]
    rule = "Each entry is round(value / SCALE) + ZERO_POINT, clamped to -128 to 127."
    if (contract["scale"], contract["zero_point"]) == (1, -128):
        rule = (
            "Each entry is the 8-bit pixel minus 128. Resize with an antialiased bilinear filter.\n"
            " * Grey is 0.299 R + 0.587 G + 0.114 B."
        )
    levels = ""
    if ends := contract.get("levels"):
        rule += (
            "\n * The training pictures were not 8-bit. Before resizing, make each pixel\n"
            " * round(255 * (value - BLACK) / (WHITE - BLACK)), clamped to 0 to 255."
        )
        levels = "".join(f"#define HWNAS_INPUT_{k.upper()} ({v!r}f)\n" for k, v in ends.items())
    sure = card.get("sure", _UNCALIBRATED)
    return _HEADER.format(
        **contract | {key: literal(contract[key]) for key in ("colour", "resize")},
        rule=rule,
        level_lines=levels,
        arena=card["device_arena_bytes"],
        size=card["flash_bytes"],
        classes=len(card["classes"]),
        output=card["output"],
        margin=sure["margin"],
        promise=textwrap.fill(sure["promise"], 96, initial_indent=" * ", subsequent_indent=" * "),
        op_count=len(operators),
        kernels=", ".join(card["kernels"]),
        int8_registrations=_int8_registrations(graph),
        registrations="".join(f"  (resolver).Add{name}(); \\\n" for name in operators),
    )


def source(classes: Sequence[str], file: bytes) -> str:
    names = "".join(f"  {literal(name)},\n" for name in classes)
    return (
        '/* Written by hwnas. */\n#include "model.h"\n\n'
        f"const char *const hwnas_class_names[] = {{\n{names}}};\n\n"
        + byte_array("hwnas_model", file)
    )

"""Runs a program with CMSIS-NN's kernels alone, on the emulator that counts the C library.

There is no interpreter, each tensor has its own buffer, and whatever TFLite Micro prepares once is
prepared here beforehand. Weights of 4 bits get a byte each, as its int8 kernels are the faster.
"""

import re
from pathlib import Path

import numpy as np

from hwnas.architecture.graph import Op
from hwnas.backends.c.toolchain import Build, arm_compiler, built
from hwnas.backends.firmware import listed
from hwnas.backends.program import Numbers, Program

# Its README asks for -Ofast and for builtins. Newlib gives it memcpy and memset.
OPTIONS = "-Ofast", "-fhosted", "-fbuiltin", "-ffunction-sections", "-w"
SCRATCH_BYTES = 1 << 16
DEFINITION = r"^(?:\w[\w *]*)?\b(arm_\w+)\([^;]*?\)\s*{"


def dims(*sizes: int) -> str:
    return f"&(cmsis_nn_dims){{{', '.join(map(str, sizes))}}}"


class Peer:
    """Compiles each of CMSIS-NN's files once, when a model first needs it."""

    def __init__(self, checkout: Path, folder: Path, core: str) -> None:
        self.files = {  # by the functions that they define
            name: path
            for path in checkout.glob("Source/*/*.c")
            if "buffer_size" in path.stem or not re.search("_(s4|f16|f32)", path.stem)
            for name in re.findall(DEFINITION, path.read_text(), re.M)
        }
        self.compiler = [*arm_compiler(core), *OPTIONS, f"-I{checkout / 'Include'}"]
        self.folder, self.core = folder, core

    def run(self, program: Program, inputs: np.ndarray) -> tuple[np.ndarray, int]:
        """The outputs, and the instructions for the first input."""
        with built(sources(program)) as build:
            objects, own = build.objects, self.called_by(build, build.folder / "model.c")
            build.objects = lambda *arguments: [*objects(*arguments), *own, "-lc"]
            run = build.emulated(inputs, self.core, *self.compiler[len(arm_compiler(self.core)) :])
        return run.outputs, run.instructions

    def called_by(self, build: Build, *callers: Path) -> list[str]:
        """The objects of the functions that these sources call, directly or not. Kernels for
        4-bit weights and for floats are left out, since no model here runs them."""
        needed, texts = [], [path.read_text() for path in callers]
        for text in texts:
            for name in set(re.findall(r"\b(arm_\w+)\(", text)):
                if (path := self.files.get(name)) and path not in needed:
                    needed.append(path)
                    texts.append(path.read_text())
        objects = [self.folder / f"{path.stem}.o" for path in needed]
        for path, made in zip(needed, objects, strict=True):
            if not made.exists():
                build.tool(*self.compiler, "-c", str(path), "-o", str(made))
        return [*map(str, objects)]


def sources(program: Program) -> dict[str, bytes]:
    layers = program.layers
    sizes = [layers[0].input_shape.elements, *(layer.shape.elements for layer in layers)]
    constants: list[str] = []
    calls = [
        call(layer, numbers, f"t{index + 1}", constants)
        for index, (layer, numbers) in enumerate(zip(layers, program.numbers, strict=True))
    ]
    header = f"""#include <stdint.h>
#define MODEL_ARENA_BYTES 16
#define MODEL_INPUT_BYTES {sizes[0]}
#define MODEL_CLASSES {sizes[-1]}
int8_t *model_input(void *arena);
const int8_t *model_run(void *arena);
"""
    lines = [
        '#include "model.h"',
        '#include "arm_nnfunctions.h"',
        *(f"static int8_t t{index}[{size + 16}];" for index, size in enumerate(sizes)),
        f"static int32_t scratch[{SCRATCH_BYTES // 4}];",
        f"static const cmsis_nn_context context = {{scratch, {SCRATCH_BYTES}}};",
        *constants,
        "int8_t *model_input(void *arena) { return t0; }",
        "const int8_t *model_run(void *arena) {",
        *calls,
        f"return t{len(layers)}; }}",
    ]
    return {"model.h": header.encode(), "model.c": "\n".join(lines).encode()}


def call(layer: Op, numbers: Numbers, out: str, constants: list[str]) -> str:
    """The C that runs a layer. It appends that layer's arrays to `constants`."""

    def constant(kind: str, values: object) -> str:
        constants.append(f"static {kind} c{len(constants)}[] = {{{listed(np.ravel(values))}}};")
        return f"c{len(constants) - 1}"

    channels, filters = layer.input_shape.channels, layer.shape.channels
    x, zero, limits = f"t{layer.inputs[0]}", numbers.input_zeros[0], "{%d, %d}" % numbers.limits  # noqa: UP031
    source, result = f"{dims(1, *layer.input_shape)}, {x}", f"{dims(1, *layer.shape)}, {out}"
    window = "{%d, %d}, {%d, %d}" % (*layer.stride[::-1], *layer.padding[1::-1])  # noqa: UP031
    if layer.is_pooling:
        name = "arm_avgpool_s8" if layer.kind == "avg_pool" else "arm_max_pool_s8"
        settings = f"&(cmsis_nn_pool_params){{{window}, {limits}}}"
        return f"{name}(&context, {settings}, {source}, {dims(1, *layer.kernel, 1)}, {result});"
    if layer.kind == "add":
        (one, two, last), shifts = numbers.multipliers, -numbers.shifts
        return (
            f"arm_elementwise_add_s8({x}, t{layer.inputs[1]}, {-zero}, {one}, {shifts[0]}, "
            f"{-numbers.input_zeros[1]}, {two}, {shifts[1]}, 20, {out}, {numbers.output_zero}, "
            f"{last}, {shifts[2]}, {limits[1:-1]}, {layer.shape.elements});"
        )
    weights = numbers.weights.reshape(filters, -1, *layer.kernel).astype(np.int64)
    bias = f"{dims(1, 1, 1, filters)}, {constant('int32_t', numbers.bias)}"
    zeros = f"{-zero}, {numbers.output_zero}"
    if layer.kind == "dense":  # with Helium, its context holds each row's sum and bias
        sums = constant("int32_t", numbers.bias - zero * weights.sum((1, 2, 3)))
        factor = f"{numbers.multipliers[0]}, {-numbers.shifts[0]}"
        return (
            f"arm_fully_connected_s8(&(cmsis_nn_context){{{sums}, {4 * filters}}}, "
            f"&(cmsis_nn_fc_params){{{-zero}, 0, {numbers.output_zero}, {limits}}}, "
            f"&(cmsis_nn_per_tensor_quant_params){{{factor}}}, "
            f"{source}, {dims(channels, 1, 1, filters)}, {constant('int8_t', weights)}, {bias}, "
            f"{result});"
        )
    factors = (constant("int32_t", values) for values in (numbers.multipliers, -numbers.shifts))
    scaling = f"&(cmsis_nn_per_channel_quant_params){{{', '.join(factors)}}}"
    if layer.kind == "conv":
        name, kind, order = "arm_convolve_wrapper_s8", "conv", (0, 2, 3, 1)
    else:
        name, kind, order = "arm_depthwise_conv_wrapper_s8", "dw_conv", (1, 2, 3, 0)
        zeros += f", {filters // channels}"
    stored = weights.transpose(order)
    settings = f"&(cmsis_nn_{kind}_params){{{zeros}, {window}, {{1, 1}}, {limits}}}"
    return (
        f"{name}(&context, {settings}, {scaling}, {source}, {dims(*stored.shape)}, "
        f"{constant('int8_t', stored)}, {bias}, {result});"
    )

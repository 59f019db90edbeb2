"""Runs a .tflite file in TFLite Micro with CMSIS-NN, on the emulator that counts the C library."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tflite

from hwnas.backends.c.toolchain import Build, Emulation, arm_compiler, built
from hwnas.backends.tflm.reader import read_program

from .cmsis_nn import Peer

# Its Makefile's options for a release build.
OPTIONS = [
    "-std=c++17",
    "-fhosted",
    "-fbuiltin",
    "-w",
    "-fno-rtti",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
    "-fno-unwind-tables",
    "-ffunction-sections",
    "-fdata-sections",
    "-DNDEBUG",
    "-DCMSIS_NN",
    "-DTF_LITE_STATIC_MEMORY",
    "-DTF_LITE_STRIP_ERROR_STRINGS",
]
# Under tensorflow/lite. The Makefile gives the core -Os, and the kernels -O2.
CORE = [
    "../compiler/mlir/lite/core/api/error_reporter",
    "../compiler/mlir/lite/schema/schema_utils",
    "core/api/flatbuffer_conversions",
    "core/c/common",
    "kernels/kernel_util",
    "kernels/internal/common",
    "kernels/internal/portable_tensor_utils",
    "kernels/internal/quantization_util",
    "kernels/internal/runtime_shape",
    "kernels/internal/tensor_ctypes",
    "micro/arena_allocator/single_arena_buffer_allocator",
    "micro/flatbuffer_utils",
    "micro/memory_helpers",
    "micro/memory_planner/greedy_memory_planner",
    "micro/memory_planner/linear_memory_planner",
    "micro/micro_allocation_info",
    "micro/micro_allocator",
    "micro/micro_context",
    "micro/micro_interpreter",
    "micro/micro_interpreter_context",
    "micro/micro_interpreter_graph",
    "micro/micro_op_resolver",
    "micro/micro_resource_variable",
    "micro/micro_utils",
    "micro/tflite_bridge/micro_error_reporter",
    "micro/tflite_bridge/flatbuffer_conversions_bridge",
]
# Under micro/kernels there.
KERNELS = [
    "cmsis_nn/add",
    "cmsis_nn/conv",
    "cmsis_nn/depthwise_conv",
    "cmsis_nn/fully_connected",
    "cmsis_nn/pooling",
    "cmsis_nn/softmax",
    "conv_common",
    "depthwise_conv_common",
    "fully_connected_common",
    "kernel_util",
    "pooling_common",
    "reduce",
    "reduce_common",
    "reshape",
    "reshape_common",
    "softmax_common",
]
HEADER = """#include <stdint.h>
#define MODEL_ARENA_BYTES (1 << 18)
#define MODEL_INPUT_BYTES {inputs}
#define MODEL_CLASSES ({outputs} + 4)
int8_t *model_input(void *arena);
const int8_t *model_run(void *arena);
"""
# The output is followed by the bytes of the arena that were used.
MODEL = r"""#include "model.h"
__asm__(".pushsection .rodata\n .balign 16\n file: .incbin \"model.tflite\"\n .popsection");
extern const char file[];
int8_t *prepared_input(const void *, void *, unsigned);
const int8_t *invoked_output(void);
uint32_t used_bytes(void);
static int8_t result[MODEL_CLASSES];

int8_t *model_input(void *arena) {
  REGISTRATIONS
  int8_t *const input = prepared_input(file, arena, MODEL_ARENA_BYTES);
  for (int i = 0; i < 4; ++i) result[MODEL_CLASSES - 4 + i] = (int8_t)(used_bytes() >> 8 * i);
  return input;
}

const int8_t *model_run(void *arena) {
  const int8_t *const output = invoked_output();
  for (int i = 0; i < MODEL_CLASSES - 4; ++i) result[i] = output[i];
  return result;
}
"""


def operators_of(file: bytes) -> list[str]:
    model = tflite.Model.GetRootAs(file)
    graph = model.Subgraphs(0)
    used = {graph.Operators(i).OpcodeIndex() for i in range(graph.OperatorsLength())}
    return [tflite.opcode2name(model.OperatorCodes(i).BuiltinCode()) for i in sorted(used)]


class Interpreter:
    """Compiles a checkout into `folder`, where a later call finds the objects."""

    def __init__(self, checkout: Path, folder: Path, core: str) -> None:
        lite = checkout / "tensorflow/lite"
        downloads = lite / "micro/tools/make/downloads"
        included = "flatbuffers/include", "gemmlowp", "ruy", "cmsis_nn", "cmsis_nn/Include"
        self.compiler = [*arm_compiler(core), *OPTIONS, f"-I{checkout}"]
        self.compiler += [f"-I{downloads / name}" for name in included]
        self.levels = {lite / f"{name}.cc": "-Os" for name in CORE}
        self.levels |= {lite / f"micro/kernels/{name}.cc": "-O2" for name in KERNELS}
        self.levels[Path(__file__).with_suffix(".cc")] = "-Os"
        folder.mkdir(parents=True, exist_ok=True)
        self.kernels, self.folder = Peer(downloads / "cmsis_nn", folder, core), folder

    def run(self, file: bytes, inputs: np.ndarray) -> tuple[Emulation, int]:
        """The run, and the bytes of its arena."""
        outputs = read_program(file).layers[-1].shape.elements
        calls = (f"void add_{name}(void); add_{name}();" for name in operators_of(file))
        files = {
            "model.h": HEADER.format(inputs=inputs[0].size, outputs=outputs).encode(),
            "model.c": MODEL.replace("REGISTRATIONS", " ".join(calls)).encode(),
            "model.tflite": file,
        }
        with built(files) as build:
            objects, own = build.objects, self._objects(build)
            build.objects = lambda *arguments: [*objects(*arguments), *own, "-lm", "-lc"]
            run = build.emulated(inputs, self.kernels.core, "-Wl,--gc-sections")
        arena = int.from_bytes(run.outputs[0, outputs:].tobytes(), "little")
        return replace(run, outputs=run.outputs[:, :outputs]), arena

    def _objects(self, build: Build) -> list[str]:
        objects = [self.folder / f"{'-'.join(path.parts[-3:])}.o" for path in self.levels]
        for (path, level), made in zip(self.levels.items(), objects, strict=True):
            if not made.exists():
                build.tool(*self.compiler, level, "-c", str(path), "-o", str(made))
        return [*map(str, objects), *self.kernels.called_by(build, *self.levels)]

"""The same .tflite files in the C library and in TFLite Micro with CMSIS-NN, on an emulated core.

    tools/bench firmware [--core m4] [--tflm CHECKOUT] [--cifar10 FOLDER] [--layers] [--option=-Os]

Instructions are counted by QEMU for one inference, so no figure depends on the host. Both runtimes
must give the same outputs. RAM is the arena and the stack. Flash is the code and the constants,
which for TFLite Micro are the interpreter, the kernels and the file. It registers only the model's
own operators, in their int8 forms, and has no error strings. It is optimized as by its own
Makefile, but for CMSIS-NN, which gets the -Ofast that its README asks for. The library has -O2.

CHECKOUT is a copy of github.com/tensorflow/tflite-micro, in which its Makefile has filled
tensorflow/lite/micro/tools/make/downloads with flatbuffers, gemmlowp, ruy and cmsis_nn. FOLDER
holds CIFAR-10's test images in class folders, on which each CIFAR-10 model is then scored.

It needs arm-none-eabi-gcc and qemu-system-arm, and HWNAS_TEST_DATA for MLPerf Tiny's files. TFLite
Micro also needs that compiler's C++ headers (Debian's libstdc++-arm-none-eabi-dev).
"""

from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image

from hwnas.architecture.graph import OpKind
from hwnas.backends.c.library import library
from hwnas.backends.c.packing import KERNEL_NAMES
from hwnas.backends.c.schedule import schedule
from hwnas.backends.c.toolchain import (
    Build,
    Emulation,
    arm_compiler,
    built,
    emulator_command,
    link_options,
)
from hwnas.backends.cores import MACHINES
from hwnas.backends.firmware import source
from hwnas.backends.program import Program
from hwnas.backends.reference import run_program
from hwnas.backends.tflm.reader import read_program

from .common import ROOT, data_file, parser_for, print_table
from .testbeds.tflite_micro import Interpreter

MODELS = {
    "ResNet-8": lambda: data_file("models/resnet8_int8.tflite"),
    "Small": lambda: ROOT / "tests/released/0.2.0/cifar10/model.tflite",
    "Fast": lambda: ROOT / "examples/cifar10/fast.tflite",
    "Accurate": lambda: ROOT / "examples/cifar10/model.tflite",
    "DS-CNN": lambda: data_file("models/dscnn_int8.tflite"),
}

# Puts a loader in the model's place.
LOADER = """#include <stdint.h>
#define MODEL_INPUT_HEIGHT 32
#define MODEL_INPUT_WIDTH 32
#define MODEL_INPUT_CHANNELS 3
#define MODEL_INPUT_CROPS 0
#define MODEL_CLASSES 3072
#define MODEL_INPUT_BYTES (2 * {0} * {1})
#define MODEL_ARENA_BYTES (MODEL_INPUT_BYTES + MODEL_CLASSES)
#define MODEL_INPUT_OF(arena) ((int8_t *)(arena) + MODEL_INPUT_BYTES)
#define model_input(arena) (arena)
#define model_run(a) (model_load_rgb565(a, (void *)a, {0}, {1}), MODEL_INPUT_OF(a))
void model_load_rgb565(void *, const unsigned char *, int, int);
"""


def loading(width: int, height: int, core: str) -> int:
    files = {"model.h": LOADER.format(width, height), "loader.c": source("firmware/pictures.c")}
    with built({name: text.encode() for name, text in files.items()}) as build:
        frame = np.random.default_rng(0).integers(-128, 128, (1, 2 * width * height), np.int8)
        return build.emulated(frame, core).instructions  # a black one would divide sooner


def noise(program: Program) -> np.ndarray:
    return np.random.default_rng(0).integers(-128, 128, (1, *program.input_shape), np.int8)


def by_layer(build: Build, core: str) -> np.ndarray:
    """Each layer's instructions, from the objects of the build's last emulation. Sliding rows
    between the calls is not counted."""
    kernels = (f"model_{KERNEL_NAMES.get(kind, kind)}" for kind in get_args(OpKind))
    wrapped = (f"-Wl,--wrap={function}" for function in ("main", *kernels))
    build.tool(
        *arm_compiler(core), *link_options(core, build.folder / "_harness_device.ld"), *wrapped,
        *(path.name for path in build.folder.glob("*.o")), "-I.",
        str(ROOT / "tools/benchmarks/testbeds/firmware_profile.c"), "-lgcc", "-o", "profile.elf",
    )  # fmt: skip
    build.tool(*emulator_command(core), "profile.elf")
    ticks = np.fromfile(build.folder / "profile", "<u4")
    # The probe lists the layers as they are first called, which is in their own order.
    return ticks * 1000.0 / MACHINES[core].mhz


def print_layers(program: Program, counts: np.ndarray) -> None:
    rows = [
        [
            layer.kind, layer.input_shape, layer.shape, "x".join(map(str, layer.kernel)),
            f"{count:,.0f}", f"{count / (layer.macs or layer.input_shape.elements):.2f}",
        ]
        for layer, count in zip(program.layers, counts, strict=True)
    ]  # fmt: skip
    print_table(["Layer", "From", "To", "Kernel", "Instructions", "A MAC, or an input"], rows)


def print_accuracies(folder: Path) -> None:
    files = sorted(folder.glob("*/*"))
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    images, rows = np.stack([Image.open(file).convert("RGB") for file in files]), []
    for name, path in MODELS.items():
        program = read_program(path().read_bytes())
        if program.input_shape == images.shape[1:]:
            parts = np.array_split(images, len(images) // 200 + 1)
            levels = (np.round(x / program.input.scale) + program.input.zero_point for x in parts)
            outputs = np.vstack([run_program(program, part) for part in levels])
            rows.append([name, f"{100 * np.mean(outputs.argmax(1) == labels):.2f}"])
    print_table(["Model", f"Accuracy on {len(files):,} images"], rows)


def costs(run: Emulation, arena: int) -> list[str]:
    sizes = arena + run.stack_bytes, run.stack_bytes, run.flash_bytes, run.code_bytes
    return [f"{run.instructions / 1e6:.2f}M", *(f"{size:,}" for size in sizes)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--core", choices=MACHINES, default="m4")
    parser.add_argument("--tflm", type=Path, metavar="CHECKOUT", help="Also run TFLite Micro.")
    parser.add_argument("--cifar10", type=Path, metavar="FOLDER", help="Also score the models.")
    parser.add_argument("--layers", action="store_true", help="Also print each layer's count.")
    parser.add_argument("--option", action="append", default=[], help="For the library's compiler.")
    parser.add_argument("--work", type=Path, default=Path("runs/firmware"), help="For objects.")
    options, rows = parser.parse_args(), []
    core = options.core
    peer = options.tflm and Interpreter(options.tflm.resolve(), options.work.resolve() / core, core)
    for name, path in MODELS.items():
        program = read_program(file := path().read_bytes())
        with built(library(program, "model", core=core)) as build:
            own = build.emulated(noise(program), core, *options.option)
            if options.layers:
                print_layers(program, by_layer(build, core))
        np.testing.assert_array_equal(own.outputs, run_program(program, noise(program)))
        rows.append([name, "C", *costs(own, schedule(program.layers, core=core).arena_bytes)])
        if peer:
            theirs, arena = peer.run(file, noise(program))
            np.testing.assert_array_equal(theirs.outputs, own.outputs)
            rows.append([name, "TFLM", *costs(theirs, arena)])
    print_table(["Model", "Runtime", "Instructions", "RAM", "Its stack", "Flash", "Its code"], rows)
    for size in ((96, 96), (160, 120), (320, 240)):
        count = loading(*size, core)
        print(f"Loading {size[0]}x{size[1]} RGB565 into 32x32 takes {count / 1e6:.2f}M.")
    if options.cifar10:
        print_accuracies(options.cifar10)


if __name__ == "__main__":
    main()

"""Keras classifiers, as TensorFlow's converter wrote them, in C and in TFLite Micro.

    python -m venv /tmp/tf && /tmp/tf/bin/pip install tensorflow-cpu
    /tmp/tf/bin/python tools/convert_keras_models.py FOLDER
    tools/bench converted FOLDER [--cores m0plus m4 m55 rv32]

The twelve models have random weights, and range from a perceptron to MobileNetV2 and V3. Each
output of the C must equal TFLite Micro's, in the file's own type: for 100 inputs on the host, and
for 5 on each emulated core. The table sets the predicted costs beside the counted ones. Predicted
flash keeps room for loaders that `compile` does not write, so it is high for small models.

This needs a C compiler, and each core's emulator.
"""

from pathlib import Path

import numpy as np

from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built, host_compiler
from hwnas.backends.cores import MACHINES
from hwnas.backends.program import Program, end_values
from hwnas.backends.tflm.micro import Interpreter
from hwnas.backends.tflm.reader import read_program

from .common import parser_for, print_table

ON_HOST, EMULATED, ARENA_BYTES = 100, 5, 16 << 20


def examples(program: Program, count: int) -> np.ndarray:
    """Noise with a level and a contrast for each example and channel, so that the answers vary."""
    rng, own = np.random.default_rng(1), (count, 1, 1, program.input_shape.channels)
    noise = rng.uniform(0, 128, own) * rng.uniform(-1, 1, (count, *program.input_shape))
    return (rng.uniform(-128, 128, own) + noise).clip(-128, 127).astype(np.int8)


def compared(path: Path, core: str) -> list[object]:
    program = read_program(file := path.read_bytes())
    inputs, interpreter = examples(program, ON_HOST), Interpreter(file, ARENA_BYTES)
    theirs = interpreter(end_values(inputs, program.input, program.input_type))

    def equal(levels: np.ndarray) -> str:
        ours = end_values(levels, program.output, program.output_type)
        return f"{(ours == theirs[: len(ours)]).all(1).sum()} of {len(ours)}"

    with built(library(program, "model", core=core)) as build:
        on_host = build.on_host(inputs, [*host_compiler(), "-O2"])
        run = build.emulated(inputs[:EMULATED], core)
    facts = CLibrary(core).facts(program.layers)
    return [
        path.stem, program.input_type, equal(on_host), equal(run.outputs),
        len(np.unique(theirs, axis=0)), f"{run.instructions:,}",
        f"{facts['estimated_instructions'] / run.instructions - 1:+.1%}",
        f"{facts['flash_bytes'] / run.flash_bytes - 1:+.1%}", f"{facts['arena_bytes']:,}",
        f"{interpreter.used_bytes:,}",
    ]  # fmt: skip


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cores", nargs="+", choices=MACHINES, default=["m4"])
    options = parser.parse_args()
    titles = "Model, Ends, Equal on the host, Equal on the {}, Different outputs, Instructions, "
    titles += "Their prediction, That of flash, Arena, TFLM's arena"
    for core in options.cores:
        rows = [compared(path, core) for path in sorted(options.folder.glob("*.tflite"))]
        print_table(titles.format(core).split(", "), rows)


if __name__ == "__main__":
    main()

"""The C library against CMSIS-NN, side by side on an emulated Cortex-M55.

    tools/bench helium CHECKOUT

CMSIS-NN's kernels are called directly, with no interpreter, and must give the library's outputs.
They get the -Ofast and the builtins that they ask for, and the library has -O2. Each model ends
before its mean or softmax. The MobileNet is untrained, and CMSIS-NN gets its 4-bit weights as int8.

The counts are of instructions. A vector instruction takes two cycles, of which one can overlap with
its neighbour, and a gather or scatter takes more. So the ratio of the times may differ.

CHECKOUT is a copy of github.com/ARM-software/CMSIS-NN. It needs arm-none-eabi-gcc with Newlib,
qemu-system-arm, and HWNAS_TEST_DATA for MLPerf Tiny's files.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.schedule import schedule
from hwnas.backends.c.toolchain import built
from hwnas.backends.integer_model import untrained, with_trained_ranges
from hwnas.backends.program import Program, program_of
from hwnas.backends.reference import run_program
from hwnas.backends.tflm.reader import read_program

from .common import parser_for, print_table
from .firmware import MODELS, noise
from .testbeds.cmsis_nn import Peer

CORE = "m55"
# Each inverted block's channels and stride.
MOBILENET = (16, 2), (24, 2), (24, 1), (40, 2), (40, 1), (48, 1), (96, 2), (96, 1)


def mobilenet(bits: int) -> Program:
    blocks = [Block("plain", 16, 3, 2)]
    blocks += [
        Block("inverted", width, 3, stride, bits=bits, expansion=4) for width, stride in MOBILENET
    ]
    architecture = Architecture(tuple(blocks), TaskShape(Shape(96, 96, 3), 6))
    return program_of(with_trained_ranges(untrained(lower(architecture))))


def comparable(program: Program) -> Program:
    """The layers before any mean, which CMSIS-NN lacks, or softmax."""
    kinds = [layer.kind for layer in program.layers]
    end = min(kinds.index(kind) for kind in ("global_pool", "softmax") if kind in kinds)
    return replace(program, layers=program.layers[:end], numbers=program.numbers[:end])


def compared(name: str, program: Program, peer: Peer) -> list[object]:
    inputs = noise(program)
    with built(library(program, "model", core=CORE)) as build:
        own = build.emulated(inputs, CORE)
    outputs, theirs = peer.run(program, inputs)
    np.testing.assert_array_equal(own.outputs, run_program(program, inputs))
    np.testing.assert_array_equal(outputs, own.outputs)
    macs = sum(layer.macs for layer in program.layers)
    ram = schedule(program.layers, core=CORE).arena_bytes + own.stack_bytes
    counts = (f"{count / 1e6:.2f}M" for count in (macs, own.instructions, theirs))
    return [name, *counts, f"{own.instructions / theirs:.2f}", f"{ram:,}", f"{own.code_bytes:,}"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("checkout", type=Path)
    options = parser.parse_args()
    programs = {name: read_program(path().read_bytes()) for name, path in MODELS.items()}
    programs |= {f"A MobileNet at {bits} bits": mobilenet(bits) for bits in (8, 4)}
    with tempfile.TemporaryDirectory() as folder:
        peer = Peer(options.checkout.resolve(), Path(folder), CORE)
        rows = [compared(name, comparable(one), peer) for name, one in programs.items()]
    print_table(["Model", "MACs", "Instructions", "CMSIS-NN's", "Share", "RAM", "Code"], rows)


if __name__ == "__main__":
    main()

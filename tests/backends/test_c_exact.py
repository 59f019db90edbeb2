"""The C library against TFLite Micro, bit for bit. HWNAS_C_MODELS=300 checks more networks,
each kind of core under both compilers, and every level of optimization."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.library import library
from hwnas.backends.c.packing import packed_layers
from hwnas.backends.c.toolchain import built, host_processes
from hwnas.backends.cores import MACHINES
from hwnas.backends.program import program_of
from hwnas.backends.reference import run_program
from hwnas.backends.tflm.file import serialize
from hwnas.backends.tflm.reader import read_program
from tests.backends.firmware import (
    IS_LONG,
    MODELS,
    SANITIZED,
    STRICT,
    Foreign,
    assert_c_gives,
    emulated,
    in_tflm,
    inputs_for,
    lively,
    needs,
    needs_emulator,
    with_clang,
)
from tests.helpers import random_architectures

pytestmark = needs("gcc")
CORES = emulated("m4", "m0plus")


@pytest.mark.parametrize(
    ("number", "architecture"),
    [*enumerate(random_architectures(MODELS, seed=2))],
    ids=range(MODELS),
)
def test_a_random_network(number, architecture):
    rng = np.random.default_rng(number)
    model = lively(lower(architecture), rng)
    program, file = program_of(model), serialize(model)
    inputs = inputs_for(program, rng, 2)
    expected, cores = in_tflm(file, inputs), CORES * (number % 6 == 1)
    assert_c_gives(expected, program, inputs, cores)
    np.testing.assert_array_equal(run_program(read_program(file), inputs), expected)
    if cores:  # the mean would hide a fault in a few pixels
        body = replace(program, layers=program.layers[:-2], numbers=program.numbers[:-2])
        assert_c_gives(run_program(body, inputs), body, inputs, cores)


def test_many_inputs_are_divided_among_processes_and_keep_their_order(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("hwnas.backends.c.toolchain.cores", lambda: 3)
    assert [*map(host_processes, (1, 127, 128, 200, 9000))] == [1, 1, 2, 3, 3]
    graph, rng = lower(Architecture.parse("3x3x2 > plain8k3@8b > dense9")), np.random.default_rng(0)
    inputs = inputs_for(program := program_of(lively(graph, rng)), rng, 200)
    expected = run_program(program, inputs)
    assert len(np.unique(expected, axis=0)) > 190
    with built(library(program, "model")) as build:
        np.testing.assert_array_equal(build.on_host(inputs, SANITIZED), expected)


def random_operators(rng):
    """A few operators whose whole feature map is the output."""

    def pair(*choices):
        first = int(rng.choice(choices))
        return first, first if rng.random() < 0.6 else int(rng.choice(choices))

    made = Foreign([*rng.integers(9, 34, 2), rng.choice([1, 2, 3, 5, 8])], rng)
    tensor = 0
    for _ in range(rng.integers(3, 7)):
        _, height, width, channels = made.shape(tensor)
        kernel, act = pair(1, 2, 3, 3, 3, 4, 5, 5, 7), int(rng.choice([0, 1, 1, 3]))
        is_valid = rng.random() < 0.3 and height >= kernel[0] and width >= kernel[1]
        window = kernel, pair(1, 1, 1, 2, 2, 3) if min(height, width) > 4 else (1, 1), is_valid, act
        match rng.integers(8):
            case 0 | 1:
                tensor = made.conv(tensor, int(rng.integers(1, 40)), *window)
            case 2 | 3:
                tensor = made.depthwise(tensor, 2 if rng.random() < 0.2 else 1, *window)
            case 4:
                name = rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"])
                tensor = made.pool(tensor, name, *window)
            case 5:
                inner = made.depthwise(made.conv(tensor, 3 * channels, (1, 1)), 1, kernel)
                both = rng.permutation([tensor, made.conv(inner, channels, pair(1, 3), act=0)])
                tensor = made.add(*both.tolist(), act)
            case 6:
                widths = rng.integers(0, 4, (3, 2)) * [[1], [1], [rng.random() < 0.3]]
                tensor = made.pad(tensor, *widths.tolist())
                if rng.random() < 0.7:
                    convolve = made.conv if rng.random() < 0.5 else made.depthwise
                    tensor = convolve(tensor, 1, *window)
            case 7:
                name = rng.choice(["RELU", "RELU6"])
                new = made.new_range(1) if name == "RELU" else None
                tensor = made.operator(name, [tensor], made.shape(tensor), new)
    return made


def check(made, cores=CORES[:1]):
    program = read_program(file := made.file())
    inputs = inputs_for(program, made.rng)
    expected = in_tflm(file, inputs)
    np.testing.assert_array_equal(run_program(program, inputs), expected)
    assert_c_gives(expected, program, inputs, cores)
    assert all(CLibrary(core).estimate(program.layers).cycles for core in MACHINES)
    return program, expected


@pytest.mark.parametrize("seed", range(max(10, MODELS // 3)))
def test_random_operators_of_another_converter(seed):
    check(
        random_operators(np.random.default_rng(seed)),
        emulated("m55") if seed % 4 == 3 else CORES[: 1 + (seed % 4 == 0)],
    )


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_each_depthwise_strip(size, stride):
    """A width of 11 takes strips of 4, 2 and 1 columns."""
    made = Foreign([6, 11 * stride, 3])
    made.new_range = lambda activation: ([0.02], -128)
    made.depthwise(0, 1, (size, size), (stride, stride))
    assert len(np.unique(check(made)[1])) > 50


def test_heads_of_every_kind():
    made = Foreign([12, 7, 9])
    rows = made.reshape(made.mean(made.dense(0, 6, act=1), [1], keep=True), 7, 6)
    flat = made.reshape(made.dense(rows, 5, act=3, per_channel=True), 35)
    made.dense(made.dense(flat, 23, per_channel=True, with_bias=False), 17)
    assert len(np.unique(check(made, CORES)[1])) > 17


@pytest.mark.parametrize("beta", [0.05, 1, 30])
def test_softmax(beta):
    made = Foreign([300, 7])
    made.softmax(0, beta)
    assert len(np.unique(check(made)[1])) > 10


@pytest.mark.parametrize(
    ("numbers", "dot", "rescaling"),
    [
        ({}, "dot_paired", "RELU"),
        ({"values": np.full((4, 3, 3, 57), 127), "gain": 0.1}, "dot_paired", "RELU"),  # the most
        ({"values": np.full((4, 3, 3, 58), 127), "gain": 0.1}, "dot8", "RELU"),
        ({"values": np.full((4, 3, 3, 4), -128), "bias": [10**6] * 4}, "dot8", "RELU"),
        ({"bias": [2**31 - 10**7, -(2**30), 2**30, 5], "gain": 1e-4}, "dot_paired", "RELU"),
        (
            {"bias": [2**31 - 1, 0, 0, 0], "values": -np.ones((4, 3, 3, 2)), "gain": 1e-4},
            "dot_paired",
            "ANY",
        ),
        ({"gain": 5000, "values": np.eye(4, 18).reshape(4, 3, 3, 2)}, "dot_paired", "ANY"),
        ({"gain": 1e-12}, "dot_paired", "RELU"),
    ],
)
def test_extreme_numbers_get_the_kernel_that_is_exact_for_them(numbers, dot, rescaling):
    made = Foreign([5, 5, numbers["values"].shape[3] if "values" in numbers else 2], zero=-128)
    made.new_range = lambda activation: ([0.5], -128)
    made.conv(0, 4, **numbers)
    program = read_program(file := made.file())
    ends = [np.full((1, *program.input_shape), end, np.int8) for end in (-128, 127)]
    inputs = np.concatenate([inputs_for(program, made.rng), *ends])
    [packed] = packed_layers(program)
    assert (packed.dot, packed.rescaling) == (dot, rescaling)
    assert_c_gives(in_tflm(file, inputs), program, inputs, CORES)


@pytest.mark.parametrize("scales", [(0.03, 0.03), (0.031, 0.03), (0.5, 0.002), (1e-7, 0.04)])
def test_an_addition_of_every_pair_of_values(scales):
    made = Foreign([256, 256, 2])
    halves = []
    for index, scale in enumerate(scales):  # each picks one channel, unchanged
        made.new_range = lambda activation, scale=scale, index=index: ([scale], 7 - 30 * index)
        halves.append(made.conv(0, 1, (1, 1), act=0, values=np.eye(2)[index].reshape(1, 1, 1, 2), bias=[0]))  # fmt: skip
        weights, bias = made.graph.tensors[-3:-1]
        weights.quantization.scale, bias.quantization.scale = [scale / 0.04], [scale]
    made.new_range = lambda activation: ([max(scales) * 1.3], 11)
    made.add(*halves)
    program, file = read_program(made.file()), made.file()
    inputs = np.stack(np.mgrid[-128:128, -128:128], -1)[None].astype(np.int8)
    assert_c_gives(in_tflm(file, inputs), program, inputs, CORES[:1])


@pytest.fixture(scope="module")
def every_kernel():
    made = Foreign([14, 13, 3])
    tensor = made.conv(made.conv(0, 32), 6, (7, 7))  # too long to be paired
    tensor = made.add(made.depthwise(tensor), made.conv(tensor, 6, act=0))
    tensor = made.pool(made.pad(tensor, (1, 0), (0, 1), (1, 1)), "MAX_POOL_2D")
    tensor = made.operator("RELU", [tensor], made.shape(tensor))
    made.softmax(made.dense(made.mean(made.pool(tensor, "AVERAGE_POOL_2D", (3, 3))), 9))
    program = read_program(made.file())
    halved = replace(program.numbers[0], weights=program.numbers[0].weights >> 4)
    layers = program.layers[0]._replace(bits=4), *program.layers[1:]
    return replace(program, layers=layers, numbers=[halved, *program.numbers[1:]])


def builds():
    """A core, and a level. At -O0 inline assembly has the fewest registers."""
    if IS_LONG:
        return product(
            [core for core in MACHINES if core != "m85"], ["-O0", "-O1", "-O2", "-O3", "-Os"]
        )
    return [("m4", "-O0"), *product(["m0plus", "m4", "m55", "rv32"], ["-O2"])]


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs("clang"))])
@pytest.mark.parametrize(
    ("core", "level"),
    [pytest.param(*one, marks=needs(*MACHINES[one[0]].programs)) for one in builds()],
)
def test_every_kernel_builds_without_a_warning_and_is_exact(every_kernel, compiler, core, level):
    files = library(every_kernel, "model", core=core)
    inputs = inputs_for(every_kernel, np.random.default_rng(0))
    assert sum(path.endswith(".c") and "/" not in path for path in files) == (
        12 if core == "m55" else 15
    )
    expected, options = run_program(every_kernel, inputs), (*STRICT, *[level] * (level != "-O2"))
    with built(files) as build:
        if (core, level) == ("m4", "-O2") or (IS_LONG and core in ("m4", "m55")):
            np.testing.assert_array_equal(
                build.on_host(inputs, [compiler, *STRICT, level]), expected
            )
        if compiler == "clang":
            with_clang(build)
        np.testing.assert_array_equal(build.emulated(inputs, core, *options).outputs, expected)


@needs_emulator
@pytest.mark.parametrize("halves", [0, 1])
def test_the_assembly_runs_wherever_the_linker_puts_it(every_kernel, halves):
    """With -Os, code need not begin on a word."""
    files = library(every_kernel, "model")
    for before in ("convolution_dot3", "convolution_dot7", "convolution_dot_o"):
        files[f"model_{before}.c"] = f'__asm__(".text\\n.p2align 2\\n.fill {halves}, 2");'.encode()
    inputs = inputs_for(every_kernel, np.random.default_rng(0), 1)
    with built(dict(sorted(files.items()))) as build:
        found = build.emulated(inputs, "m4", "-Os").outputs
    np.testing.assert_array_equal(found, run_program(every_kernel, inputs))


TRAP = b"""int __real_main(void);
int __wrap_main(void) { *(volatile int *)0xe000ed14 |= 8; return __real_main(); }
"""


@needs_emulator
def test_without_unaligned_reads_the_tuned_kernels_still_run(every_kernel):
    """The core is set to trap them."""
    inputs = inputs_for(every_kernel, np.random.default_rng(0), 1)
    with built(files := library(every_kernel, "model")) as build:
        usual = build.emulated(inputs, "m4")
    with built(files | {"trap.c": TRAP}) as build:
        with pytest.raises(HwnasError, match="raised a fault"):
            build.emulated(inputs, "m4", "-Wl,--wrap=main")
        aligned = build.emulated(inputs, "m4", "-Wl,--wrap=main", "-mno-unaligned-access")
    np.testing.assert_array_equal(aligned.outputs, run_program(every_kernel, inputs))
    assert aligned.instructions < 1.2 * usual.instructions


def test_the_product_of_a_core_without_a_long_multiply():
    program = read_program((made := random_operators(np.random.default_rng(3))).file())
    inputs = inputs_for(program, made.rng)
    compiler = *SANITIZED, "-DMODEL_NO_LONG_MULTIPLY"
    assert_c_gives(run_program(program, inputs), program, inputs, compiler=compiler)


@pytest.mark.parametrize("name", ["resnet8", "dscnn"])
def test_mlperf_tinys_files(name, shared_data):
    file = (shared_data / f"models/{name}_int8.tflite").read_bytes()
    inputs = inputs_for(program := read_program(file), np.random.default_rng(0)) // 8
    assert_c_gives(in_tflm(file, inputs), program, inputs, CORES[:1])

"""The waits for flash and the loader's time, against simulations that share no code with them."""

from collections import OrderedDict, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.architecture import Architecture, FrontEnd, Shape
from hwnas.architecture.graph import lower
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.library import library
from hwnas.backends.c.schedule import schedule
from hwnas.backends.c.toolchain import built
from hwnas.backends.flash import INSTANT, Flash
from hwnas.backends.integer_model import untrained
from hwnas.backends.loading import loader_instructions
from hwnas.backends.program import program_of
from hwnas.backends.reference import run_program
from hwnas.targets import Board, esp32
from hwnas.targets.flashes import RP2350, STM32L4R5
from tests.backends.firmware import SANITIZED, STRICT, inputs_for, lively, needs, needs_emulator
from tools.benchmarks.caches import NETWORKS
from tools.benchmarks.firmware import loading
from tools.benchmarks.testbeds.cache_simulation import simulated

WIDE = lower(
    Architecture.parse(
        "7x5x3 > plain67k3@8b > plain83k3@4b > plain290k1@8b > plain71k1@8b > dense4"
    )
)


def missed_in_a_second_turn(lines, sets, ways):
    cache = defaultdict(OrderedDict)
    for _ in range(2):
        misses = 0
        for line in lines:
            own = cache[line % sets]
            misses += own.pop(line, True)
            own[line] = False
            if len(own) > ways:
                own.popitem(last=False)
    return misses


@pytest.mark.parametrize("ways", [2, 4])
@pytest.mark.parametrize(("constants", "code"), [(9, 5), (22, 5), (30, 11), (37, 0), (70, 3)])
def test_a_loops_misses_are_their_mean_over_where_its_code_lies(constants, code, ways):
    sets = 32 // ways
    misses = [
        missed_in_a_second_turn([*range(constants), *range(at, at + code)], sets, ways)
        for at in range(1000, 1000 + sets)
    ]
    flash = Flash(8, 50, 32 * 8, ways=ways)
    assert flash.loop_cycles(8 * constants, 8 * code) == pytest.approx(50 * np.mean(misses))


@needs("gcc")
@needs_emulator
def test_many_tiles_at_once_are_exact_in_their_arena():
    """The layers are padded, packed and in place, with a short last tile and odd counts."""
    program = program_of(lively(WIDE[:-2], rng := np.random.default_rng(0)))
    plan, inputs = schedule(program.layers, RP2350), inputs_for(program, rng, 2)
    assert [stage.tiles > 1 for stage in plan.stages] == [False, True, True, True]
    assert plan.stages[-1].replaces and plan.stages[-1].filters < 32
    expected = run_program(program, inputs)
    assert len(np.unique(expected)) > 50
    with built(library(program, "model", flash=RP2350)) as build:
        np.testing.assert_array_equal(build.on_host(inputs, SANITIZED), expected)
        for core in ("m4", "m0plus"):
            np.testing.assert_array_equal(build.emulated(inputs, core, *STRICT).outputs, expected)


@needs("gcc")
@needs_emulator
@pytest.mark.parametrize(
    ("flash", "planned_for", "slowdown"),
    [(RP2350, RP2350, (1, 1.45)), (RP2350, INSTANT, (2.5, 4)), (STM32L4R5, STM32L4R5, (1.1, 1.25))],
)
def test_the_waits_are_those_of_the_emulators_trace(flash, planned_for, slowdown):
    program = program_of(lively(WIDE, np.random.default_rng(0)))
    instructions, misses = simulated(program, "m4", flash, planned_for)
    waits = misses * flash.wait_cycles
    assert schedule(WIDE, planned_for).wait_cycles(flash) == pytest.approx(waits, rel=0.15)
    assert slowdown[0] < 1 + waits / (1.42 * instructions) < slowdown[1]


def test_only_a_slow_flash_changes_the_plan():
    graph = lower(NETWORKS["A wide ResNet"])
    plain = CLibrary().estimate(graph)
    for name in ("nrf52840", "stm32l4r5zi", "stm32h743zi", "teensy-4.1"):
        assert Board(name, runtime="c").back_end().estimate(graph).ram_bytes == plain.ram_bytes
    assert Board("pico-2", runtime="c").back_end().estimate(graph).ram_bytes > plain.ram_bytes


def test_past_the_limit_the_price_the_card_and_the_c_take_the_small_plan():
    network = Architecture.parse("8x8x64 > plain64k3@8b > dense2")
    model, board = untrained(graph := lower(network)), Board("pico-2", runtime="c")
    small, large = (schedule(graph, flash).arena_bytes for flash in (INSTANT, RP2350))
    times = []
    for limit, arena in ((large, large), (large - 1, small)):
        target = board.within({"ram_kb": limit / 1024})
        costs, backend = target.costs(network), target.back_end()
        assert costs["ram_kb"] * 1024 == backend.describe(model)["c"]["arena_bytes"] == arena
        assert f"ARENA_BYTES {arena}\n".encode() in backend.files(model, {})["c/model.h"]
        times.append(costs["latency_ms"])
    assert times[1] > 2 * times[0]
    with_sensor = replace(network, front_end=FrontEnd(50, 8, 3))
    usual = board.costs(with_sensor)["ram_kb"]
    lean = board.within({"ram_kb": usual - 0.01}).costs(with_sensor)["ram_kb"]
    assert (usual - lean) * 1024 == large - small > 0


@pytest.mark.parametrize(
    ("name", "block", "weights_read"),
    [
        ("esp32-s3", "plain48k1", 256 * 48),
        ("esp32-s3", "plain256k1", 256 * 256 * 2),
        ("esp32-s3", "plain32k3", 256 * 32 * 9 * 16),
        ("esp32", "plain256k1", 256 * 256 * 16),
    ],
)
def test_an_esp32_waits_for_its_weights(name, block, weights_read):
    network, board = Architecture.parse(f"4x4x256 > {block}@8b > dense2"), Board(name)
    working = esp32.cycles(lower(network), board.specification.core, True) + 4096 * 190 * 1.42
    waits = board.costs(network)["latency_ms"] * 240e3 - working
    assert waits == pytest.approx(weights_read / 32 * 252, rel=0.12)


def test_an_esp32s_stream_is_paced_by_its_projects_runtime():
    network = Architecture.parse("1x49x40 > plain48k3@8b > plain48k3@8b > dense2")
    network = replace(network, front_end=FrontEnd(16000, 16000, 1, 512, 320, 40))
    board, own = Board("esp32-s3"), Board("mine", "lx7", 240, 320, 8192)
    decision_ms = board.stream_time(network).decision_ms
    assert decision_ms < board.costs(network)["latency_ms"]
    assert 2 * decision_ms < own.stream_time(network).decision_ms


def test_values_are_not_resized_from_a_frame():
    picture = Architecture.parse("16x16x1 > plain4k3@8b > dense2")
    stored = replace(picture, task=replace(picture.task, is_values=True)).as_data()
    values, board = Architecture.from_data(stored), Board("nano33ble", runtime="c")
    running = board.back_end().estimate(lower(values)).cycles
    assert board.costs(values)["latency_ms"] * 64e3 == pytest.approx(running + 256 * 190 * 1.42)
    assert Board("openmv-h7").costs(picture) == Board("openmv-h7", frame=(320, 240)).costs(picture)


def test_resnet_8_is_no_faster_than_its_best_published_time():
    assert 165.1 < Board("stm32l4r5zi", runtime="c").costs(NETWORKS["ResNet-8"])["latency_ms"] < 200


def test_tflm_reads_a_wide_convolution_again_through_a_serial_flash():
    network = Architecture.parse("8x8x64 > plain64k3@8b > dense2")
    serial, on_chip = Board("rp2350"), Board("mine", "m33", 150, 520, 4096)
    extra_ms = serial.costs(network)["latency_ms"] - on_chip.costs(network)["latency_ms"]
    assert extra_ms == pytest.approx(32 * 64 * 64 * 9 / 8 * 84 / 150_000, rel=0.1)


@needs_emulator
@pytest.mark.parametrize("core", ["m4", "m0plus"])
def test_the_loaders_instructions(core):
    predicted = loader_instructions(Shape(32, 32, 3), (120, 90), core)
    assert predicted == pytest.approx(loading(120, 90, core), rel=0.15)


def test_the_time_holds_the_loading_of_the_boards_own_frame():
    def ms(name, text="32x32x3 > plain4k3@8b > dense2", **keys):
        return Board(name, runtime="c", **keys).costs(Architecture.parse(text))["latency_ms"]

    assert ms("nano-33-ble-sense") == ms("nrf52840", frame=(160, 120)) > ms("nrf52840") + 12
    with pytest.raises(HwnasError, match="frame is for pictures"):
        ms("nrf52840", "1x50x6 > plain4k3@8b > dense2", frame=(160, 120))
    with pytest.raises(HwnasError, match="1 to 8,192 pixels"):
        ms("nrf52840", frame=(0, 120))

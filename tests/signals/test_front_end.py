"""The twins against floating point, and the C against the twins."""

import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import get_window

from hwnas.architecture import FrontEnd, TaskShape
from hwnas.architecture.graph import Op, lower
from hwnas.backends import front_end as costs
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.cores import ARM_COMPILER, EMULATOR, rates
from hwnas.backends.integer_model import Affine
from hwnas.backends.log_mel import log_mel, most_bands
from hwnas.backends.program import Numbers, Program, program_of
from hwnas.backends.reference import run_program
from hwnas.backends.tflm import c_source
from hwnas.backends.tflm.file import serialize
from hwnas.data.sensors.kind import Sensors
from hwnas.data.signals.listening import decided_windows, events_in, leads_in
from hwnas.data.sounds.kind import Sounds
from hwnas.runs.threshold import Events, Threshold
from hwnas.spaces import Edge
from tests.backends.firmware import (
    SANITIZED,
    STRICT,
    assert_c_gives,
    emulated,
    in_tflm,
    inputs_for,
    lively,
    needs,
    needs_emulator,
)

USUAL = FrontEnd(16000, 16000, 1, 512, 320, 40)
SOUNDS = [
    replace(USUAL, samples=2000),
    FrontEnd(8000, 900, 1, 199, 199, 24),
    FrontEnd(48000, 4000, 1, 2048, 700, 128),
    FrontEnd(1000, 100, 1, 16, 5, 2),
]
SENSOR = FrontEnd(62.5, 20, 3)
CORES = ("m4", "m0plus") if shutil.which(ARM_COMPILER) and shutil.which(EMULATOR) else ()


def kind_of(front_end):
    if front_end.bands:
        return Sounds([front_end], np.zeros((1, 1), np.int16))
    return Sensors([front_end], None, ['a "x"', "b*/", "ü"], [0.1, -3e4, 0], [40, 0.013, 1e9])


def extreme_sounds(count, rng):
    steps = np.arange(count)
    squares = [np.where(steps // period % 2, 32767, -32768) for period in (1, 2, 3, 7, 64)]
    tones = [32767 * np.sin(steps * step) for step in (0.01, np.pi / 4, np.pi / 2, 3.0)]
    noises = [rng.integers(-top, top, count) for top in (1, 2, 40, 3000, 32768)]
    ends = [0 * steps, 0 * steps - 32768, (steps % 97 == 5) * 65535 - 32768, steps % 211 == 0]
    signs = np.where(rng.random(count) < 0.5, 32767, -32768)
    return np.array([*squares, *tones, *noises, *ends, signs]).astype(np.int16)[..., None]


def extreme_values(count, rng):
    usual = rng.normal([0, -3e4, 0], [2, 9000, 1e-7], (6, count, 3))
    halves = np.array([0.1, -3e4, 0]) + (rng.integers(-130, 130, (count, 3)) + 0.5) / [
        40,
        0.013,
        1e9,
    ]
    odd = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, 0], (count, 3))
    return np.array([*usual, halves, odd], np.float32)


def card_for(kind, shape, classes, rules=None):
    rules = rules or Events(10, 1, 1, 0, [0], 1.0)
    threshold = Threshold(10, 0.1, 0.9, "too_few", 1, 29, rules)
    tensor = asdict(Affine(1.0, 0))
    return {
        "input": {"shape": [*shape], "resize": "stretch", **kind.contract(shape), **tensor},
        "output": tensor, "classes": [*map(str, range(classes))], "sure": threshold.for_card(),
        "task": {"name": "classify"},
    }  # fmt: skip


def echo(shape):
    """A program whose output is its input."""
    layer, one = Op("pad", (0,), shape, shape), Affine(1.0, 0)
    return Program((layer,), [Numbers((0,), 0, (-128, 127))], shape, one, one)


@given(st.integers(0, 99), st.sampled_from([30, 1000, 8000]), st.sampled_from([USUAL, SOUNDS[1]]))
def test_levels_are_those_of_a_floating_point_spectrogram(seed, loudness, front_end):
    rate, frame, size = front_end.rate, front_end.frame, 512 if front_end is USUAL else 256
    samples = np.random.default_rng(seed).normal(500, loudness, frame).clip(-3e4, 3e4).round()
    window = get_window("hann", 2 * frame)[1::2]
    power = abs(np.fft.rfft((samples - samples.mean()) * window, size)) ** 2
    mels = np.linspace(
        *2595 * np.log10(1 + np.array([60, 0.475 * rate]) / 700), front_end.bands + 2
    )
    hertz, bins = 700 * (10 ** (mels / 2595) - 1), np.arange(len(power)) * rate / size
    bands = [np.interp(bins, hertz[i : i + 3], [0, 1, 0]) @ power for i in range(front_end.bands)]
    wanted = 127 + 8 * np.log2(np.array(bands) / (32768 * frame / 4) ** 2)
    [[found]] = log_mel(front_end, samples.astype(np.int16)[None])
    assert abs(found - wanted.clip(-128)).max() < 2


def test_twice_the_loudness_is_sixteen_levels_and_silence_is_the_lowest():
    noise = np.random.default_rng(0).integers(-4000, 4000, (1, 2000)).astype(np.int16)
    assert abs(log_mel(USUAL, 2 * noise) - log_mel(USUAL, noise).astype(int) - 16).max() <= 1
    assert (log_mel(USUAL, 0 * noise + 77) == -128).all()


@pytest.mark.parametrize("front_end", [USUAL, *SOUNDS[1:]])
def test_the_most_bands_each_hear_something(front_end):
    front_end = replace(front_end, bands=min(128, most_bands(front_end)))
    noise = np.random.default_rng(0).integers(-9000, 9000, (9, front_end.frame)).astype(np.int16)
    assert log_mel(front_end, noise).max(axis=(0, 1)).min() > -50


def test_sensor_levels_round_and_saturate():
    values = np.array([[1.0], [1.26], [0.74], [99], [-99], [np.nan]], np.float32)
    assert costs.scaled(values, [1.0], [10.0])[:, 0].tolist() == [0, 3, -3, 127, -127, 0]


@needs("gcc")
@pytest.mark.parametrize("number", range(5))
def test_the_c_equals_its_twin_on_random_and_extreme_signals(number):
    front_end, rng = [*SOUNDS, SENSOR][number], np.random.default_rng(number)
    kind, shape = kind_of(front_end), front_end.plane if number % 2 else front_end.row
    windows = (extreme_sounds if front_end.bands else extreme_values)(front_end.samples, rng)
    expected = kind.inputs(windows, shape).reshape(len(windows), -1)
    with built(library(echo(shape), "model", card_for(kind, shape, shape.elements))) as build:
        np.testing.assert_array_equal(build.on_host(windows, SANITIZED), expected)
        for core in CORES if number in (0, 4) else CORES[:1]:
            np.testing.assert_array_equal(build.emulated(windows, core, *STRICT).outputs, expected)


def network_for(front_end, seed, classes=4):
    rng, task = np.random.default_rng(seed), TaskShape(front_end.row, classes)
    space = Edge(widths=[[4, 8], [8, 12]], bits=[4, 8]).for_front_ends(task, [front_end])
    architecture = space.architecture(space.sample(rng), task)
    return replace(lively(lower(architecture), rng), front_end=front_end), rng


@needs("gcc")
@pytest.mark.parametrize("seed", range(4))
def test_a_random_network_for_signals_runs_alike_in_c_and_tflite_micro(seed):
    model, rng = network_for(replace(USUAL, samples=6000, bands=20) if seed else SENSOR, seed)
    inputs = inputs_for(program := program_of(model), rng, 2)
    assert_c_gives(in_tflm(serialize(model), inputs), program, inputs, CORES[: seed % 2])


@needs_emulator
@pytest.mark.parametrize("core", emulated("m4", "m0plus", "rv32"))
@pytest.mark.parametrize(
    "front_end", [replace(USUAL, samples=3000), SENSOR], ids=["sound", "sensor"]
)
def test_the_price_holds_the_front_end(front_end, core):
    (model, rng), kind = network_for(front_end, 1), kind_of(front_end)
    shape, facts = model.graph[0].input_shape, CLibrary(core).describe(model)["c"]
    files = library(program_of(model), "model", card_for(kind, shape, 4))
    windows = (extreme_sounds if front_end.bands else extreme_values)(front_end.samples, rng)
    with built(files) as build:
        run = build.emulated(windows[12:13] if front_end.bands else windows[:1], core)
    assert f"MODEL_ARENA_BYTES {facts['arena_bytes']}\n" in files["model.h"].decode()
    # The price allows for the loaders of pictures, and another compiler's code may be a tenth less.
    spare = rates(core, "code_bytes")["rest"] + 0.1 * run.code_bytes
    assert run.flash_bytes <= facts["flash_bytes"] <= run.flash_bytes + spare
    predicted = costs.instructions(front_end, core)
    assert run.load_instructions == pytest.approx(predicted, rel=0.15)
    assert core != "m4" or run.load_instructions <= 36_000 * front_end.frames


STREAM = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
static model_stream stream;
static model_sample samples[MODEL_STREAM_SAMPLES * MODEL_CHANNELS];
int main(void) {
  FILE *const in = fopen("inputs", "rb"), *const out = fopen("events", "w");
  void *const arena = malloc(MODEL_ARENA_BYTES);
  size_t count, done = 0, row = MODEL_CHANNELS * sizeof *samples;
  model_stream_reset(&stream);
#ifdef MARGIN
  stream.margin = MARGIN;
#endif
  while ((count = fread(samples, row, 1 + done % MODEL_STREAM_SAMPLES, in))) {
    const int event = model_stream_push(&stream, arena, samples, (int)count);
    done += count;
    if (event >= 0) fprintf(out, "%d %d %d\\n", event, (int)(done - count), (int)done);
  }
  fprintf(out, "%d %d %d\\n", (int)sizeof stream, stream.scores[0], stream.scores[1]);
  free(arena);
  return fclose(in) || fclose(out);
}
"""


@needs("gcc")
@pytest.mark.parametrize(("front_end", "seed"), [(SOUNDS[0], 3), (SOUNDS[1], 2), (SENSOR, 0)])
def test_a_stream_gives_the_events_of_whole_windows(front_end, seed):
    kind, rng = kind_of(front_end), np.random.default_rng(seed)
    shape = front_end.plane if seed == 3 else front_end.row
    parts = (extreme_sounds if front_end.bands else extreme_values)(front_end.samples, rng)
    samples = np.concatenate(parts[rng.integers(len(parts), size=40)])
    rules, program = Events(3, 2, 2, 1, [1], 1.0), echo(shape)
    step = rules.step * front_end.hop
    starts = range(
        0, len(samples) - front_end.frame - (front_end.frames - 1) * front_end.hop + 1, step
    )
    padded = np.concatenate([samples, samples[: front_end.hop]])
    whole = kind.inputs(np.array([padded[s : s + front_end.samples] for s in starts]), shape)
    np.testing.assert_array_equal(decided_windows(kind, samples, shape, rules.step).images(), whole)
    logits = run_program(program, whole)
    expected = [one for one in events_in(leads_in(logits), rules) if one.reported < len(logits)]
    stored = rules if seed else replace(rules, margin=200)  # which the firmware then overrules
    with built(library(program, "model", card_for(kind, shape, shape.elements, stored))) as build:
        (build.folder / "stream.c").write_text("#define MARGIN 3\n" * (not seed) + STREAM)
        build.tool(*SANITIZED, *build.objects(SANITIZED, "stream.c"), "-o", "stream")
        samples.tofile(build.folder / "inputs")
        build.tool(str(build.folder / "stream"))
        *found, (size, *scores) = np.loadtxt(build.folder / "events", int, ndmin=2).tolist()
    assert len(expected) > 3 and [row[0] for row in found] == [one.label for one in expected]
    first = front_end.frame + (front_end.frames - 1) * front_end.hop
    for (_, before, after), event in zip(found, expected, strict=True):
        assert before < first + event.reported * step <= after
    smoothed = 16 * logits[-12:, :2].T @ 0.5 ** np.arange(12, 0, -1)
    assert abs(scores - smoothed).max() < 3
    assert size <= costs.stream_bytes(front_end, shape.elements)


def test_an_event_is_reported_once_at_its_peak():
    rules = Events(margin=2, step=1, patience=2, hold=1, quiet=[0], per_hour=1)
    leads = [
        (0, 99),
        (2, 40),
        (1, 60),
        (1, 90),
        (1, 80),
        (1, 70),
        (1, 99),
        (1, 20),
        (1, 50),
        (1, 9),
    ]
    assert [*events_in(leads, rules)] == [(1, 3, 5)]
    assert [*events_in([*leads, (1, 40)], rules)] == [(1, 3, 5), (1, 10, 11)]
    assert not [*events_in(leads, replace(rules, margin=7))]


@needs("g++")
@pytest.mark.parametrize("front_end", [SOUNDS[0], SENSOR], ids=["sound", "sensor"])
def test_the_loader_for_tflite_micro_compiles_under_a_name(front_end):
    model, _ = network_for(front_end, 0)
    card = card_for(kind_of(front_end), model.graph[0].input_shape, 4)
    card |= {"kernels": [], "device_arena_bytes": 1, "flash_bytes": 1}
    texts = c_source.sources(card, model.graph, b"x", "door")
    with built({path: text.encode() for path, text in texts.items()}, "door") as build:
        build.tool("g++", "-Wall", "-Wextra", "-Werror", "-c", "door.cc")
    assert "void door_load_" in texts["door.cc"] and "model_frame" not in texts["door.cc"]

"""A stream that keeps its layers' state gives the outputs of whole windows, for less work."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hwnas import HwnasError
from hwnas.architecture import Architecture, Block, FrontEnd, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.c.columns import by_columns
from hwnas.backends.c.kernel_sets import kernels_for
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.program import program_of
from hwnas.backends.projects.interpreted import interpreted_library
from hwnas.backends.reference import run_program
from hwnas.backends.tflm.file import serialize
from hwnas.networks.quantized_model import MODEL
from hwnas.pipeline.real_time import for_stream
from hwnas.runs.threshold import Events
from hwnas.spaces import Edge
from hwnas.targets import Board
from tests.backends.firmware import (
    EVERY_KIND,
    IS_LONG,
    MODELS,
    SANITIZED,
    STRICT,
    in_tflm,
    lively,
    needs,
)
from tests.signals.test_front_end import USUAL, card_for, kind_of

SOUND, SENSOR = FrontEnd(4000, 1600, 1, 64, 32, 12), FrontEnd(50, 125, 3)
OUTPUTS = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
int main(void) {
  FILE *const in = fopen("inputs", "rb"), *const out = fopen("outputs", "wb");
  model_stream *const stream = malloc(sizeof *stream);
  void *const arena = malloc(MODEL_ARENA_BYTES);
  model_sample samples[MODEL_HOP_SAMPLES * MODEL_CHANNELS];
  memset(stream, 0x5a, sizeof *stream);
  model_stream_reset(stream);
  for (int i = 0; fread(samples, sizeof samples, 1, in); ++i) {
    memset(arena, i, MODEL_ARENA_BYTES); /* between pushes, it is the application's */
    model_stream_push(stream, arena, samples, MODEL_HOP_SAMPLES);
    if (stream->output) fwrite(stream->output, MODEL_CLASSES, 1, out);
    model_stream_push(stream, arena, samples, 0);
    if (stream->output) return 1;
  }
  const int32_t size = sizeof *stream;
  fwrite(&size, sizeof size, 1, out);
  free(arena), free(stream);
  return fclose(in) || fclose(out);
}
"""


def unpadded(kind, channels, kernel, stride=1, height=1, **others):
    heights = {"kernel_height": height, "stride_height": min(height, 2)}
    return Block(kind, channels, kernel, stride, padding="valid_width", **heights, **others)


def network(front_end, shape, *blocks, head="pooled"):
    return Architecture(blocks, TaskShape(shape, 4, head), front_end)


BY_HAND = [
    network(
        SOUND, SOUND.plane,
        unpadded("plain", 5, 3, 2, height=3),
        unpadded("inverted", 5, 3, skip=True, expansion=2, bits=4),
        unpadded("residual", 6, 2, height=3, skip=True),
        Block("separable", 8, 3, 2),
    ),
    network(  # Its first layer leaves a column unread, and it has no head.
        SENSOR, SENSOR.row,
        unpadded("separable", 7, 4, 2),
        unpadded("plain", 6, 2, pool="max"),
        unpadded("residual", 8, 3, 3, skip=True),
        head="grid",
    ),
]  # fmt: skip


def kept_space(front_end):
    space = Edge(widths=[[4, 7], [8, 10], [8]], stem_widths=[3, 4], bits=[4, 8], kernels=[1, 3, 5])
    return space.for_front_ends(TaskShape(front_end.row, 4), [front_end]).for_kept_state()


def at_random(front_end, rng):
    space = kept_space(front_end)
    while True:
        found = space.architecture(space.sample(rng), TaskShape(front_end.row, 4))
        if by_columns(lower(found), front_end):
            return found


def card_with(architecture, step):
    kind, rules = kind_of(architecture.front_end), Events(9, step, 1, 0, [], 1.0)
    classes = lower(architecture)[-1].shape.elements
    return card_for(kind, architecture.task.input_shape, classes, rules)


def recording(front_end, rng):
    count = 4 * front_end.samples
    if not front_end.bands:
        return rng.normal([0, -3e4, 0], [2, 5000, 6e-8], (count, 3)).astype(np.float32)
    loudness = np.repeat(np.exp(rng.uniform(0, 9, count // 32)), 32)
    return (rng.normal(size=count) * loudness).astype(np.int16)[:, None]


def distinct_outputs(model, inputs):
    return len({*map(tuple, run_program(program_of(model), inputs))})


@needs("gcc")
@pytest.mark.parametrize("number", range(MODELS if IS_LONG else 3))
def test_each_decision_has_the_output_of_its_whole_window(number):
    rng = np.random.default_rng(number)
    chosen = BY_HAND[number] if number < 2 else at_random([SOUND, SENSOR][number % 2], rng)
    graph, own = lower(chosen), chosen.front_end
    steps = by_columns(graph, own).steps
    step, samples = steps[number % 2 % len(steps)], recording(own, rng)
    inputs = kind_of(own).decided_inputs(samples, chosen.task.input_shape, step)
    models = [replace(lively(graph, rng), front_end=own) for _ in range(12)]
    model = max(models, key=lambda one: distinct_outputs(one, inputs))  # not a saturated one
    assert number > 1 or distinct_outputs(model, inputs) > len(inputs) / 2
    expected = run_program(program := program_of(model), inputs)
    np.testing.assert_array_equal(in_tflm(serialize(model), inputs[:2]), expected[:2])
    cores = EVERY_KIND if IS_LONG else EVERY_KIND[number::2] * (number < 2)
    for planned_on in ("m4", "m55") if IS_LONG or number < 2 else ("m4",):
        files = library(program, "model", card_with(chosen, step), core=planned_on)
        assert b"#define MODEL_KEPT_BYTES" in files["model.h"]
        with built(files) as build:
            (build.folder / "outputs.c").write_text(OUTPUTS)
            build.tool(*SANITIZED, *build.objects(SANITIZED, "outputs.c"), "-o", "stream")
            samples.tofile(build.folder / "inputs")
            build.tool(str(build.folder / "stream"))
            found = np.fromfile(build.folder / "outputs", np.int8)
            np.testing.assert_array_equal(found[:-4].reshape(expected.shape), expected)
            for core in (core for core in cores if kernels_for(core).planned_on == planned_on):
                # The harness fails unless a stream of these samples ends in the same output.
                run = build.emulated(samples[None, : own.samples], core, *STRICT)
                np.testing.assert_array_equal(run.outputs, expected[:1])
                assert run.period_instructions
                assert run.flash_bytes <= CLibrary(core).describe(model)["c"]["flash_bytes"]
        facts = CLibrary(planned_on).describe(model)["c"]
        assert found[-4:].view(np.int32)[0] <= facts["stream_bytes"]
        assert f"MODEL_ARENA_BYTES {facts['arena_bytes']}\n" in files["model.h"].decode()


@needs("gcc")
def test_the_harness_notices_a_stream_that_forgets():
    chosen, rng = BY_HAND[0], np.random.default_rng(0)
    step = by_columns(graph := lower(chosen), SOUND).frames
    files = library(program_of(lively(graph, rng)), "model", card_with(chosen, step))
    files["model.c"] = files["model.c"].replace(b"model_copy(kept, to + new", b"model_copy(kept, to + 0 * new")  # fmt: skip
    with built(files) as build, pytest.raises(HwnasError, match="stream differs from the whole"):
        build.on_host(recording(SOUND, rng)[None, : SOUND.samples], SANITIZED)


def test_the_columns_by_hand():
    first, second = unpadded("plain", 8, 3, 2), unpadded("plain", 6, 5)
    graph = lower(network(USUAL, USUAL.row, first, second, Block("plain", 4, 3, kernel_height=1)))
    columns = by_columns(graph, USUAL)
    assert (columns.frames, [*columns.steps]) == (8, [8, 16, 24])  # four new columns fill a tile
    assert [(op.kind, op.input_shape.width, op.shape.width) for op in columns.layers] == [
        ("pad", 8, 9), ("conv", 9, 4), ("pad", 4, 8), ("conv", 8, 4), ("pad", 4, 20),
        ("conv", 20, 20), ("global_pool", 20, 1), ("dense", 1, 1),
    ]  # fmt: skip
    assert (columns.head, columns.kept_bytes) == (5, 1 * 40 + 4 * 8 + 16 * 6)
    padded = lower(network(USUAL, USUAL.row, replace(first, padding="same"), second))
    assert by_columns(padded, USUAL) is None
    with pytest.raises(HwnasError, match="unpadded kernel 50 wide does not fit"):
        lower(network(USUAL, USUAL.row, unpadded("plain", 8, 50)))


def test_whole_windows_run_at_any_other_step_and_in_tflite_micro():
    chosen = BY_HAND[0]
    step = by_columns(graph := lower(chosen), SOUND).frames
    program = program_of(lively(graph, np.random.default_rng(0)))
    whole = library(program, "ear", card_with(chosen, step + 1))
    assert b"ear_run_columns" not in whole["ear.h"] + whole["ear.c"]
    card = card_with(chosen, step) | {"device_arena_bytes": 9, "operators": [], "kernels": []}
    kept = library(program, "ear", card)
    interpreted = interpreted_library(kept, b"x", card, "ear")["ear.h"]
    assert b"#define EAR_KEPT_BYTES" in kept["ear.h"] and b"#define EAR_KEPT" not in interpreted
    assert b"ear_run_columns" not in interpreted and b"ear_stream_push" in interpreted


@pytest.mark.parametrize(
    "front_end", [USUAL, replace(USUAL, samples=4000), SENSOR, FrontEnd(9, 4), FrontEnd(50, 500)]
)
def test_no_network_of_the_space_leaves_a_frame_unread(front_end):
    space, rng = kept_space(front_end), np.random.default_rng(0)
    for _ in range(60):
        graph = lower(space.architecture(space.sample(rng), TaskShape(front_end.row, 4)))
        for op in (op for op in graph if op.kernel[1] >= op.stride[1] and not op.is_flat):
            reach = (op.shape.width - 1) * op.stride[1] + op.kernel[1] - op.padding[1]
            assert reach >= op.input_shape.width


def test_only_the_c_librarys_stream_gets_the_unpadded_form_and_is_priced_for_it():
    task, board = TaskShape(USUAL.row, 4), Board("nrf52840", runtime="c")
    space = Edge().for_front_ends(task, [USUAL])
    for other in (Board("esp32-s3"), Board("nrf52840", runtime="c", stream_percent=None)):
        assert for_stream(space, other, None) is space
    motion = FrontEnd(50, 128, 3)
    slow = Edge().for_front_ends(TaskShape(motion.row, 4), [motion])
    assert for_stream(slow, board, None) is slow
    [earlier] = Path(__file__).parents[1].glob(f"released/0.5.0/sounds-run/trained/*/{MODEL}")
    assert for_stream(space, board, earlier) is space  # or its weights would not fit
    knobs = space.ranked_starts()[0]
    padded, kept = (
        one.architecture(knobs, task) for one in (space, for_stream(space, board, None))
    )
    assert board.stream_time(padded).kept is None
    time = board.stream_time(kept)
    assert time.pace.core_percent < 0.6 * replace(time, kept=None).pace.core_percent
    facts = board.back_end().describe(
        replace(lively(lower(kept), np.random.default_rng(0)), front_end=USUAL)
    )["c"]
    costs = board.costs(kept)
    assert costs["flash_kb"] * 1024 == facts["flash_bytes"]
    assert costs["ram_kb"] * 1024 >= facts["arena_bytes"] + facts["stream_bytes"]

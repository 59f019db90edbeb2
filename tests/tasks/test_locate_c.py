"""`model_objects` and the OpenMV script decode heat maps as Python does."""

import subprocess
import textwrap
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.toolchain import built
from hwnas.backends.firmware import macros
from hwnas.backends.integer_model import Affine, untrained
from hwnas.backends.program import program_of
from hwnas.backends.tflm.backend import Tflm
from hwnas.tasks.locate.decoding import Grid, confidence_at
from hwnas.tasks.locate.promise import output_from
from tests.backends.firmware import SANITIZED, STRICT, emulated, needs

pytestmark = needs("gcc", "g++")
OUTPUT, LEVEL, MOST, CLASSES = Affine(0.0625, -20), 10, 12, ["a", 'b "%s', "ç"]
PRIOR = -output_from(60, OUTPUT)
GRIDS = [Grid(6, 9, 3, [[1, 1], [3, 2], [1, 4]], True), Grid(5, 7, 1, [[1, 1]] * 3, False)]
OBJECT = np.dtype([("label", "<i4"), ("place", "<f4", 2), ("confidence", "<f4"), ("heat", "<i4")])
# In place of a run of the network, the harness decodes each input. The count follows the objects.
HARNESS = f"""
#include "model.h"
static int8_t heat[MODEL_CLASSES];
static model_object found[{MOST}];
static struct {{ model_object found[{MOST}]; int count[5]; }} all;
static const int8_t *decoded(void) {{
  all.count[0] = model_objects(heat, all.found, {MOST});
  all.count[1] = model_objects(heat, found, {MOST}) + model_objects(heat, found + {MOST}, 0);
  all.count[2] = model_count(all.found, all.count[0], -1);
  all.count[3] = model_count(all.found, all.count[0], 1);
  return (const int8_t *)&all;
}}
#undef MODEL_CLASSES
#define MODEL_CLASSES sizeof all
#define model_run(arena) decoded()
#define EXAMPLE(arena) heat
#define EXAMPLE_BYTES sizeof heat
#define LOAD(arena) (void)arena
"""


def model_and_card(grid):
    shape = Shape(grid.rows // grid.split, grid.columns // grid.split, 3)
    task = TaskShape(shape, len(CLASSES), "grid", cells=grid.columns)
    model = untrained(lower(Architecture((Block("plain", 4, 1),), task)))
    contract = {"kind": "pictures", "shape": shape, "colour": "rgb", "resize": "stretch"}
    sure = {"promise": "", "level": LEVEL, "least_confidence": 0.2, "prior": PRIOR, "room": MOST}
    return replace(model, tensors=[*model.tensors[:-1], OUTPUT]), {
        "classes": CLASSES, "input": contract | asdict(model.tensors[0]), "output": asdict(OUTPUT),
        "task": {"name": "locate"}, "sure": sure | {"grid": asdict(grid)},
    }  # fmt: skip


def outputs_for(grid):
    """Noise, plateaus, a few peaks, and flat maps at both ends and at the threshold."""
    rng, size = np.random.default_rng(0), grid.rows * grid.columns * len(CLASSES)
    noise, flat = rng.integers(-128, 128, (30, size)), np.array([[-128], [LEVEL], [127]])
    sparse = np.where(rng.random((30, size)) < 0.1, noise, noise // 8 - 100)
    return np.vstack([noise, noise // 100 + LEVEL, sparse, flat.repeat(size, 1)])


def in_python(grid, row):
    heat = (row - OUTPUT.zero_point) * OUTPUT.scale
    sides = grid.rows // grid.split, grid.columns // grid.split
    return grid.peaks(heat.reshape(1, *sides, -1), output_from(LEVEL, OUTPUT))


@pytest.mark.parametrize(("grid", "core"), [(GRIDS[0], "m4"), (GRIDS[1], "m0plus")])
def test_the_c_equals_python_under_the_sanitizers_and_on_an_emulated_core(grid, core):
    (model, card), outputs = model_and_card(grid), outputs_for(grid)
    with built(library(program_of(model), "model", card, core=core)) as build:
        (build.folder / "_harness_example.h").write_text(HARNESS)
        runs = [build.on_host(outputs, SANITIZED)]
        runs += [build.emulated(outputs, core, *STRICT).outputs for _ in emulated(core)]
    expected = [in_python(grid, row) for row in outputs]
    assert {0, 1} <= {len(peaks.labels) for peaks in expected}
    assert grid.exclusive or max(len(peaks.labels) for peaks in expected) > MOST
    for run in runs:
        for row, peaks in zip(run, expected, strict=True):
            count, again, *counted = row.view("<i4")[-5:-1]
            labels = peaks.labels[peaks.outputs >= -PRIOR][:MOST]
            assert counted == [len(labels), sum(labels == 1)]
            assert count == again == min(len(peaks.labels), MOST)
            found = row.view(OBJECT)[:count]
            assert found["label"].tolist() == peaks.labels[:count].tolist()
            np.testing.assert_allclose(found["place"], peaks.places[:count], atol=1e-6)
            chances = confidence_at(peaks.outputs[:count], PRIOR)
            np.testing.assert_allclose(found["confidence"], chances, atol=1e-5)


def assert_prints(lines, grid, outputs):
    for line, row in zip(lines, outputs, strict=True):
        peaks, (count, _, listed) = in_python(grid, row), line.partition(": ")
        assert count == f"{sum(peaks.outputs >= -PRIOR)} counted, {len(peaks.labels)} found"
        found = [one.split(" at ") for one in listed.split("; ") if one]
        assert [name for name, _ in found] == [CLASSES[label] for label in peaks.labels]
        places = np.reshape([[*map(float, place.split(","))] for _, place in found], (-1, 2))
        np.testing.assert_allclose(places, peaks.places, atol=0.0051)


@pytest.mark.parametrize("grid", GRIDS)
def test_the_openmv_script_prints_the_same_objects(grid, capsys):
    script = textwrap.dedent(macros(model_and_card(grid)[1], "model")["task"].script_answer())
    for row in (outputs := outputs_for(grid)):
        exec(script, {"output": row.tolist()})
    assert_prints(capsys.readouterr().out.splitlines(), grid, outputs)


def test_the_sketch_prints_the_same_objects_with_the_header_for_tflite_micro():
    (model, card), backend, outputs = model_and_card(GRIDS[0]), Tflm(), outputs_for(GRIDS[0])
    for name, content in backend.files(model, card | backend.describe(model)).items():
        Path(name).write_bytes(content)
    console = Path(macros.__code__.co_filename).parents[1] / "projects/common/console.j2"
    Path("main.cpp").write_text(
        f'#include <stdio.h>\n#include "model.cc"\n#include "{console}"\n'
        "int main() { signed char output[HWNAS_CLASS_COUNT];\n"
        "while (fread(output, sizeof output, 1, stdin)) {\n"
        f"{macros(card, 'hwnas')['task'].sketch_answer()}\n}} }}"
    )
    subprocess.check_call(["g++", "-Wall", "-Werror", "main.cpp", "-o", "program"])
    printed = subprocess.check_output("./program", input=outputs.astype(np.int8).tobytes())
    assert_prints(printed.decode().splitlines(), GRIDS[0], outputs)

"""The committed CIFAR-10 models are what their cards and the manual say."""

import json
from typing import NamedTuple

import numpy as np
import pytest

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.c.library import library
from hwnas.backends.c.schedule import schedule
from hwnas.backends.c.toolchain import built
from hwnas.backends.integer_model import untrained
from hwnas.backends.reference import run_program
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.file import serialize
from hwnas.backends.tflm.reader import read_program
from hwnas.runs.settings import flat_settings
from tests.backends.firmware import needs_emulator
from tests.helpers import ROOT, parsed

FOLDER = ROOT / "examples/cifar10"
# MLPerf Tiny's ResNet-8, in TFLite Micro with CMSIS-NN.
THEIR_INSTRUCTIONS, THEIR_RAM = 29.73e6, 54_996


class Example(NamedTuple):
    file: bytes
    card: dict
    settings: dict
    most_instructions: float
    most_ram: float


def settings_of(*configs):
    return flat_settings(parsed([f"--config={config}" for config in configs]).dump())


def read(model, card, configs, *limits):
    return Example(
        (FOLDER / model).read_bytes(),
        json.loads((FOLDER / card).read_text()),
        settings_of(*(FOLDER / config for config in configs)),
        *limits,
    )


def evidence_for(card):
    """The C's instructions, RAM and flash, in the manual's row that has this card's instructions."""
    lines = (ROOT / "docs/evidence.md").read_text().splitlines()
    [row] = (line for line in lines if f"| {card['c']['instructions'] / 1e6:.2f}M |" in line)
    return tuple(float(cell.replace("M ", "e6").replace(",", "")) for cell in row.split("|")[3:9:2])


@pytest.fixture(params=["accurate", "fast"])
def example(request):
    if request.param == "accurate":
        return read("model.tflite", "card.json", ["config.yaml"], THEIR_INSTRUCTIONS / 2, THEIR_RAM)
    configs = ["config.yaml", "fast.yaml"]
    return read("fast.tflite", "fast.json", configs, THEIR_INSTRUCTIONS / 6, THEIR_RAM / 3)


def test_a_model_scores_as_its_card_says_and_tflm_agrees(example, shared_data):
    pytest.importorskip("tflite_micro")
    card, data = example.card, np.load(shared_data / "images/cifar10_subset.npz")
    assert card["classes"] == data["class_names"].tolist()
    interpreter = micro.Interpreter(example.file, card["arena_bytes"])
    quantized = np.round(data["x_test"] / card["input"]["scale"]) + card["input"]["zero_point"]
    inputs, program = quantized.astype(np.int8), read_program(example.file)
    answers = np.vstack([run_program(program, some) for some in np.split(inputs, 50)]).argmax(1)
    assert (interpreter(inputs[::10]).argmax(1) == answers[::10]).all()  # it is far slower
    hits = answers == data["y_test"]
    assert interpreter.used_bytes == card["arena_used_bytes"]
    # These images are a sample, without replacement, of the test set, nearly all of which is scored.
    claimed, share = card["accuracy_int8"], len(hits) / 10_000
    deviation = (claimed * (1 - claimed) / len(hits) * (1 - share)) ** 0.5
    assert hits.mean() == pytest.approx(claimed, abs=3 * deviation)


@needs_emulator
def test_a_model_is_within_its_share_of_resnet_8_on_the_emulator(example):
    program = read_program(example.file)
    image = np.random.default_rng(0).integers(-128, 128, (1, *program.input_shape), np.int8)
    with built(library(program, "model")) as build:
        run = build.emulated(image, "m4")
    assert (run.outputs == run_program(program, image)).all()
    assert run.instructions <= example.most_instructions
    assert run.instructions == pytest.approx(example.card["c"]["instructions"], rel=0.05)
    ram = schedule(program.layers).arena_bytes + run.stack_bytes
    assert ram <= example.most_ram
    stated = evidence_for(example.card)
    assert stated == pytest.approx((run.instructions, ram, run.flash_bytes), rel=0.02)


def test_a_card_describes_its_file_its_config_and_the_manuals_figures(example):
    card, firmware = example.card, example.card["c"]
    graph = lower(Architecture.parse(card["architecture"]))
    assert card["flash_bytes"] == len(example.file) == len(serialize(untrained(graph)))
    assert card["macs_count"] == sum(op.macs for op in graph)
    assert card["input"]["shape"] == [32, 32, 3]
    assert (card["verified"], firmware["verified"], card["test_images"]) == (True, True, 9610)
    for limit in ("latency_ms", "ram_kb"):
        assert card["limits"][limit] == example.settings[f"limits.{limit}"]
    assert f" {100 * card['accuracy_int8']:.1f}" in (ROOT / "docs/evidence.md").read_text()


@pytest.mark.parametrize(("config", "preset"), [("config.yaml", "build"), ("tflm.yaml", "deploy")])
def test_an_example_searches_the_space_of_a_built_in_config(config, preset):
    ours, theirs = settings_of(FOLDER / config), settings_of(preset)
    changed = {key for key in ours | theirs if ours.get(key) != theirs.get(key)}
    assert {key for key in changed if key.startswith("space")} == {"space.resolutions"}

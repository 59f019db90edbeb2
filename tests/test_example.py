"""The committed CIFAR-10 model is what its card and the manual say."""

import json

import numpy as np
import pytest

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.file import serialize
from hwnas.runs.settings import flat_settings
from tests.helpers import ROOT, parsed

EXAMPLE = ROOT / "examples/cifar10"


@pytest.fixture
def card():
    return json.loads((EXAMPLE / "card.json").read_text())


@pytest.fixture
def file():
    return (EXAMPLE / "model.tflite").read_bytes()


def test_the_model_scores_in_tflm_as_its_card_says(card, file, shared_data):
    pytest.importorskip("tflite_micro")
    data = np.load(shared_data / "images/cifar10_subset.npz")
    assert card["classes"] == data["class_names"].tolist()
    interpreter = micro.Interpreter(file, card["arena_bytes"])
    quantized = np.round(data["x_test"] / card["input"]["scale"]) + card["input"]["zero_point"]
    hits = interpreter(quantized.astype(np.int8)).argmax(1) == data["y_test"]
    assert interpreter.used_bytes == card["arena_used_bytes"]
    # These images are a sample, without replacement, of those that the card's figure is from.
    claimed, share = card["accuracy_int8"], len(hits) / card["test_images"]
    deviation = (claimed * (1 - claimed) / len(hits) * (1 - share)) ** 0.5
    assert hits.mean() == pytest.approx(claimed, abs=3 * deviation)


def test_the_card_describes_the_file_and_is_within_resnet_8(card, file):
    graph = lower(Architecture.parse(card["architecture"]))
    assert card["flash_bytes"] == len(file) == len(serialize(untrained(graph))) <= 98_496
    assert card["macs_count"] == sum(op.macs for op in graph) <= 6_250_000
    assert card["arena_bytes"] <= 55_984
    assert card["input"]["shape"] == [32, 32, 3]
    assert (card["verified"], card["test_images"]) == (True, 10_000)
    for page in ("README.md", "docs/benchmarks/cifar10.md"):
        assert f"{100 * card['accuracy_int8']:.2f}" in (ROOT / page).read_text()


def test_the_example_searches_the_space_of_the_deploy_config():
    example, deploy = (
        flat_settings(parsed(["--config", str(name)]).dump())
        for name in (EXAMPLE / "config.yaml", "deploy")
    )
    changed = {key for key in example | deploy if example.get(key) != deploy.get(key)}
    assert {key for key in changed if key.startswith("space")} == {"space.resolutions"}

"""Files, arenas and arithmetic against the real interpreter."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.backends.integer_model import untrained
from hwnas.backends.reference import run_program
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.file import kinds_used, serialize
from hwnas.backends.tflm.reader import read_program
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Network
from hwnas.networks.quantized_model import QuantizedModel
from hwnas.spaces import Edge
from hwnas.support.errors import HwnasError
from hwnas.targets import Board
from hwnas.training.quantize import observe, to_integers
from hwnas.training.trained import TrainedModel
from tests.backends.firmware import MODELS, assert_c_gives, needs
from tests.helpers import ROOT, random_architectures

schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")
OPERATORS = {
    "ADD",
    "AVERAGE_POOL_2D",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "MAX_POOL_2D",
    "MEAN",
}


def test_architectures_run_in_exactly_the_predicted_arena_and_flash():
    board = Board(kernels="reference")  # the host interpreter's
    allowed = {getattr(schema.BuiltinOperator, name) for name in OPERATORS}
    for architecture in random_architectures(min(6 * MODELS, 200)):
        graph, costs = lower(architecture), board.costs(architecture)
        file, predicted = serialize(untrained(graph)), round(costs["ram_kb"] * 1024)
        interpreter = micro.Interpreter(file, predicted)
        logits = interpreter(np.zeros((1, *architecture.task.input_shape), np.int8))
        assert logits.shape == (1, architecture.task.classes)
        slack = max(1024, predicted // 21)
        if predicted - interpreter.used_bytes > slack:  # then loading needs more than running
            with pytest.raises(HwnasError, match="cannot load"):
                micro.Interpreter(file, predicted - slack)
        assert (
            costs["flash_kb"] * 1024 == len(file) <= board.estimate(architecture)["flash_kb"] * 1024
        )
        model = schema.Model.GetRootAs(file)
        assert {
            model.OperatorCodes(i).BuiltinCode() for i in range(model.OperatorCodesLength())
        } <= allowed
        assert model.Subgraphs(0).OperatorsLength() == len(graph)


def with_grid(architecture):
    return replace(architecture, task=replace(architecture.task, head="grid"))


def rounded(architecture):
    """A model with lively random weights, and the pictures that set its ranges."""
    torch.manual_seed(0)
    shape, classes = architecture.task
    pixels = torch.randint(256, (8, *shape), dtype=torch.uint8) // torch.arange(1, 9).view(
        -1, 1, 1, 1
    )
    images, network = pixels.permute(0, 3, 1, 2).float(), Network(architecture)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.bias.normal_(std=0.3)
        network(images / 128)
    split = Examples.of(pixels.numpy().astype(np.uint8), np.zeros(8))
    folded, dataset = network.folded(), Dataset(split, split, ("",) * classes)
    model = to_integers(folded, observe(folded, [images / 128], dataset), 128)
    return TrainedModel(folded, model, dataset.class_names, 0, 128), images


def as_in_pytorch(architecture):
    """With ReLU6 and symmetric padding."""
    blocks = (replace(one, activation="relu6", padding="symmetric") for one in architecture.blocks)
    stem = Block("inverted", 6, 5, 2, activation="relu6", padding="symmetric", inner=0)
    return replace(architecture, blocks=(stem, *blocks))


ARCHITECTURES = [*random_architectures(16, seed=1), *map(with_grid, random_architectures(3))]
ARCHITECTURES += map(as_in_pytorch, random_architectures(5, seed=4))


def test_a_pad_is_priced():
    board, padded = Board(kernels="reference"), 0
    for architecture in map(as_in_pytorch, random_architectures(40)):
        graph, costs = lower(architecture), board.estimate(architecture)
        file, ram = serialize(untrained(graph)), round(costs["ram_kb"] * 1024)
        assert len(file) <= costs["flash_kb"] * 1024
        micro.Interpreter(file, ram)
        with pytest.raises(HwnasError, match="cannot load"):
            micro.Interpreter(file, ram - max(2048, ram // 21))
        assert [op.padding for op in read_program(file).layers] == [op.padding for op in graph]
        if "pad" in kinds_used(graph):
            blocks = tuple(replace(block, padding="same") for block in architecture.blocks)
            same = board.estimate(replace(architecture, blocks=blocks))
            assert all(costs[name] > same[name] for name in ("latency_ms", "flash_kb"))
            padded += 1
    assert padded > 10


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=range(len(ARCHITECTURES)))
def test_tflm_and_onnx_compute_what_pytorch_does(architecture):
    import onnxruntime

    trained, images = rounded(architecture)
    model, pixels = trained.integers, images.permute(0, 2, 3, 1)
    file = serialize(model)
    assert len(file) == len(serialize(untrained(model.graph)))
    logits = micro.Interpreter(file, arena_bytes(model.graph))(
        (pixels.int() - 128).to(torch.int8).numpy()
    )
    np.testing.assert_array_equal(logits, run_program(trained.program, trained.inputs(images)))
    assert len(np.unique(logits)) > 2
    session = onnxruntime.InferenceSession(trained.as_onnx())
    [from_onnx] = session.run(None, {"images": images.numpy()})
    np.testing.assert_allclose(from_onnx, trained.float_logits(images).detach(), atol=5e-3)


@needs("gcc")
def test_a_grid_head_is_priced_stored_and_the_same_in_every_runtime(tmp_path):
    task = TaskShape(Shape(24, 32, 3), 3, "grid")
    space = Edge().for_task(task, resizable=True)
    assert space.architecture(space.sample(np.random.default_rng(0)), task).task.head == "grid"
    blocks = Block("plain", 8, stride=2), Block("separable", 12, stride=2)
    trained, images = rounded(architecture := Architecture(blocks, task))
    assert str(architecture).endswith("@8b > grid3")
    exact, found = trained.float_logits(images).detach(), trained.integer_logits(images)
    assert exact.shape == found.shape == (8, 3, 6, 8)
    assert (exact - found).abs().max() < 0.05 * exact.abs().max()

    trained.save(tmp_path / "model.npz")
    stored, board = QuantizedModel.load(tmp_path / "model.npz"), Board(kernels="reference")
    assert stored.architecture == architecture
    expected, file = stored.run(images.permute(0, 2, 3, 1).numpy()), serialize(stored.integers)
    costs, inputs = board.estimate(architecture), stored.inputs(images)
    assert len(file) <= costs["flash_kb"] * 1024
    interpreter = micro.Interpreter(file, round(costs["ram_kb"] * 1024))
    np.testing.assert_array_equal(interpreter(inputs), expected)
    assert_c_gives(expected, stored.program, inputs)


def test_a_stored_model_runs_without_torch_or_scipy():
    program = """
import pathlib, sys, numpy
from hwnas.networks.quantized_model import QuantizedModel
model = QuantizedModel.load(pathlib.Path(sys.argv[1]))
assert round(model.chances(model.run(numpy.zeros((2, *model.input_shape)))).sum(), 6) == 2
assert not {"torch", "scipy"} & sys.modules.keys()
"""
    path = next((ROOT / "tests/released/format-1").glob("trained/*/model.npz"))
    subprocess.run([sys.executable, "-c", program, path], check=True)


def test_threads_give_each_example_its_own_outputs(monkeypatch):
    model = QuantizedModel.load(next((ROOT / "tests/released/format-1").glob("trained/*/model.npz")))  # fmt: skip
    images = np.random.default_rng(0).integers(256, size=(9, *model.input_shape))
    expected = model.run(images)
    assert len(np.unique(expected, axis=0)) == 9
    monkeypatch.setattr("hwnas.networks.quantized_model.BATCH_ELEMENTS", 2 * images[0].size)
    monkeypatch.setattr("hwnas.networks.quantized_model.integer_threads", lambda: 2)
    np.testing.assert_array_equal(model.run(images), expected)

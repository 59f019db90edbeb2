"""timm's networks, with seeded weights, from its own module to the C."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import hwnas
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.backends.c.packing import packed_layers
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.file import serialize
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks import pretrained
from hwnas.networks.pretrained import Pretrained
from hwnas.spaces import Knob, NetworkSpace
from hwnas.support.errors import HwnasError
from hwnas.tasks import Classify
from hwnas.training.quantize import observe, to_integers
from hwnas.training.ranges import least_loss, own_ranges
from hwnas.training.recipe import new_network
from hwnas.training.trained import TrainedModel
from tests.backends.firmware import assert_c_gives, needs

timm = pytest.importorskip("timm")
TASK = TaskShape(Shape(32, 48, 3), 7)
PIXELS = np.random.default_rng(0).integers(256, size=(8, *TASK.input_shape), dtype=np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2).float()


def normalized(model):
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    return (IMAGES / 255 - mean.view(3, 1, 1)) / deviation.view(3, 1, 1)


@torch.no_grad()
def seeded(name, seed=0):
    """With batch norms that fit the pictures, and are wide enough for ReLU6 to clip."""
    torch.manual_seed(seed)
    model = timm.create_model(name, pretrained=False, num_classes=TASK.classes)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.5, 2.5)
            layer.bias.normal_(1.5, 0.5)
    model(normalized(model))
    return model.eval()


@needs("gcc")
@pytest.mark.parametrize("blocks", [None, 5])
def test_mobilenet_v2_is_the_same_from_timm_to_the_c(blocks, tmp_path):
    source = Pretrained("mobilenetv2_100", model := seeded("mobilenetv2_100"))
    architecture = source.architecture(TASK, blocks)
    folded, batches = source.network(architecture, 0, 128).folded(), [IMAGES / 128]
    split = Examples.of(PIXELS, np.zeros(8))
    tensors = observe(folded, batches, Dataset(split, split, ("",) * 7))
    if blocks:
        tensors = least_loss(
            folded, lambda: batches, tensors, own_ranges(folded, True), Classify().distance
        )
    TrainedModel(folded, to_integers(folded, tensors, 128), ("",) * 7, 0, 128).save(tmp_path / "m")
    trained = TrainedModel.load(tmp_path / "m")
    assert trained.architecture == architecture
    exact = trained.float_logits(IMAGES).detach()
    if blocks:
        assert (trained.integer_logits(IMAGES) - exact).abs().max() < 0.05 * exact.abs().max()
    else:
        torch.testing.assert_close(exact, model(normalized(model)), atol=2e-3, rtol=0)
    # A range that passed 6 would need the slow kernel that clips.
    pairs = [*zip(trained.program.layers, packed_layers(trained.program), strict=True)]
    assert {packed.rescaling for op, packed in pairs if op.activation} == {"RELU"}

    expected, inputs = trained.run(PIXELS[:2]), trained.inputs(IMAGES[:2])
    assert len(np.unique(expected)) > 5
    interpreter = micro.Interpreter(serialize(trained.integers), arena_bytes(folded.graph))
    np.testing.assert_array_equal(interpreter(inputs), expected)
    assert_c_gives(expected, trained.program, inputs, compiler=["gcc", "-O1"])


@pytest.mark.parametrize("name", ["tf_mobilenetv3_small_minimal_100", "efficientnet_lite0"])
def test_other_families_give_timms_features(name):
    source = Pretrained(name, model := seeded(name))
    network = source.network(source.architecture(replace(TASK, head="grid")), 100, 50).eval()
    last = len(network.graph) - 1
    found = network.run({0: (IMAGES - 100) / 50}, last, None)[last]
    torch.testing.assert_close(found, model.forward_features(normalized(model)), atol=2e-2, rtol=0)


def test_the_weights_are_part_of_the_architecture():
    name = "tf_mobilenetv3_small_minimal_100"
    first, second = (Pretrained(name, seeded(name, seed)).architecture(TASK, 3) for seed in (0, 1))
    assert first.blocks == second.blocks
    assert first.topology.as_data() != second.topology.as_data()
    assert str(first.topology) != str(second.topology)
    assert Architecture.from_data(first.as_data()) == first


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("mobilenetv3_small_050", {}, "uses Hardsigmoid, Hardswish, SqueezeExcite"),
        ("mobilenetv2_050", {"output_stride": 16}, "Block 15 .*dilation"),
        ("test_resnet", {}, "is a ResNet"),
    ],
)
def test_what_cannot_be_lowered_is_refused_by_name(name, options, cause):
    with pytest.raises(HwnasError, match=cause):
        Pretrained(name, timm.create_model(name, pretrained=False, **options))


@pytest.fixture
def saved(tmp_path):
    """The name of a seeded network in a folder, which timm loads offline."""
    model = seeded("mobilenetv2_050")
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    settings = {key: model.pretrained_cfg[key] for key in ("mean", "std", "classifier")}
    config = {"architecture": "mobilenetv2_050", "num_classes": 7, "pretrained_cfg": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    return f"local-dir:{tmp_path}", model


def test_a_new_network_has_the_weights_that_its_architecture_names(saved):
    (name, model), split = saved, Examples.of(PIXELS, np.zeros(8))
    source, dataset = Pretrained(name), Dataset(split, split, ("",) * 7, offset=100, scale=50)
    heads = []
    for _ in range(2):  # the first loads it, and the second finds it cached
        torch.manual_seed(0)
        heads.append(new_network(part := source.architecture(TASK, 2), dataset).layers[-1].weight)
    assert torch.equal(*heads)
    found = new_network(source.architecture(TASK), dataset).eval()((IMAGES - 100) / 50)
    torch.testing.assert_close(found, model(normalized(model)), atol=2e-3, rtol=0)
    with pytest.raises(HwnasError, match="timm gives the weights"):
        new_network(replace(part, pretrained=f"{name}#0123"), dataset)
    with pytest.raises(HwnasError, match="its own first blocks"):
        new_network(replace(part, blocks=(Block("plain", 4),)), dataset)


class Truncated(NetworkSpace):
    knobs = (Knob("blocks", (2,)),)

    def __init__(self, name: str):
        self.name = name

    def next_knob(self, prefix):
        return None if prefix else self.knobs[0]

    def architecture(self, knobs, task):
        return Pretrained(self.name).architecture(task, knobs["blocks"])


def test_a_users_space_trains_from_pretrained_weights(saved):
    name, model = saved
    pixels = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    np.savez("data.npz", x=pixels, y=np.arange(60) % 2)
    keys = {"space": Truncated(name), "data": hwnas.data.Arrays("data.npz"), "executor": "Serial"}
    run = hwnas.fit("smoke", keys | {"max_proposals": 1})
    hwnas.train(run, {"train.epochs": 1, "train.lr": 1e-6, "train.tolerance": 1})
    stem = hwnas.load_model(run).network.layers[1].conv.weight  # batch norm has scaled each filter
    cosines = torch.cosine_similarity(stem.flatten(1), model.conv_stem.weight.flatten(1))
    assert cosines.min() > 0.999


def test_a_missing_timm_names_its_extra(monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    with pytest.raises(HwnasError, match="extra 'teacher'"):
        Pretrained("mobilenetv2_100")

"""timm's networks, with seeded weights, from its own module to the C."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch

import hwnas
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import head_start
from hwnas.backends.c.packing import packed_layers
from hwnas.backends.tflm import micro
from hwnas.backends.tflm.arena import arena_bytes
from hwnas.backends.tflm.file import serialize
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.pretrained import Pretrained, source_names
from hwnas.spaces import Knob, NetworkSpace
from hwnas.support.errors import HwnasError
from hwnas.tasks import Classify
from hwnas.training.quantize import observe, to_integers
from hwnas.training.ranges import least_loss, own_ranges
from hwnas.training.recipe import new_network
from hwnas.training.trained import TrainedModel
from hwnas.training.transfer import transfer
from tests.backends.firmware import assert_c_gives, needs
from tests.networks.sources import saved_source

TASK = TaskShape(Shape(32, 48, 3), 7)
PIXELS = np.random.default_rng(0).integers(256, size=(8, *TASK.input_shape), dtype=np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(0, 3, 1, 2).float()


def normalized(model, images=IMAGES):
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    return (images / 255 - mean.view(3, 1, 1)) / deviation.view(3, 1, 1)


@torch.no_grad()
def timms_features(model, images=IMAGES):
    """With a stem that pads with black: all around as PyTorch does, or at the end as TensorFlow."""
    stem, before = model.conv_stem, model.conv_stem.padding[0]
    padded = normalized(model, torch.nn.functional.pad(images, (before, 1, before, 1)))
    found = torch.nn.functional.conv2d(padded, stem.weight, stride=2)
    with stem.register_forward_hook(lambda *_: found):
        return model.forward_features(normalized(model, images))


@torch.no_grad()
def features(network, images=IMAGES):
    end = head_start(network.graph)
    return network.eval().run({0: images / 128}, end, None)[end]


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
    folded, batches = source.network(architecture).folded(), [IMAGES / 128]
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
        torch.testing.assert_close(features(folded), timms_features(model), atol=2e-2, rtol=0)
    # A range that passed 6 would need the slow kernel that clips.
    pairs = [*zip(trained.program.layers, packed_layers(trained.program), strict=True)]
    assert {packed.rescaling for op, packed in pairs if op.activation} == {"RELU"}

    expected, inputs = trained.run(PIXELS[:2]), trained.inputs(IMAGES[:2])
    assert len(np.unique(expected)) > 5
    interpreter = micro.Interpreter(serialize(trained.integers), arena_bytes(folded.graph))
    np.testing.assert_array_equal(interpreter(inputs), expected)
    assert_c_gives(expected, trained.program, inputs, compiler=["gcc", "-O1"])


@pytest.mark.parametrize("name", ["tf_mobilenetv3_small_minimal_100", "efficientnet_lite0"])
def test_other_families_give_timms_features_in_colour_and_in_grey(name):
    source = Pretrained(name, model := seeded(name))
    network = source.network(source.architecture(replace(TASK, head="grid")))
    torch.testing.assert_close(features(network), timms_features(model), atol=2e-2, rtol=0)
    grey = source.network(source.architecture(TaskShape(Shape(32, 48, 1), 7)))
    expected = timms_features(model, IMAGES[:, :1].expand(-1, 3, -1, -1))
    torch.testing.assert_close(features(grey, IMAGES[:, :1]), expected, atol=5e-2, rtol=0.01)


def test_a_cut_ends_wide_and_keeps_its_share_of_channels_and_bits():
    name = "tf_mobilenetv3_small_minimal_100"
    cut = Pretrained(name, seeded(name)).architecture(TASK, 7, kept=0.4, low_bits=0.25)
    assert [block.inner for block in cut.blocks] == [None, 0, 64, 64, 64, 96, 96, None]
    assert [block.bits for block in cut.blocks] == [8] * 6 + [4] * 2
    assert cut.blocks[-1] == Block("plain", 120, 1, bits=4)


def test_readying_it_for_training_changes_no_feature_and_freezes_the_first_blocks():
    source = Pretrained(name := "efficientnet_lite0", seeded(name))
    split = Examples.of(PIXELS, np.arange(8) % 7)
    network = new_network(architecture := source.architecture(TASK, 6))
    transfer(network, source, Dataset(split, split, ("",) * 7), Classify())
    expected = features(source.network(architecture))
    torch.testing.assert_close(features(network), expected, atol=2e-3, rtol=0)
    assert network(IMAGES / 128).argmax(1).tolist() == split.labels.tolist()
    frozen = {op.block for op, one in network.weighted_layers() if not one.weight.requires_grad}
    assert frozen == {0, 1, 2}


def test_a_classifiers_head_starts_with_its_probes_answers_but_less_sure(monkeypatch):
    def first_logits():
        network = new_network(source.architecture(TASK, 6))
        transfer(network, source, Dataset(split, split, ("",) * 7), Classify())
        return network.eval()(IMAGES / 128)

    source = Pretrained(name := "efficientnet_lite0", seeded(name))
    split = Examples.of(PIXELS, np.arange(8) % 7)
    softened = first_logits()
    monkeypatch.setattr("hwnas.training.transfer.CLASS_HEAD_SHARE", 1)
    torch.testing.assert_close(softened, 0.3 * first_logits(), atol=1e-3, rtol=1e-3)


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


def test_a_folder_gives_its_licence_and_its_pickle_is_never_read():
    folder = saved_source()
    assert Pretrained(str(folder)).credit == {"name": "tiny", "licence": "mit"}
    (folder / "model.safetensors").write_text("cut short")
    with pytest.raises(HwnasError, match="timm could not load tiny"):
        Pretrained(str(folder))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(HwnasError, match="Other formats are pickles"):
        Pretrained(str(folder))


@pytest.mark.parametrize("name", ["nothing", "mobilenetv2_100.no_such_tag"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(HwnasError, match="is no folder, and timm has no weights of that name"):
        Pretrained(name)


def test_auto_stands_for_pinned_revisions_and_a_folder_for_its_whole_path(tmp_path):
    (tmp_path / "own").mkdir()
    *usual, own = source_names(["auto", "own", "auto"])
    assert [len(name.partition("@")[2]) for name in usual] == [40] * 3
    assert own == str(tmp_path / "own")


class Truncated(NetworkSpace):
    knobs = (Knob("blocks", (6,)),)

    def __init__(self, name: str):
        self.sources = [Pretrained(name)]

    def next_knob(self, prefix):
        return None if prefix else self.knobs[0]

    def architecture(self, knobs, task):
        return self.sources[0].architecture(task, knobs["blocks"])


def test_a_users_space_trains_from_pretrained_weights():
    space = Truncated(str(saved_source()))
    pixels = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    np.savez("data.npz", x=pixels, y=np.arange(60) % 2)
    keys = {"space": space, "data": hwnas.data.Arrays("data.npz"), "executor": "Serial"}
    run = hwnas.fit("smoke", keys | {"max_proposals": 1})
    hwnas.train(run, {"train.epochs": 1, "train.lr": 1e-6, "train.tolerance": 1})
    ours = hwnas.load_model(run).network
    theirs = space.sources[0].network(ours.architecture)
    for (_, found), (_, wanted) in [*zip(ours.weighted_layers(), theirs.weighted_layers(), strict=True)][:-1]:  # fmt: skip
        cosines = torch.cosine_similarity(found.weight.flatten(1), wanted.weight.flatten(1))
        assert cosines.min() > 0.999  # batch norm has scaled each filter


REAL = """
import sys
import numpy as np
from hwnas.architecture import TaskShape
from hwnas.data.dataset import Examples, make_dataset
from hwnas.networks.pretrained import USUAL, Pretrained
from hwnas.support.hub import HubError
from hwnas.tasks import Classify
from hwnas.training.probes import Prober
try:
    source = Pretrained(USUAL[0])
except HubError:
    sys.exit(77)
data = np.load(sys.argv[1])
few = Examples.of(data["x_test"][:300], data["y_test"][:300])
dataset = make_dataset(*few.divide(240, 0, ""), ("",) * 10)
cut = source.architecture(TaskShape(few.shape.scaled(96), 10), 11)
print(source.credit["licence"], *Prober(Classify(), dataset, 0).merits(source, [cut]))
"""


def test_real_weights_tell_cifars_classes_apart_with_no_training(shared_data):
    own = {k: v for k, v in os.environ.items() if k not in ("HF_HOME", "HF_HUB_OFFLINE", "XDG_CACHE_HOME")}  # fmt: skip
    own |= {"HF_HOME": home} if (home := own["HWNAS_USERS_HF_HOME"]) else {}
    command = [sys.executable, "-c", REAL, shared_data / "images/cifar10_subset.npz"]
    done = subprocess.run(command, env=own, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("the weights cannot be downloaded")
    assert done.returncode == 0, done.stderr
    licence, likelihood = done.stdout.split()[-2:]
    assert (licence, float(likelihood) > 0.22) == ("apache-2.0", True)  # chance is 0.1

"""Compensated rounding and equalization, against plain rounding and the float network."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.data.augmentation import Augmentation
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Network
from hwnas.tasks import Classify
from hwnas.training import compensation, quantize, rounding
from hwnas.training.compensation import compensated
from hwnas.training.equalization import equalized, scalable
from hwnas.training.quantize import observe, plainly_rounded, spanning, to_integers
from hwnas.training.trained import TrainedModel
from tests.helpers import random_architectures

MIXED = Architecture.parse(
    "12x12x3 > plain8k3s2@8b > inverted12x4k3s2@4b > residual12k3+skip@4b > dense5"
)
RECIPE = SimpleNamespace(augmentation=Augmentation(0), task=Classify())


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def pictures(shape, count, seed=0):
    """Their neighbouring pixels and their channels go together, and they are not centred."""
    torch.manual_seed(seed)
    whole = torch.rand(count, 1, 1, 1) + torch.rand(count, 1, 1, shape.channels) / 2
    return (whole + torch.rand(count, *shape) / 4).permute(0, 3, 1, 2)


def seeded(architecture):
    """A folded network whose batch norms fit the pictures."""
    images, network = pictures(architecture.task.input_shape, 64), Network(architecture)
    torch.optim.swa_utils.update_bn([images], network)
    return network.folded()


def dataset_of(images):
    split = Examples.of(images.permute(0, 2, 3, 1).numpy(), np.zeros(len(images)))
    return Dataset(split, split, tuple("abcde"), scale=1.0)


def error(network, other, images):
    return float((network(images) - other(images)).square().mean())


def test_the_levels_are_those_of_gptq_by_its_inverse():
    torch.manual_seed(0)
    inputs = (torch.randn(200, 40) @ torch.randn(40, 40)).double()
    moments, wanted = inputs.T @ inputs + torch.eye(40), 4 * torch.randn(40, 6).double()
    expected = wanted.clone()
    for i in reversed(range(40)):
        inverse = torch.linalg.inv(moments[: i + 1, : i + 1])
        missed = expected[i] - expected[i].round().clamp(-7, 7)
        expected[: i + 1] -= inverse[:, i, None] / inverse[i, i] * missed
    found = compensation._with_feedback(wanted[None], torch.linalg.cholesky(moments)[None], 7)
    torch.testing.assert_close(found[0], expected)
    assert (expected.round() != wanted.round().clamp(-7, 7)).any()


UNEVEN = Architecture(
    (
        Block("plain", 6, 4, 2, kernel_height=1, bits=4, padding="symmetric", activation="relu6"),
        Block("separable", 8, 5, 2, bits=4, pool="max"),
    ),
    TaskShape(Shape(9, 14, 2), 3, "grid"),
)


@pytest.mark.parametrize("architecture", [MIXED, UNEVEN])
def test_the_error_on_other_inputs_falls_and_the_integers_keep_the_levels(architecture):
    network, shape = seeded(architecture), architecture.task.input_shape
    sample, others = pictures(shape, 256, 1), pictures(shape, 64, 2)
    found = compensated(network, sample.split(32), {})
    plain = error(network, plainly_rounded(network).network, others)
    assert error(network, found.network, others) < plain / 4

    tensors = observe(network, [sample], dataset_of(sample))
    integers = to_integers(found.network, tensors, 128, found.scales)
    stored = quantize.dequantized(network, integers, 128)
    tuned = quantize.QuantizationAware(found, tensors).finished().network
    for other in (stored, tuned):
        for (_, a), (_, b) in zip(found.network.weighted_layers(), other.weighted_layers(), strict=True):  # fmt: skip
            torch.testing.assert_close(a.weight, b.weight)
        assert error(found.network, other, others) < plain / 100
    for index, weights in integers.weights.items():
        assert abs(weights.values).max() <= quantize.largest_level(network.graph[index].bits)


def test_what_a_range_clips_is_not_made_up_for():
    network, sample = seeded(MIXED), pictures(MIXED.task.input_shape, 256, 1)
    quiet, sample[0] = sample[1:], 1e3 * sample[0]
    found = compensated(network, sample.split(32), {0: spanning(0, 2)}).network
    assert error(network, found, quiet) < error(network, plainly_rounded(network).network, quiet)


@pytest.mark.parametrize("level", [0.0, 3.0])
def test_one_constant_input_keeps_its_answer(level):
    network, blank = seeded(MIXED), torch.full((1, 3, 12, 12), level)
    found = compensated(network, [blank], {}).network
    assert error(network, found, blank) < error(network, plainly_rounded(network).network, blank)


@pytest.mark.parametrize("architecture", [MIXED, UNEVEN, *random_architectures(4)])
def test_equalizing_changes_no_output(architecture):
    torch.manual_seed(0)
    network, shape = Network(architecture).folded(), architecture.task.input_shape
    even, others = equalized(network, [pictures(shape, 4)]), 30 * pictures(shape, 4, 1)
    torch.testing.assert_close(even(others), network(others), atol=1e-4, rtol=1e-4)


def test_the_tensors_of_a_skip_connection_are_scaled_together_or_not_at_all():
    def network(bits):
        torch.manual_seed(0)
        blocks = Block("plain", 8), Block("separable", 8, skip=True), Block("plain", 4, 1, bits=bits)  # fmt: skip
        return seeded(replace(MIXED, blocks=blocks))

    assert scalable(network(4).graph) == [{2}]
    uneven = network(8)
    assert scalable(uneven.graph) == [{1, 3, 4}, {2}]
    (_, stem), *_ = uneven.weighted_layers()
    stem.weight[0] *= 10
    stem.bias[0] *= 10
    even = equalized(uneven, [sample := pictures(MIXED.task.input_shape, 16)])
    torch.testing.assert_close(even(sample), uneven(sample), atol=1e-4, rtol=1e-4)
    maps = [even.run({0: sample}, t, lambda _, x: x)[t].abs().amax((0, 2, 3)) for t in (1, 3, 4)]
    assert torch.stack([peaks / peaks.max() for peaks in maps]).amax(0).min() > 0.5


def test_a_loud_channel_no_longer_takes_the_others_levels():
    blocks = Block("plain", 8, stride=2), Block("separable", 12)
    network = seeded(replace(MIXED, blocks=blocks))
    assert scalable(network.graph) == [{1}, {2}]
    (_, stem), (_, depthwise), *_ = network.weighted_layers()
    stem.weight[0] *= 40
    stem.bias[0] *= 40
    depthwise.weight[0] /= 40
    dataset = dataset_of(sample := pictures(MIXED.task.input_shape, 128))
    best, tensors = rounding.Rounding(network, dataset, RECIPE, 0, moves_ranges=False).best()

    def loss(integers):
        model = TrainedModel(network, integers, dataset.class_names, 0.0, 1.0)
        return (model.integer_logits(sample) - network(sample)).square().mean()

    plain = to_integers(network, observe(network, [sample], dataset), 1.0)
    assert loss(to_integers(best.network, tensors, 1.0, best.scales)) < loss(plain) / 10


def test_plain_rounding_stays_where_it_is_better(monkeypatch):
    network, dataset = seeded(MIXED), dataset_of(pictures(MIXED.task.input_shape, 64))
    monkeypatch.setattr(
        rounding, "compensated", lambda *_: plainly_rounded(Network(MIXED).folded())
    )
    best, _ = rounding.Rounding(network, dataset, RECIPE, 0, moves_ranges=False).best()
    torch.testing.assert_close(best.scales, plainly_rounded(network).scales, atol=0, rtol=0)


def test_the_proxy_rounds_a_pretrained_network_more_finely():
    for source, limit in ((None, 7), ("some#0", 31)):
        module = SimpleNamespace(network=Network(replace(MIXED, pretrained=source)))
        quantize.FakeQuantization().on_validation_start(None, module)
        weights = module.network.weighted_layers()[-2][1].weight[0]
        levels = weights / weights.abs().max() * limit
        torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)

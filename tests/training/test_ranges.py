"""Ranges that lose the least, and the advice where rounding still costs."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import hwnas
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.data.dataset import Dataset, Examples
from hwnas.networks.network import Network
from hwnas.tasks import Classify
from hwnas.training import ranges
from hwnas.training.quantize import observe, to_integers
from hwnas.training.ranges import least_loss, own_ranges
from hwnas.training.rounding_advice import rounding_advice
from hwnas.training.trained import TrainedModel, all_logits
from tests.helpers import ROOT, SERIAL

distance = Classify().distance


def test_the_distance_by_hand():
    even, sure = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[1.0, 0.0]]).log()
    assert distance(even, sure) == pytest.approx(1 - 0.5**0.5)
    assert distance(sure, sure.flip(1)) == 1


def comparer(values, weights=((1, 0), (0, 1)), bits=8, gain=8.0):
    """A network that says which of two channels, after `weights`, is the larger."""
    network = Network(Architecture.parse(f"1x1x2 > plain2k1@{bits}b > dense2")).folded()
    with torch.no_grad():
        for (_, layer), matrix in zip(network.weighted_layers(), (weights, ((gain, -gain), (-gain, gain))), strict=True):  # fmt: skip
            layer.weight.copy_(torch.tensor(matrix).view_as(layer.weight))
            layer.bias.zero_()
    labels = (values @ np.transpose(weights)).argmax(1)
    split = Examples.of(values.astype(np.float32).reshape(-1, 1, 1, 2), labels)
    dataset = Dataset(split, split, ("a", "b"), scale=1.0)
    batches = torch.from_numpy(split.source).permute(0, 3, 1, 2).split(250)
    extremes = observe(network, batches, dataset)
    chosen = least_loss(network, lambda: batches, extremes, own_ranges(network, False), distance)
    models = [
        TrainedModel(network, to_integers(network, tensors, 1.0), ("a", "b"), 0.0, 1.0)
        for tensors in (extremes, chosen)
    ]
    scores = [
        np.mean(all_logits(model.integer_logits, split).numpy().argmax(1) == labels)
        for model in models
    ]
    return scores, rounding_advice(models[1], dataset, Classify())


@pytest.mark.parametrize("outlier", [1e5, -1e5])
def test_one_wild_value_does_not_set_the_range(outlier):
    values = np.random.default_rng(0).random((1000, 2))
    values[0, 0] = outlier
    (extremes, chosen), _ = comparer(values)
    assert extremes < 0.6
    assert chosen > 0.98


RESIDUAL = "8x8x3 > plain8k3@8b > residual16k3s2+skip@8b > inverted16x2k3+skip@8b > dense3"
POOLED = "17x23x4 > plain8k5@4b > maxpool > separable8k3+skip@8b > avgpool > dense10"
NARROW = "49x10x1 > separable8k3s2@8b > inverted12x2k5s2+skip@4b > maxpool > dense2"


@pytest.mark.parametrize("architecture", [*map(Architecture.parse, (RESIDUAL, POOLED, NARROW))])
def test_holding_the_settled_tensors_saves_work_and_changes_no_range(architecture, monkeypatch):
    torch.manual_seed(0)
    network, shape = Network(architecture).folded(), architecture.task.input_shape
    split = Examples.of(torch.randn(8, *shape).mul(2).exp().numpy(), np.zeros(8))
    batches = torch.from_numpy(split.source).permute(0, 3, 1, 2).split(4)
    extremes = observe(network, batches, Dataset(split, split, ("a", "b"), scale=1.0))
    calls = []
    network.layers[0].register_forward_hook(lambda *_: calls.append(1))

    def chosen(room):
        calls.clear()
        monkeypatch.setattr(ranges, "MAX_HELD", room)
        movable = own_ranges(network, False)
        return least_loss(network, lambda: batches, extremes, movable, distance, negligible=0)

    afresh, work = chosen(0), len(calls)
    assert afresh != extremes
    assert chosen(20_000) == chosen(1 << 30) == afresh
    assert len(calls) < work


def test_ranges_and_advice_take_the_tasks_own_comparison():
    torch.manual_seed(0)
    task = TaskShape(Shape(6, 6, 2), 1, "grid")  # a softmax of one output would see no change
    network = Network(Architecture((Block("plain", 4),), task)).folded()
    values = torch.rand(64, 6, 6, 2).numpy()
    values[0, 0, 0, 0] = 1e3
    split = Examples.of(values, np.zeros(64))
    dataset, batches = Dataset(split, split, ("a",), scale=1.0), [*split.batches()]
    credits = iter([np.ones(64), np.arange(64) >= 7])
    task = SimpleNamespace(distance=lambda a, b: float((a.sigmoid() - b.sigmoid()).abs().mean()), credits=lambda *_: next(credits), judged=lambda split, _: split)  # fmt: skip
    extremes = observe(network, batches, dataset)
    chosen = least_loss(
        network, lambda: batches, extremes, own_ranges(network, False), task.distance
    )
    assert chosen[0].scale < extremes[0].scale / 50
    model = TrainedModel(network, to_integers(network, extremes, 1.0), ("a",), 0.0, 1.0)
    advice = rounding_advice(model, dataset, task)
    assert "changes 7 of 64" in advice


def test_the_advice_names_4_bit_weights_or_admits_that_nothing_is_to_blame():
    values = np.random.default_rng(0).random((1000, 2))
    # Four bits turn 0.21 into 0.14 and 0.42 into 0.45: the boundary moves from x = y to x = 1.5 y.
    advice = comparer(values, ((1, 0.21), (0.79, 0.42)), bits=4, gain=20.0)[1]
    assert "Most is lost in the 4-bit weights" in advice
    assert "--space.bits" in advice
    assert "No one tensor is to blame" in comparer(values)[1]


def test_the_advice_names_an_input_whose_channels_differ_in_scale():
    # The weights bring both channels to one scale, so no later tensor loses anything.
    values = np.random.default_rng(0).random((1000, 2)) * (1000, 1)
    advice = comparer(values, ((0.001, 0), (0, 1)))[1]
    assert "Most is lost in the input" in advice
    assert "to one scale" in advice


def power_spectrograms(deviation_db):
    """Noise with one louder band for each class, at a loudness that varies from clip to clip."""
    rng, labels = np.random.default_rng(0), np.arange(1600) % 3
    band = np.exp(-((np.arange(8) - 1 - 3 * labels[:, None, None]) ** 2))
    loudness = 10 ** (rng.normal(0, deviation_db, (1600, 1, 1)) / 10)
    x = rng.exponential(size=(1600, 8, 8)) * (1 + 12 * band) * loudness
    np.savez("power.npz", x_train=x[:1000], y_train=labels[:1000], x_test=x[1000:], y_test=labels[1000:])  # fmt: skip


def test_power_spectrograms_survive_rounding_and_a_tensor_is_named_where_they_do_not(cli):
    power_spectrograms(10)
    keys = {
        "data": "Arrays", "data.path": "power.npz", "run_dir": "run", "space.depths": [2],
        "space.widths": [8], "space.kernels": [3], "space.pools": ["max"], "space.bits": [8],
        "target": "Board", "objective": "Accuracy", "filter": "NoFilter", "executor": "Serial",
        "executor.threads": 1, "cache_dir": None, "max_evaluations": 1, "trainer.max_epochs": 1,
        "train.top": 1, "train.epochs": 12, "train.tolerance": 1, "trainer.precision": "32-true",
    }  # fmt: skip
    hwnas.fit("smoke", keys)
    shutil.copytree("run", "extremes")
    winner = hwnas.train("run")
    assert winner.test_float > 0.75
    assert winner.test_int8 > winner.test_float - 0.02

    trained = cli("train", "extremes", "--train.ranges=extremes")[1]
    exported = cli("export", "extremes")[1]
    card = json.loads(Path("extremes/export/card.json").read_text())
    assert card["accuracy_float"] == winner.test_float > card["accuracy_int8"] + 0.04
    for text in (trained, exported, card["rounding_advice"]):
        # Both carry the loudness and lose about as much, so the CPU's arithmetic decides.
        assert re.search("Most is lost in the (input|output of operation 0)", text)
        assert "logarithm" in text


def test_a_model_is_not_reused_for_other_ranges(cli):
    run = shutil.copytree(ROOT / "tests/released/format-1", Path("run"))
    again = "train", run, "--top=1", "--epochs=10", *SERIAL
    cli(*again, "--train.ranges=extremes")
    assert "Already trained" in cli(*again, "--train.ranges=extremes")[1]
    assert "Already trained" not in cli(*again, "--train.ranges=least_loss")[1]
    assert len(list(run.glob("trained/*/model.npz"))) == 3

"""Eqs. 1 and 2 against values worked out by hand."""

import numpy as np
import pytest

from hwnas import HardwareReward
from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.spaces import LeNet, MobileNet, ResNet
from hwnas.targets import Analytical

CIFAR = TaskShape(Shape(32, 32, 3), 10)


@pytest.mark.parametrize(
    ("kind", "skip", "first", "second"),
    [
        ("plain", False, 3 * 8 * 9, 8 * 16 * 25),
        ("residual", False, 3 * 8 * 9 + 64 * 9, 8 * 16 * 25 + 256 * 25),
        ("residual", True, 3 * 8 * 9 + 64 * 9 + 24, 8 * 16 * 25 + 256 * 25 + 128),
        ("separable", False, 3 * 9 + 24, 8 * 25 + 128),
    ],
)
def test_equation_2(kind, skip, first, second):
    blocks = Block(kind, 8, 3, skip=skip, pool="max", bits=4), Block(kind, 16, 5, skip=skip)
    costs = Analytical(ms_per_mac=1).costs(Architecture(blocks, CIFAR))
    assert costs["memory_kb"] * 1024 == first / 2 + second + max(8 * 32**2 / 2, 16 * 16**2)
    assert costs["latency_ms"] == first * 32**2 / 2 + second * 16**2
    assert costs["macs_count"] == first * 32**2 + second * 16**2 + 160


def test_equation_1():
    reward = HardwareReward().reward
    assert reward(0.9, {"latency_ms": 0.15, "memory_kb": 500}) == pytest.approx(0.8)
    assert reward(0.9, {"latency_ms": 0.6, "memory_kb": 640}) == pytest.approx(0.25)


@pytest.mark.parametrize("space", [LeNet(), ResNet(), MobileNet()])
def test_the_papers_budgets_cut_through_each_family(space):
    rng = np.random.default_rng(0)
    costs = [Analytical().costs(space.architecture(space.sample(rng), CIFAR)) for _ in range(1000)]
    assert 0 < np.mean([cost["memory_kb"] > 512 for cost in costs]) < 0.25
    latencies = [cost["latency_ms"] for cost in costs]
    assert np.median(latencies) < 0.1 < 0.2 < max(latencies)

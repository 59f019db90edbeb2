"""What every space of networks must do, and the macro families' own facts."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hwnas import HwnasError, spaces
from hwnas.architecture import Shape, TaskShape
from hwnas.networks.network import Network
from hwnas.spaces import LeNet, NetworkSpace, ResNet

SPACES = [
    kind()
    for name in spaces.__all__
    if issubclass(kind := getattr(spaces, name), NetworkSpace) and kind is not NetworkSpace
]
SIDES = st.integers(1, 33)


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
@given(seed=st.integers(0, 10**6), height=SIDES, width=SIDES, channels=st.integers(1, 5))
def test_every_member_builds_with_the_shapes_of_its_graph(space, seed, height, width, channels):
    knobs = space.sample(np.random.default_rng(seed))
    network = Network(space.architecture(knobs, TaskShape(Shape(height, width, channels), 3)))
    shapes = []
    for layer in network.layers:
        layer.register_forward_hook(lambda _, __, out: shapes.append(out.shape[1:].numel()))
    height, width, channels = network.architecture.task.input_shape
    assert network(torch.randn(2, channels, height, width)).shape == (2, 3)
    assert shapes == [op.shape.elements for op in network.graph]
    assert all(op.weights == layer.weight.numel() for op, layer in network.weighted_layers())


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
def test_mutation_gives_another_leaf_with_other_features(space):
    rng = np.random.default_rng(0)
    for _ in range(50):
        child = space.mutate(parent := space.sample(rng), rng)
        assert space.next_knob(child) is None
        assert not np.array_equal(space.features(parent), space.features(child))


def test_resnet_has_the_papers_23_features():
    knobs = {"depth": 2, "width": 8, "kernel": 5, "skip": True, "pool": "max"}
    features = ResNet().features({**knobs, "bits_0": 4, "bits_1": 8})
    assert "".join(str(int(flag)) for flag in features) == "10000 0100 01 01 10 01000000".replace(
        " ", ""
    )


def test_knob_values_are_configurable():
    space = LeNet(depths=[2], widths=[6, 10], kernels=[3], skips=[False], pools=["avg"])
    assert len(list(space.leaves())) == 2 * 2**2
    with pytest.raises(HwnasError, match=r"space\.widths"):
        LeNet(widths=[0])
    with pytest.raises(HwnasError, match=r"space\.depths"):
        LeNet(depths=[])

from itertools import pairwise

import numpy as np
import pytest
import torch

from hwnas import Accuracy, HwnasError
from hwnas.architecture import Architecture, Shape, TaskShape
from hwnas.architecture.graph import lower
from hwnas.networks.network import Network
from hwnas.proposers.problem import Problem
from hwnas.spaces import Edge, Layerwise
from hwnas.targets import Analytical, Board
from tests.helpers import random_architectures

TASK = TaskShape(Shape(32, 32, 3), 10)


@pytest.mark.parametrize(
    ("family", "depths"), [("LeNet", (2, 4)), ("ResNet", (8, 20)), ("MobileNet", (4, 12))]
)
def test_a_partial_network_is_the_start_of_the_whole(family, depths):
    space = Layerwise(family)
    assert (min(space.depths), max(space.depths)) == depths
    items = list(space.sample(np.random.default_rng(0)).items())
    whole = space.architecture(dict(items), TASK)
    partials = [p for n in range(len(items) + 1) if space.is_buildable(p := dict(items[:n]))]
    assert [space.depth(p) for p in partials] == list(range(1, len(whole.blocks) + 1))
    networks = [space.architecture(partial, TASK) for partial in partials]
    assert all(n.blocks == whole.blocks[: len(n.blocks)] for n in networks)
    assert (np.diff([Analytical().costs(n)["latency_ms"] for n in networks]) > 0).all()
    assert len({space.features(partial).tobytes() for partial in partials}) == len(partials)
    assert len(space.children(partials[0])) == 20
    assert Network(networks[0])(torch.zeros(2, 3, 32, 32)).shape == (2, 10)


def test_an_architecture_reads_back_from_its_text():
    for architecture in random_architectures(100):
        assert Architecture.parse(str(architecture)) == architecture
    assert Architecture.parse("a=1, b=2") is None
    assert Architecture.parse("8x8x1 > plain4k3@8b > mystery > dense2") is None


def test_edge_offers_the_resolutions_that_the_data_allows():
    photos, sound = TaskShape(Shape(40, 30, 3), 3), TaskShape(Shape(49, 10, 1), 3)
    space = Edge().for_task(photos, resizable=True)
    assert space.knobs[0].values == (16, 24, 32, 40)
    knobs = space.complete({"resolution": 16}, np.random.default_rng(0))
    assert space.architecture(knobs, photos).task.input_shape == (16, 12, 3)
    assert Edge().for_task(sound, resizable=False).knobs[0].values == (49,)
    with pytest.raises(HwnasError, match="only be made smaller"):
        Edge(resolutions=[64]).for_task(photos, resizable=True)


def test_edge_has_many_members_in_16_kib_of_ram():
    task = TaskShape(Shape(96, 96, 3), 3)
    problem = Problem(Edge().for_task(task, True), Accuracy(), {"ram_kb": 16}, Board(), task)
    rng = np.random.default_rng(0)
    found = [problem.exact_costs(problem.feasible_sample(rng)) for _ in range(20)]
    assert len({costs["macs_count"] for costs in found}) > 15
    assert max(costs["ram_kb"] for costs in found) <= 16
    assert max(costs["macs_count"] for costs in found) > 500_000


@pytest.mark.parametrize("shape", [(32, 32, 3), (96, 96, 3), (49, 10, 1), (8, 8, 1), (3, 2, 1)])
def test_a_pyramid_widens_to_a_small_map_and_has_no_large_dense_kernel(shape):
    task, rng = TaskShape(Shape(*shape), 10), np.random.default_rng(0)
    space = Edge(pyramid=True).for_task(task, resizable=True)
    leaf, kernels = space.sample(rng), set()
    for step in range(200):
        leaf = space.mutate(leaf, rng) if step % 4 else space.sample(rng)
        widths = [value for name, value in leaf.items() if "width" in name]
        assert all(last <= width <= 3 * last for last, width in pairwise(widths))
        graph = lower(space.architecture(leaf, task))
        last_map = graph[-2].input_shape
        assert last_map.height * last_map.width <= 9 * 9  # strides round up
        kernels |= {(op.kind, op.kernel[1]) for op in graph}
    assert ("conv", 5) not in kernels
    assert (("depthwise", 5) in kernels) == (shape != (3, 2, 1))


def test_a_pyramid_takes_the_nearest_width_where_none_is_in_range():
    space = Edge(stem_widths=[16], widths=[[4, 8], [64, 128]], depths=[1], pyramid=True)
    leaf = space.sample(np.random.default_rng(0))
    assert (leaf["width_0"], leaf["width_1"]) == (8, 64)

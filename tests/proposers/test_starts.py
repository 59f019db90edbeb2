import pytest

from hwnas.architecture import Shape, TaskShape
from hwnas.conformal import NoFilter
from hwnas.proposers import Guided
from hwnas.proposers.guided.proposer import REFERENCE_SIZE
from hwnas.spaces import Edge, LeNet
from hwnas.targets import Analytical
from tests.helpers import drive_loop, network_loop

TASK = TaskShape(Shape(32, 32, 3), 10)


@pytest.mark.parametrize("macs", [1_000_000, 2_000_000, 8_000_000])
def test_the_search_begins_with_shapes_that_fill_the_limit(macs):
    space = Edge(pyramid=True).for_task(TASK, resizable=True)
    loop = network_loop(space, Guided(starts=3), limits={"macs_count": macs})
    trials = drive_loop(loop, lambda trial: 0.5, 5)
    assert len({trial.architecture for trial in trials}) == 5
    assert all(0.35 * macs < trial.costs["macs_count"] <= macs for trial in trials[:3])
    assert loop.proposer.advice(NoFilter()) is None


def test_the_models_reference_is_priced_only_once_the_starts_are_used_up(monkeypatch):
    priced, estimate = [], Analytical.estimate
    monkeypatch.setattr(Analytical, "estimate", lambda *a: priced.append(a) or estimate(*a))
    loop = network_loop(Edge(pyramid=True).for_task(TASK, resizable=True), Guided(starts=2))
    drive_loop(loop, lambda trial: 0.5, 2)
    assert len(priced) < 20
    drive_loop(loop, lambda trial: 0.5, 3)
    assert len(priced) > REFERENCE_SIZE


@pytest.mark.parametrize("shape", [(8, 8, 1), (49, 10, 1), (3, 2, 1), (72, 96, 3)])
@pytest.mark.parametrize("keys", [{}, {"blocks": ["inverted"], "widths": [[8]] * 6, "bits": [4]}])
def test_each_rung_of_a_ladder_is_a_leaf(shape, keys):
    space = Edge(**keys).for_task(TaskShape(Shape(*shape), 3), resizable=shape[1] != 10)
    leaves = [leaf for ladder in space.ladders() for leaf in ladder]
    assert leaves and all(space.complete(leaf, rng=None) == leaf for leaf in leaves)


def test_a_long_training_ends_in_separable_blocks_on_a_fine_map():
    widths = range(8, 257, 8)
    space = Edge([32], widths, widths=[widths] * 4, pyramid=True).for_task(TASK, resizable=True)
    [best, *_] = starts = space.ranked_starts()
    blocks = space.architecture(space.better_if_long(best)[0], TASK).blocks
    # At twice the usual width, a map of side s has 1,024 / s channels, and the end twice as many.
    assert [(block.kind, block.channels, block.stride) for block in blocks] == [
        ("plain", 32, 1), ("plain", 64, 2), ("plain", 128, 2), ("residual", 128, 1),
        *[("separable", 256, 1)] * 3,
    ]  # fmt: skip
    assert not any(better in starts for better in space.better_if_long(starts[-1]))
    assert space.better_if_long({**best, "depth_0": 3}) == []


def test_a_space_that_knows_no_shapes_says_so():
    assert "no effect" in network_loop(LeNet(), Guided(starts=3)).proposer.advice(NoFilter())

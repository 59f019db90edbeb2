"""What the memory planner saves, on cases worked out by hand."""

import numpy as np
import pytest

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.c.packing import packed_layers, weight_bytes
from hwnas.backends.c.schedule import schedule
from hwnas.backends.fixed_point import exponentials, multipliers, scaled
from hwnas.backends.integer_model import untrained
from hwnas.backends.placement import Buffer, first_fit
from hwnas.backends.program import program_of
from hwnas.backends.tflm.arena import arena_bytes
from tests.helpers import random_architectures


def planned(text):
    return schedule(lower(Architecture.parse(text)))


def test_depthwise_and_pointwise_layers_work_in_place():
    plan = planned("20x20x16 > separable16k3@8b > separable16k3@8b > dense2")
    assert len({plan.places[tensor].offset for tensor in range(5)}) == 1
    # 6,400 values; a plane of 22 by 24 halves, and 36 bytes for the filter; up to 16.
    assert plan.arena_bytes == 7504


def test_a_wide_stem_is_never_whole():
    plan = planned("32x32x3 > plain24k3@8b > plain24k3s2@8b > dense2")
    assert plan.places[1].size == 3 * 32 * 24
    assert plan.places[1].slide == 2 * 32 * 24
    assert plan.arena_bytes < 32 * 32 * 24 / 1.7


def test_a_residual_block_adds_into_its_own_input():
    plan = planned("32x32x16 > residual16k3+skip@8b > dense2")
    assert plan.stages[0].layers == range(3)
    assert plan.places[3].offset == plan.places[0].offset
    assert plan.arena_bytes < 1.35 * 32 * 32 * 16


def test_every_row_is_made_once_and_the_sizes_are_those_of_the_packed_weights():
    shares = []
    for architecture in random_architectures(40, seed=3):
        program = program_of(untrained(graph := lower(architecture)))
        plan = schedule(program.layers)
        for stage in plan.stages:
            height = program.layers[stage.layers[-1]].shape.height
            assert sum(stage.rows[stage.layers.stop].batches(plan.steps(stage), height)) == height
        for layer, packed in zip(program.layers, packed_layers(program), strict=True):
            assert weight_bytes(layer) == getattr(packed.weights, "nbytes", 0)
        shares.append(plan.arena_bytes / arena_bytes(graph, "cmsis-nn-dsp"))
    assert np.median(shares) < 0.7


def test_buffers_that_share_a_start_avoid_what_meets_any_of_them():
    early, late = [Buffer(4, 0, 0)], [Buffer(8, 2, 2)]
    assert first_fit([early, late, [Buffer(2, 0, 1), Buffer(6, 1, 2)], [Buffer(8, 1, 1)]]) == (
        [0, 0, 8, 0],
        14,
    )


def test_fixed_point_arithmetic():
    found = multipliers([0.75, 0.1, 3, 1 - 2**-40, 2**-40])
    assert found[0].tolist() == [3 << 29, 1717986918, 3 << 29, 1 << 30, 0]
    assert found[1].tolist() == [0, 3, -2, -1, 0]
    # A quarter, as a half twice: 5 gives 2.5, then 3, 1.5 and 2. -5 gives -2, then -1.
    assert scaled(np.array([5, -5, -6, 4]), 1 << 30, 1).tolist() == [2, -1, -2, 1]
    assert exponentials(0.05) / 2**31 == pytest.approx(np.exp(-0.05 * np.arange(256)), abs=1e-6)

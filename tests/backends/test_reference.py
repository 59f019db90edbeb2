"""The NumPy model's fast rescaling, against the kernels' arithmetic in Python's own integers."""

import numpy as np
import pytest

from hwnas.architecture import Architecture, Block, Shape, TaskShape
from hwnas.architecture.graph import Op, lower
from hwnas.backends import reference
from hwnas.backends.integer_model import Affine, untrained
from hwnas.backends.overlaps import _plan, run_overlapping
from hwnas.backends.program import Numbers, Program, program_of


def rescaled(total: int, multiplier: int, shift: int) -> int:
    product = total * multiplier + (1 << 30) >> 31
    return (abs(product) + (1 << shift >> 1) >> shift) * (1 if product > 0 else -1)


@pytest.mark.parametrize("limits", [(-128, 127), (-20, 100)])
def test_ties_and_near_ties_round_as_on_a_device(limits, monkeypatch):
    monkeypatch.setattr(reference, "PIECE_ELEMENTS", 10_000)
    rng, channels = np.random.default_rng(0), 400
    shifts, multipliers = np.arange(channels) % 20, rng.integers(1 << 30, 1 << 31, channels)
    multipliers[:100] = rng.choice([1 << 30, (1 << 30) + 1, 3 << 29, (1 << 31) - 1], 100)
    # Each channel's sums pass a tie, in steps of one.
    ties = rng.integers(-15, 15, channels) + 0.5
    bias = (ties * 2.0 ** (31 + shifts) / multipliers).astype(np.int64)
    op = Op("dense", (0,), Shape(1, 1, 1), Shape(1, 1, channels))
    numbers = Numbers((0,), -20, limits, np.ones((channels, 1), np.int8), bias, multipliers, shifts)
    program = Program((op,), [numbers], op.input_shape, Affine(1, 0), Affine(1, -20))
    each = [*zip(bias.tolist(), multipliers.tolist(), shifts.tolist(), strict=True)]
    expected = [[rescaled(x + b, m, s) - 20 for b, m, s in each] for x in range(-128, 128)]
    found = reference.run_program(program, np.arange(-128, 128)[:, None])
    np.testing.assert_array_equal(found, np.clip(expected, *limits))


@pytest.mark.parametrize(("height", "channels"), [(12, 1), (1, 5)])
@pytest.mark.parametrize("step", [1, 4, 5, 40])
def test_overlapping_windows_share_columns_and_keep_their_outputs(height, channels, step):
    blocks = (
        Block("plain", 4, 3, 2), Block("residual", 6, 3, 1, skip=True),
        Block("inverted", 6, 5, 1, skip=True, expansion=2, pool="max" if height > 1 else None),
        Block("separable", 8, 3, 2),
    )  # fmt: skip
    layers = lower(Architecture(blocks, TaskShape(Shape(height, 40, channels), 3, "grid")))
    program, rng = program_of(untrained(layers)), np.random.default_rng(step)
    strip = rng.integers(-128, 128, (height, 40 + 11 * step, channels), dtype=np.int8)
    windows = np.stack([strip[:, i * step : i * step + 40] for i in range(12)])
    expected = reference.run_program(program, windows)
    assert len(np.unique(expected, axis=0)) > 6
    np.testing.assert_array_equal(run_overlapping(program, windows, step), expected)
    np.testing.assert_array_equal(run_overlapping(program, windows[::-1], step), expected[::-1])
    assert len(_plan(layers, 12, step)[0]) >= 5 * (step == 4) + (step < 40)

"""What every filter must do."""

import math
import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from hwnas import conformal
from hwnas.conformal import ACI, Filter, NoFilter, Query

FILTERS = [
    kind
    for name in conformal.__all__
    if issubclass(kind := getattr(conformal, name), Filter) and kind is not Filter
]
BOUNDING = [kind for kind in FILTERS if kind is not NoFilter]


def stream(count, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 2, size=(count, 14)).astype(float)
    return features, 0.3 + features[:, :3] @ [0.2, 0.1, 0.05] + rng.normal(0, 0.02, count)


def run(filter, count=150, peek=False):
    features, rewards = stream(100 + count)
    filter.calibrate(features[:100], rewards[:100], seed=1)
    bounds = []
    for x, reward in zip(features[100:], rewards[100:], strict=True):
        if peek:
            filter.bound(1 - x, tau=0.1)
        bounds.append(filter.bound(x, tau=0.45))
        filter.update(bounds[-1], reward)
    return np.array([bound.value for bound in bounds]), rewards[100:]


@pytest.mark.parametrize("kind", FILTERS)
@pytest.mark.parametrize("delta", [0, 1, -0.1, 5, math.nan])
def test_refuses_delta_outside_the_unit_interval(kind, delta):
    with pytest.raises(ValueError, match="between 0 and 1"):
        kind(delta=delta)


@pytest.mark.parametrize("kind", FILTERS)
def test_refuses_misuse(kind):
    features, rewards = stream(40)
    filter = kind()
    with pytest.raises(ValueError, match="calibrate"):
        filter.bound(features[0], tau=0.5)
    with pytest.raises(ValueError, match="warm-up"):
        filter.calibrate(features[: filter.min_warmup - 1], rewards[: filter.min_warmup - 1])
    with pytest.raises(ValueError, match="finite"):
        filter.calibrate(features, rewards * math.nan)
    filter.calibrate(features, rewards)
    with pytest.raises(ValueError, match="probability"):
        filter.update(filter.bound(features[0], tau=0.5), 0.5, probability=0)


@pytest.mark.parametrize("kind", FILTERS)
def test_state_follows_from_the_feedback_alone(kind):
    np.testing.assert_allclose(run(kind(), 60)[0], run(kind(), 60, peek=True)[0], rtol=1e-12)


@pytest.mark.parametrize("kind", BOUNDING)
def test_bounds_keep_good_candidates_and_tighten_with_delta(kind):
    (wide, rewards), (tight, _) = run(kind(delta=0.05)), run(kind(delta=0.4))
    assert np.mean(wide[rewards >= 0.45] >= 0.45) > 0.85
    assert tight.mean() < wide.mean()
    assert np.mean(tight[rewards < 0.35] < 0.45) > 1 / 3


@pytest.mark.parametrize("kind", BOUNDING)
def test_survives_a_warm_up_of_identical_outcomes(kind):
    filter = kind(delta=0.2)
    filter.calibrate(np.ones((10, 3)), np.full(10, 0.1))
    for _ in range(5):
        bound = filter.bound([1, 0, 1], tau=0.1)
        filter.update(bound, 0.1)
    assert math.isfinite(bound.value)


@pytest.mark.parametrize("kind", BOUNDING)
def test_a_batch_of_bounds_equals_single_ones(kind):
    features, rewards = stream(45)
    filter = kind()
    filter.calibrate(features[:40], rewards[:40])
    batch = filter.bounds([Query(x) for x in features[40:]], tau=0.45)
    singles = [filter.bound(x, tau=0.45).value for x in features[40:]]
    assert [bound.value for bound in batch] == pytest.approx(singles)


@pytest.mark.parametrize("surrogate", [Ridge(0.01), RandomForestRegressor(5)])
def test_any_regressor_serves_and_is_seeded(surrogate):
    bounds, rewards = run(ACI(surrogate=surrogate), 50)
    assert np.corrcoef(bounds, rewards)[0, 1] > 0.8
    assert np.array_equal(bounds, run(ACI(surrogate=surrogate), 50)[0])


def test_imports_no_torch_and_nothing_else_of_the_package():
    code = "import sys, hwnas.conformal; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" not in modules
    assert [m for m in modules if m.startswith("hwnas.") and "conformal" not in m] == []

"""The paper's filters against values worked out by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LinearRegression

from hwnas.conformal import (
    ACI,
    AgACI,
    GaussianProcess,
    Mondrian,
    Normalized,
    Query,
    Split,
    SplitRecal,
)

X = [0.0]
MEAN = DummyRegressor()
# The first half's mean is 0.5; the second half's absolute residuals are 0, 0.1, ... 0.4.
REWARDS = [0.3, 0.4, 0.5, 0.6, 0.7, 0.5, 0.4, 0.7, 0.2, 0.9]


def calibrated(kind, **arguments):
    filter = kind(delta=0.25, surrogate=MEAN, **arguments)
    filter.calibrate(np.zeros((10, 1)), REWARDS)
    return filter


def feed(filter, *rewards, probability=1.0):
    for reward in rewards:
        filter.update(filter.bound(X), reward, probability)
    return filter.bound(X).value


def test_split_is_the_plain_quantile_and_never_moves():
    assert feed(calibrated(Split), 5.0, 5.0) == pytest.approx(0.5 + 0.3)


def test_recalibration_uses_all_data_after_each_period():
    assert feed(calibrated(SplitRecal, period=2), 0.5) == pytest.approx(0.8)
    # Six outcomes with mean 0.5, then residuals 0, 0, 0.1, 0.2, 0.3, 0.4.
    assert feed(calibrated(SplitRecal, period=2), 0.5, 0.5) == pytest.approx(0.5 + 0.275)


def test_aci_steps():
    assert feed(calibrated(ACI), 0.9) == pytest.approx(0.8 + 0.05 * 0.75)
    assert feed(calibrated(ACI), 0.1) == pytest.approx(0.8 - 0.05 * 0.25)
    assert feed(calibrated(ACI), 0.9, probability=0.1) == pytest.approx(0.8 + 0.5 * 0.75)


def test_late_feedback_is_judged_against_the_bound_that_was_issued():
    filter = calibrated(ACI)
    early = filter.bound(X)
    raised = feed(filter, 2.0, 2.0)
    filter.update(early, 0.81)
    assert filter.bound(X).value == pytest.approx(raised + 0.05 * 0.75)


def test_agaci_weights():
    filter = calibrated(AgACI, gammas=[0.1, 0.2])
    assert feed(filter, 1.0) == pytest.approx(0.5 + (0.375 + 0.45) / 2)  # a tie: equal weights
    slow = math.exp(-math.sqrt(8 * math.log(2) / 2))  # the slow expert loses the second step
    assert feed(filter, 1.5) == pytest.approx(0.5 + (slow * 0.45 + 0.6) / (slow + 1))


def test_normalized_width_follows_the_fitted_errors():
    features = np.array([[1.0], [1.0], [3.0], [3.0]] * 2)
    filter = Normalized(delta=0.25, surrogate=LinearRegression())
    filter.calibrate(features, [0.1, -0.1, 0.3, -0.3, 0.2, -0.2, 0.6, -0.6])
    assert [filter.bound([x]).value for x in (1, 3, -5)] == pytest.approx([0.2, 0.6, 2e-3])
    filter.update(filter.bound([3]), 0.7)
    assert filter.bound([1]).value == pytest.approx(0.1 * (2 + 0.05 * 0.75))


@pytest.mark.parametrize(("keep_steps", "steps"), [(None, 4), (False, 1)])
def test_a_refit_keeps_the_steps_of_the_multiplier(keep_steps, steps):
    filter = calibrated(Normalized, refit_period=2, keep_steps=keep_steps)
    feed(filter, 5.0, 7.0, 9.0, 20.0)  # four misses
    # The first seven outcomes have mean 3.4/7 and mean deviation 5/49. The others' 0.75
    # quantile is halfway from 7 to 9.
    assert filter.offset == pytest.approx((8 - 3.4 / 7) / (5 / 49) + steps * 0.05 * 0.75)
    filter.calibrate(np.zeros((10, 1)), REWARDS)
    fresh = calibrated(Normalized, refit_period=2, keep_steps=keep_steps)
    assert feed(filter, 0.1, 0.1) == feed(fresh, 0.1, 0.1)


def test_kept_steps_hold_the_level_where_refits_alone_miss_it():
    rng = np.random.default_rng(0)
    rewards, coverages = rng.normal(0.5, 0.1, 620), []
    for keep_steps in (None, False):
        filter = Normalized(0.2, refit_period=10, surrogate=MEAN, keep_steps=keep_steps)
        filter.calibrate(np.zeros((20, 1)), rewards[:20])
        covered = []
        for reward in rewards[20:]:
            covered.append(reward <= (bound := filter.bound(X)).value)
            filter.update(bound, reward)
        coverages.append(np.mean(covered))
    # A quantile of absolute residuals leaves only half of delta above the bound.
    assert coverages == pytest.approx([0.8, 0.9], abs=0.03)


def test_mondrian_keeps_groups_apart_and_falls_back():
    def query(group):
        return Query(np.zeros(1), group=group)

    filter = Mondrian(delta=0.25, min_group=3, surrogate=MEAN)
    filter.calibrate([query(group) for group in [1] * 8 + [2] * 2], REWARDS)
    filter.update(filter.bound(query(2)), 5.0)
    values = [filter.bound(query(group)).value for group in (1, 2, 3)]
    assert values == pytest.approx([0.5 + 0.15, 0.8 + 0.0375, 0.8])
    binned = Mondrian(delta=0.25, bins=[2], surrogate=MEAN)
    binned.calibrate([query(1)] * 10, REWARDS)
    binned.update(binned.bound(query(2)), 5.0)
    assert [binned.bound(query(g)).value for g in (1, 7)] == pytest.approx([0.8, 0.8375])


def test_gaussian_process_adds_the_normal_quantile():
    filter = GaussianProcess(delta=0.1)
    filter.calibrate(np.arange(10.0)[:, None], REWARDS)
    bound = filter.bound([20.0])
    assert bound.width / bound.scale == pytest.approx(1.2815516)


@pytest.mark.parametrize("delta", [0.05, 0.1, 0.2, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_aci_holds_its_level_under_drift(delta, seed):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 2, size=(1000, 6)).astype(float)
    drift = np.r_[np.zeros(100), np.linspace(0, 0.1, 900)]
    rewards = 0.3 + features @ np.linspace(0, 0.1, 6) + rng.normal(0, 0.02, 1000) + drift
    filter, covered = ACI(delta), []
    filter.calibrate(features[:100], rewards[:100])
    for x, reward in zip(features[100:], rewards[100:], strict=True):
        covered.append(reward <= (bound := filter.bound(x)).value)
        filter.update(bound, reward)
    assert np.mean(covered) == pytest.approx(1 - delta, abs=0.005)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=300), st.floats(0.01, 0.5))
def test_equation_7_on_any_bounded_sequence(rewards, gamma):
    filter = calibrated(ACI, gamma=gamma)
    first, misses = filter.offset, 0
    for reward in rewards:
        misses += reward > (bound := filter.bound(X)).value
        filter.update(bound, reward)
    gap = abs(misses / len(rewards) - 0.25)
    assert gap == pytest.approx(abs(filter.offset - first) / (gamma * len(rewards)), abs=1e-9)
    assert gap <= (1 + gamma) / (gamma * len(rewards))


def test_the_gaussian_process_conditions_as_a_fresh_fit_would():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(60, 5)).astype(float)
    y, filter = np.sin(x @ [1, 2, 0.5, 0, 1]) + rng.normal(scale=0.1, size=60), GaussianProcess(0.1)
    filter.calibrate(x[:30], y[:30])
    for row, reward in zip(x[30:59], y[30:59], strict=True):
        filter.update(filter.bound(row), reward)
    fresh = GaussianProcessRegressor(filter._kernel, optimizer=None, normalize_y=True).fit(
        x[:59], y[:59]
    )
    [mean], [deviation] = fresh.predict(x[59:], return_std=True)
    assert filter.bound(x[59]).value == pytest.approx(mean + 1.28155157 * deviation)

"""The surrogate predicts, whatever the rewards' units."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from hwnas.conformal import ACI, MLP, AgACI, Mondrian, Normalized, Query, Split, SplitRecal
from hwnas.spaces import Table


def sample(count=80, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.integers(2, size=(count, 10)).astype(float)
    return features, 0.9 + features[:, :3] @ [0.004, 0.002, 0.001] + rng.normal(0, 3e-4, count)


def forecast(filter, features, rewards, warmup=40, seed=0, name="prediction"):
    filter.calibrate(features[:warmup], rewards[:warmup], seed)
    return np.array([getattr(b, name) for b in filter.bounds(list(map(Query, features[warmup:])))])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_network_is_scikit_learns():
    features, rewards = sample()
    options = {"alpha": 0, "batch_size": 80, "shuffle": False, "n_iter_no_change": 60}
    peer = MLPRegressor(
        hidden_layer_sizes=(64, 64), learning_rate_init=0.01, max_iter=60, random_state=5, **options
    )
    ours = MLP(epochs=60, random_state=5).fit(features, rewards).predict(1 - features)
    assert ours == pytest.approx(peer.fit(features, rewards).predict(1 - features), rel=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_diverged_network_is_refused():
    with pytest.raises(ValueError, match="Lower its lr"):
        MLP(lr=1e200, epochs=5, random_state=0).fit(*sample())


@pytest.mark.parametrize("name", ["nas_bench_macro_cifar10", "nb201_cifar10", "nb201_cifar100"])
def test_it_beats_a_constant_from_50_rows(shared_data, name):
    table = Table(str(shared_data / f"tables/{name}.csv"))
    scores, errors = table.known_scores(), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        leaves = [table.sample(rng) for _ in range(600)]
        rewards = np.array([scores[tuple(leaf.values())] for leaf in leaves])
        guesses = forecast(ACI(), np.array(list(map(table.features, leaves))), rewards, 100, seed)
        errors.append([rewards[100:] - guesses, rewards[100:] - rewards[:50].mean()])
    for power in (1, 2):
        ours, constant = (np.abs(errors) ** power).mean(axis=(0, 2))
        assert ours < constant


@pytest.mark.parametrize("surrogate", [None, SVR()])
@settings(max_examples=12)
@given(exponent=st.floats(-3, 3), shift=st.floats(-100, 100), seed=st.integers(0, 99))
def test_the_ranking_is_the_same_in_any_units(surrogate, exponent, shift, seed):
    features, rewards = sample(seed=seed)
    plain = forecast(ACI(surrogate=surrogate), features, rewards, seed=seed)
    moved = forecast(ACI(surrogate=surrogate), features, 10**exponent * rewards + shift, seed=seed)
    assert np.argsort(moved, kind="stable").tolist() == np.argsort(plain, kind="stable").tolist()
    assert (moved - shift) / 10**exponent == pytest.approx(plain, abs=1e-8)


@pytest.mark.parametrize("kind", [Split, SplitRecal, ACI, AgACI, Mondrian, Normalized])
def test_every_filter_resolves_rewards_that_lie_close_together(kind):
    features, rewards = sample()
    errors = [
        np.abs(forecast(kind(standardize=choice), features, rewards) - rewards[40:]).mean()
        for choice in (None, False)
    ]
    assert errors[0] < rewards.std() < errors[1]


def test_the_width_is_standardized_too():
    features, rewards = sample()
    small, large = (
        forecast(Normalized(surrogate=MLP(epochs=5)), features, rewards * factor, name="scale")
        for factor in (1e3, 1e5)
    )
    above_floor = small > 1e-3
    assert above_floor.mean() > 0.8
    assert large[above_floor] == pytest.approx(100 * small[above_floor], rel=1e-4)


def test_identical_rewards_are_predicted_exactly():
    assert forecast(Split(), sample()[0], np.full(80, 0.5)).tolist() == [0.5] * 40


def test_a_refit_is_skipped_only_while_the_first_half_stays_the_same():
    sizes = []

    class Counting(DummyRegressor):
        def fit(self, features, targets):
            sizes.append(len(features))
            return super().fit(features, targets)

    filter, (features, rewards) = SplitRecal(period=1, surrogate=Counting()), sample()
    filter.calibrate(features[:20], rewards[:20])
    for row, reward in zip(features[20:24], rewards[20:24], strict=True):
        filter.update(filter.bound(row), reward)
    filter.calibrate(features[:24], rewards[:24])
    assert sizes == [10, 11, 12, 12]

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from hwnas.conformal import AuditedACI, Query, Recall
from hwnas.conformal.kernel import Kernel, Posterior, RankWarp


def gated(filter, features, rewards, tau, audit_rate, seed=0):
    """Whether each proposal after the warm-up was pruned, and its bound."""
    rng, pruned, bounds = np.random.default_rng(seed), [], []
    filter.calibrate(features[:15], rewards[:15])
    for x, reward in zip(features[15:], rewards[15:], strict=True):
        bound = filter.bound(x, tau)
        probability = 1.0 if bound.value >= tau else audit_rate
        pruned.append(rng.random() >= probability)
        bounds.append(bound.value)
        filter.skip(bound) if pruned[-1] else filter.update(bound, reward, probability)
    return np.array(pruned), np.array(bounds)


def linear_stream(count, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.random((count, 4))
    return features, features[:, 0] + 0.5 * features[:, 1] + rng.normal(0, 0.1, count)


def test_recall_saves_much_and_loses_little():
    features, rewards = linear_stream(1000)
    tau = np.quantile(rewards, 0.8)
    pruned, _ = gated(Recall(0.1), features, rewards, tau, 0.1)
    good = rewards[15:] >= tau
    assert pruned[good].mean() <= 0.1
    assert pruned[~good].mean() > 0.6


def test_recall_holds_when_a_fifth_of_the_good_ones_cannot_be_predicted():
    features, rewards = linear_stream(4000)
    rewards[np.random.default_rng(1).random(4000) < 0.08] = 2.0
    pruned, _ = gated(Recall(0.1), features, rewards, 1.1, 0.1)
    assert pruned[rewards[15:] >= 1.1].mean() <= 0.13
    assert pruned.any()


def test_the_ledger_suspends_pruning_until_finds_repay_it():
    features, rewards = linear_stream(60)
    filter, hopeless = Recall(0.2), [0, 0, 0.5, 0.5]
    filter.calibrate(features, rewards)
    assert filter.bound(hopeless, 1.2).value < 1.2
    filter.update(filter.bound([0, 0, 1, 1], 1.2), 1.3, probability=1 / 12)
    assert (filter.ledger.lost, filter.ledger.allowance) == pytest.approx((11, 10.25))
    assert filter.bound(hopeless, 1.2).value >= 1.2
    for x in features[:4]:
        filter.update(filter.bound(x * 0.01 + 1, 1.2), 1.5)
    assert filter.bound(hopeless, 1.2).value < 1.2


def test_recall_never_prunes_a_repeat_that_was_good():
    features, rewards = linear_stream(40)
    rewards[worst := rewards.argmin()] = 3.0
    filter = Recall()
    filter.calibrate(features, rewards)
    assert filter.bound(features[worst], tau=3.0).value >= 3.0


@pytest.mark.parametrize("unit", [1e-3, 100])
def test_audited_aci_covers_all_proposals_at_any_scale(unit):
    features, rewards = linear_stream(1500)
    rewards *= unit
    pruned, bounds = gated(AuditedACI(0.1), features, rewards, np.quantile(rewards, 0.8), 0.2)
    assert np.mean(rewards[15:] <= bounds) == pytest.approx(0.9, abs=0.03)
    assert pruned.mean() > 0.4


def test_a_known_penalty_is_taken_off_exactly():
    features, accuracies = linear_stream(30)
    penalties = np.linspace(0, 5, 30)
    filter = AuditedACI()
    queries = [Query(x, penalty=p) for x, p in zip(features, penalties, strict=True)]
    filter.calibrate(queries, accuracies - penalties)
    free, costly = (filter.bound(Query(np.full(4, 0.5), penalty=p)) for p in (0, 2))
    assert free.value - costly.value == pytest.approx(2)
    assert free.prediction == pytest.approx(0.75, abs=0.1)


def test_process_matches_scikit_learn_and_its_own_gradient():
    x, y = linear_stream(20)
    groups = np.array([0, 0, 1, 1])
    kernel = Kernel(groups, np.array([4.0, 0.25, 0.3, 0.3, 0.7, 0.05]))
    reference = GaussianProcessRegressor(
        0.7 * kernels.Matern([0.5, 0.5, 2, 2], nu=2.5)
        + 0.3 * kernels.DotProduct(0.3**-0.5)
        + kernels.WhiteKernel(kernel.noise),
        optimizer=None,
    ).fit(x[1:], y[1:])
    expected = np.ravel(reference.predict(x[:1], return_std=True))
    assert np.ravel(Posterior(kernel, x[1:], y[1:]).predict(x[:1])) == pytest.approx(expected)
    assert [part[0] for part in Posterior(kernel, x, y).leave_one_out()] == pytest.approx(expected)
    numeric = approx_fprime(
        np.log(kernel.parameters), lambda p: Kernel(groups, np.exp(p)).loss(x, y)[0]
    )
    assert kernel.loss(x, y)[1] == pytest.approx(numeric, abs=1e-3)


def test_rank_warp_is_normal_scores_and_inverts_beyond_the_data():
    warp = RankWarp(np.array([0.1, 0.9, 0.92]))
    assert warp.scores(np.array([0.1, 0.9, 0.92])) == pytest.approx(
        [-0.67449, 0, 0.67449], abs=1e-5
    )
    values = np.array([-3, 0.5, 0.99, 7])
    assert warp.values(warp.scores(values)) == pytest.approx(values)

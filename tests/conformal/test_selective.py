import numpy as np
import pytest
from scipy.stats import binom

from hwnas.conformal.selective import bounded_threshold, least_examples, observed_threshold


def test_the_fewest_examples_by_hand():
    # 0.9 ** 22 = 0.098 and 0.9 ** 23 = 0.089; 0.9 ** 28 = 0.052 and 0.9 ** 29 = 0.047.
    assert (least_examples(0.1, 0.1), least_examples(0.1, 0.05)) == (23, 29)
    for count in (22, 23):
        threshold, bound = bounded_threshold(np.full(count, 50), np.zeros(count, bool), 3, 0.1, 0.1)
        assert (threshold, bound) == (3, pytest.approx(1 - 0.095 ** (1 / count)))
        assert (bound <= 0.1) == (count == 23)


def test_a_threshold_by_hand():
    # Four are planned, at a risk of 0.02375 each, and withhold 0, 16, 32 and 48 answers. With all
    # 20 mistakes at the bottom, the second keeps 84 with 4 wrong, and the third 68 with none.
    margins = np.arange(1, 101)
    assert bounded_threshold(margins, margins <= 20, 1, 0.1, 0.1) == pytest.approx(
        (33, 1 - 0.02375 ** (1 / 68))
    )
    threshold, bound = bounded_threshold(margins, margins > 80, 1, 0.1, 0.1)
    assert (threshold, binom.cdf(20, 100, bound)) == pytest.approx((1, 0.02375))


def test_an_unplanned_threshold_pays_for_being_chosen():
    threshold, bound = bounded_threshold(np.full(40, 8), np.zeros(40, bool), 20, 0.1, 0.1)
    assert (threshold, (1 - bound) ** 40) == pytest.approx((4, 0.005 / 257))


def test_an_observed_threshold_by_hand():
    margins = np.arange(1, 101)
    assert observed_threshold(margins, margins <= 20, 1, 0.1) == 13  # 8 of 88, after 9 of 89
    assert observed_threshold(margins, margins > 80, 5, 0.1) == 5


@pytest.mark.parametrize("count", [40, 200, 1000])
@pytest.mark.parametrize("curve", ["falling", "just too high", "wrong when surest"])
def test_the_bound_is_broken_no_more_often_than_the_risk(count, curve):
    values, rng = np.arange(60), np.random.default_rng(count)
    chances = {
        "falling": 0.6 * np.exp(-values / 12),
        "just too high": np.full(60, 0.101),
        "wrong when surest": np.where(values > 52, 0.4, 0.03),
    }[curve]
    broken, met = 0, 0
    for _ in range(200):
        margins = rng.choice(values, count)
        least, bound = bounded_threshold(margins, rng.random(count) < chances[margins], 1, 0.1, 0.1)
        met += bound <= 0.1
        broken += chances[least:].mean() > bound
    assert broken <= binom.ppf(0.99, 200, 0.1)
    assert met > 170 or (curve, count) != ("falling", 1000)

import numpy as np
import pytest
from scipy.stats import binom

from hwnas.conformal.selective import certified_threshold, least_examples


def test_the_fewest_examples_by_hand():
    # 0.9 ** 21 = 0.109 and 0.9 ** 22 = 0.098; 0.9 ** 28 = 0.052 and 0.9 ** 29 = 0.047.
    assert (least_examples(0.1, 0.1), least_examples(0.1, 0.05)) == (22, 29)
    for count, expected in ((21, None), (22, 3)):
        right = np.zeros(count, bool)
        assert certified_threshold(np.full(count, 50), right, 3, 0.1, 0.1) == expected


def test_a_threshold_by_hand():
    # Four tests at 0.025, which withhold 0, 16, 32 and 48 answers. With all 20 mistakes at the
    # bottom, the second keeps 84 with 4 wrong (p = 0.069), and the third 68 with none.
    margins = np.arange(1, 101)
    assert certified_threshold(margins, margins <= 20, 1, 0.1, 0.1) == 33
    assert certified_threshold(margins, margins > 80, 1, 0.1, 0.1) is None


@pytest.mark.parametrize("count", [40, 200, 1000])
@pytest.mark.parametrize("curve", ["falling", "just too high", "wrong when surest"])
def test_the_error_rate_is_broken_no_more_often_than_the_risk(count, curve):
    values, rng = np.arange(60), np.random.default_rng(count)
    chances = {
        "falling": 0.6 * np.exp(-values / 12),
        "just too high": np.full(60, 0.101),
        "wrong when surest": np.where(values > 52, 0.4, 0.03),
    }[curve]
    broken, found = 0, 0
    for _ in range(300):
        margins = rng.choice(values, count)
        least = certified_threshold(margins, rng.random(count) < chances[margins], 1, 0.1, 0.1)
        found += least is not None
        broken += least is not None and chances[least:].mean() > 0.1
    assert broken <= binom.ppf(0.99, 300, 0.1)
    assert found > 250 or (curve, count) != ("falling", 1000)

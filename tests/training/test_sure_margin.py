"""The margin of "not sure" always leaves a model that answers, and its promise is true."""

import numpy as np
import pytest
from scipy.stats import binom

from hwnas.training import Sure
from tools.benchmarks.testbeds.sureness_simulation import SHAPES, calibrate, simulate


@pytest.mark.parametrize("shape", SHAPES)
def test_the_model_answers_and_its_promise_holds(shape):
    rng = np.random.default_rng(0)
    for count in (20, 27, 30, 60, 200):
        for error in (0, 0.03, 0.1):
            runs = [simulate(shape, error, count, rng) for _ in range(25)]
            assert all(one.threshold.is_guaranteed and one.answered > 0.25 for one in runs)
            assert np.mean([one.answered for one in runs]) > 0.55
            broken = sum(one.error > one.threshold.error for one in runs)
            assert broken <= binom.ppf(0.99, 25, 0.1)


def test_one_error_gives_one_margin_and_a_promise_that_tightens_with_more_examples():
    found = [calibrate(np.full(n, 90), np.arange(n) == 0) for n in range(20, 57)]
    assert {one.margin for one in found} == {19}
    assert (stated := [one.error for one in found]) == sorted(stated, reverse=True)
    # Clopper and Pearson's bound for 1 of 30, at a risk of 0.0475, is 0.1504.
    card = found[10].for_card()
    assert (card["error"], card["wanted_error"], card["guaranteed"]) == (0.16, 0.1, True)
    assert "at most 16% of" in card["promise"] and "wanted 10%" in card["promise"]


@pytest.mark.parametrize("error", [1e-9, 0.01, 0.1, 0.9])
@pytest.mark.parametrize("groups", [1, 3, 20, 120])
def test_no_model_is_silenced(error, groups):
    rng = np.random.default_rng(groups)
    for top in (0, 1, 10, 255):
        for margins in (np.full(120, top), rng.integers(top + 1, size=120)):
            for wrong in (rng.random(120) < share for share in (0, 0.3, 1)):
                found = calibrate(margins, wrong, Sure(error), groups=np.arange(120) % groups)
                assert np.mean(margins >= found.margin) >= 0.25 and error <= found.error <= 1


def test_a_few_people_set_the_margin_by_all_their_examples_and_promise_nothing():
    margins, people = np.arange(600) % 200, np.arange(600) // 300
    usual, strict = (
        calibrate(margins, margins < 70, Sure(error), groups=people) for error in (0.1, 0.01)
    )
    assert (usual.margin, strict.margin) == (56, 69)  # 14 of 144 are wrong, and 1 of 131
    assert "there are only 2" in str(usual)
    leaked = calibrate(margins, margins < 0, leaked=np.ones(600, bool))
    assert leaked.margin == 37 and "their group in training" in str(leaked)  # odds of 9 to 1
    assert (usual.error, leaked.error) == (1, 1)
    for one in (usual, leaked, calibrate(margins, margins < 0, held_out=False)):
        card = one.for_card()
        assert not card["guaranteed"] and card["promise"].startswith("No guarantee")
        assert "at most" not in card["promise"]


def test_more_confidence_weakens_the_promise():
    margins, wrong = np.full(40, 90), np.arange(40) < 2
    errors = [calibrate(margins, wrong, Sure(confidence=c)).error for c in (0.5, 0.9, 0.999)]
    assert errors[0] < errors[1] < errors[2]

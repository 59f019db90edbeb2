"""A search's scores have intervals that hold, and none is shown without its own."""

import re

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

import hwnas
from hwnas.events import SearchProgress
from hwnas.runs.scores import interval_of, share_text, standard_error
from hwnas.tasks.classify.likelihood import likelihood
from hwnas.training import Classifier


def drawn(rng, count, strength):
    """Calibrated logits: each label is drawn by its own chances."""
    logits = strength * rng.normal(size=(count, 4))
    below = softmax(logits, axis=1).cumsum(axis=1) < rng.random((count, 1))
    return logits, below.sum(axis=1).clip(max=3)


@pytest.mark.parametrize(("count", "strength"), [(30, 8), (100, 2), (300, 5)])
def test_a_likelihoods_interval_holds_its_value_on_endless_examples(count, strength):
    rng = np.random.default_rng(0)
    truth = likelihood(*drawn(rng, 50_000, strength), False, 50_000).value
    found = [likelihood(*drawn(rng, count, strength), False, count) for _ in range(150)]
    assert np.mean([low <= truth <= high for _, (low, high) in found]) >= 0.9
    errors = [standard_error(interval) for _, interval in found]
    assert np.mean(errors) == pytest.approx(np.std([value for value, _ in found]), rel=0.3)


def test_a_share_has_the_exact_interval_and_no_idle_digits():
    assert interval_of(33 / 36, 36) == pytest.approx(binomtest(33, 36).proportion_ci(), abs=1e-6)
    assert share_text(1, interval_of(1, 36)) == "100% (95% interval 90% to 100%)"
    assert share_text(0.9, interval_of(0.9, 1000), brief=True) == "90.0% (88.0% to 91.8%)"
    assert share_text(0.998, interval_of(0.998, 4)).startswith("99% ")


def test_a_likelihood_is_never_called_an_accuracy():
    keys = {"max_proposals": 2, "trainer.max_epochs": 1, "executor": "Serial"}
    for name in ("accuracy", "likelihood"):
        heard, own = [], {"proxy.score": name, "run_dir": name}
        summary = hwnas.fit("smoke", keys | own, listener=heard.append)
        assert any(f"{name} " in one.text for one in heard if isinstance(one, SearchProgress))
        low, high = summary.best.interval
        assert low < summary.best.accuracy < high
        assert re.search(rf"Best .*{name} [\d.%]+ \(95% interval ", repr(summary))
    page = hwnas.report("accuracy", "likelihood").read_text()
    assert "best accuracy" not in page
    assert f"likelihood {summary.best.accuracy:.3f} (95% interval {low:.3f} to" in page


class OwnValidation(Classifier):
    def validation_step(self, batch, batch_index):
        self.log("val_loss", self.loss(self(batch.images), batch.labels), batch_size=1)

    def on_validation_epoch_end(self):
        pass


def test_a_model_with_its_own_validation_has_the_same_likelihood():
    keys = {"max_proposals": 1, "trainer.max_epochs": 1, "executor": "Serial"}
    keys |= {"proxy.score": "likelihood", "cache_dir": None}
    usual, own = (hwnas.fit("smoke", keys | {"model": m}) for m in (Classifier(), OwnValidation()))
    assert own.best.accuracy == usual.best.accuracy

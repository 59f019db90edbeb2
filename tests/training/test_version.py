"""The cache holds only results that today's training would give."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from hwnas.architecture import Architecture
from hwnas.data.augmentation import Augmentation
from hwnas.data.dataset import Dataset, Examples
from hwnas.training import Classifier, proxy
from hwnas.training.cache import Cache
from hwnas.training.data import Proxy
from hwnas.training.recipe import Recipe
from hwnas.training.trainers import TrainerTemplate
from hwnas.trials.trial import Candidate

# Its shortcut is the strided 1x1 convolution on few channels whose gradient oneDNN got wrong.
NETWORK = Architecture.parse("8x8x1 > plain4k3@8b > residual8k3s2+skip@8b > dense3")
SCORES = {
    2: {"adamw": 0.8162, "muon": 0.5741},
    3: {"adamw": 0.8162, "muon": 0.5741},
    4: {"adamw": 0.8162, "muon": 0.5741},
    5: {"adamw": 0.8162, "muon": 0.5741},
}
"""By TRAINING_VERSION. Add a row with each new one, and never edit a row."""


def evaluator(optimizer="adamw", cache=None):
    images, labels = load_digits(n_class=3, return_X_y=True)
    images = (15 * images).astype(np.uint8).reshape(-1, 8, 8, 1)
    splits = (Examples.of(images[part], labels[part]) for part in (slice(64), slice(64, 128)))
    trainer = TrainerTemplate({"max_epochs": 3, "accelerator": "cpu", "precision": "32"})
    recipe = Recipe(Classifier(optimizer=optimizer), trainer, Augmentation())
    settings = Proxy(fraction=1, score="likelihood")
    dataset = Dataset(*splits, ("0", "1", "2"))
    return proxy.ProxyEvaluator(dataset, settings, recipe, cache, checkpoints=cache)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_training_changes_only_with_its_version(optimizer):
    """So few steps in float32 differ between processors by far less than the tolerance."""
    score = evaluator(optimizer).evaluate(Candidate({}, {}, NETWORK), 1).accuracy
    recorded = SCORES[proxy.TRAINING_VERSION][optimizer]
    assert score == pytest.approx(recorded, abs=2e-4), "Raise TRAINING_VERSION, and add its scores"


@pytest.mark.parametrize("step", [1, None], ids=["rung", "end"])
def test_no_score_weights_or_checkpoint_of_version_1_is_served(step, monkeypatch):
    cached, candidate = evaluator(cache=Cache("cache")), Candidate({}, {}, NETWORK, step)
    with monkeypatch.context() as patch:
        patch.setattr(proxy, "TRAINING_VERSION", 1)
        assert [cached.evaluate(candidate, 1).trained for _ in range(2)] == [True, False]
    assert cached.evaluate(candidate, 1).trained

import math

import numpy as np
import pytest

from hwnas.data import Digits
from hwnas.data.dataset import Dataset, Examples
from hwnas.tasks import Classify
from hwnas.tasks.classify.likelihood import best_factor
from hwnas.training.harm import HarmTrial


@pytest.fixture
def shorter(monkeypatch):
    monkeypatch.setattr("hwnas.training.tiny.STEPS", 100)


def trial_on(images, labels):
    noise = np.random.default_rng(0).normal(0, 4, images.shape)
    whole = Examples.of((images + noise).clip(0, 255).astype(np.uint8), labels)
    validation, train = whole.divide(len(labels) // 3, 0, "test")
    return HarmTrial(Classify(), Dataset(train, validation, tuple(map(str, np.unique(labels)))))


def kept(trial, *names):
    return {name for name, value in trial.safe(names).items() if value}


def test_digits_are_not_mirrored_but_take_a_cameras_faults(shorter):
    trial = HarmTrial(Classify(), Digits().dataset)
    assert kept(trial, "flip", "upside_down", "light", "noise") == {"light", "noise"}


def test_classes_that_differ_by_brightness_alone_keep_their_light():
    labels = np.arange(300) % 3
    images = np.ones((300, 8, 8, 3)) * (100 + 20 * labels[:, None, None, None])
    assert kept(trial_on(images, labels), "flip", "light", "blur") == {"flip", "blur"}


def test_one_mirrored_pair_among_many_classes_rules_out_that_mirror(shorter):
    labels, halves = np.arange(600) % 12, np.random.default_rng(0).integers(256, size=(12, 4, 4, 1))
    shapes = np.concatenate([halves, halves[:, :, ::-1]], axis=2)
    shapes[0, :, :4] = 0
    shapes[1] = shapes[0, :, ::-1]
    shapes = np.concatenate([shapes, shapes[:, ::-1]], axis=1)
    assert kept(trial_on(shapes[labels], labels), "flip", "upside_down") == {"upside_down"}


def test_the_best_temperature_by_hand():
    # Three right answers of four with a lead of 1 are best served by odds of 3 to 1.
    logits, labels = np.tile([1.0, 0.0], (4, 1)), np.array([0, 0, 0, 1])
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    for scale in (1, 7):
        found = best_factor(scale * logits, labels, balanced=False)
        assert found == pytest.approx((math.log(3) / scale, entropy), rel=1e-3)
    assert best_factor(logits, labels, balanced=True)[1] == pytest.approx(math.log(2), rel=1e-3)

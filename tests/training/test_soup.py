import math
from pathlib import Path

import numpy as np
import pytest
import torch

from hwnas.architecture import Shape, TaskShape
from hwnas.data.augmentation import Augmentation
from hwnas.data.dataset import Examples, make_dataset
from hwnas.events import TrainingProgress, listening
from hwnas.networks.pretrained import Pretrained
from hwnas.training import Classifier, full, soup
from hwnas.training.full import FullEvaluator, FullTraining, Length, Paused, Pinned, TrainingJob
from hwnas.training.recipe import Recipe
from hwnas.training.soup import Soup
from hwnas.training.trainers import TrainerTemplate
from tests.networks.sources import saved_source


def layer(value):
    one = torch.nn.Linear(1, 1)
    torch.nn.init.constant_(one.weight, value)
    return one


@pytest.mark.parametrize(
    ("totals", "each", "lengths"),
    [
        ([30] * 3, 10, [10, 10, 10]),
        ([14], 10, [14]),
        ([9], math.inf, [9]),
        ([2] * 2, 0.3, [1, 1]),
        ([30, 30, 23], 10, [10, 10, 3]),
        ([30, 30, 35], 10, [10, 10, 15]),
        ([30, 16], 10, [10, 6]),
    ],
)
def test_ingredients_fill_a_length_that_may_change_and_count_by_their_own(totals, each, lengths):
    Soup(Path(), totals[0], each).start_from(layer(7))
    values = np.random.default_rng(0).normal(size=len(lengths))
    for total, length, value in zip(totals, lengths, values, strict=True):
        own, started = Soup(Path(), total, each), layer(0 if len(lengths) > 1 else 7)
        own.load_into(started)
        assert (own.end - own.begin, started.weight.item(), own.is_done) == (length, 7, False)
        own.add(layer(value))
    own.load_into(started)
    assert own.is_done
    assert started.weight.item() == pytest.approx(np.average(values, weights=lengths), abs=1e-6)


@pytest.fixture
def fine_tune(monkeypatch):
    """Trains for six epochs with these pauses. Gives the float weights before the rounding, those
    at the start and the end of each fit, and the epochs that were reported."""
    monkeypatch.setattr(soup, "FEWEST_STEPS", 0)
    monkeypatch.setattr(soup, "PASSES", 2)
    monkeypatch.setattr("gc.collect", lambda: 0)
    images = np.random.default_rng(0).integers(256, size=(32, 16, 16, 3), dtype=np.uint8)
    split, source = Examples.of(images, np.arange(32) % 2), Pretrained(str(saved_source()))
    dataset = make_dataset(split, split, ("a", "b"))
    architecture = source.architecture(TaskShape(Shape(16, 16, 3), 2))
    recipe = Recipe(Classifier(), TrainerTemplate(), Augmentation(flip=True), sources=[source])
    fit, fits, events = Recipe.fit, [], []

    def head(network):
        return network.weighted_layers()[-1][1].weight.detach().clone()

    def noting(self, network, *rest):
        before = head(network)
        fit(self, network, *rest)
        fits.append((before, head(network)))

    def finished(network, *_, **__):
        raise StopIteration(head(network))

    monkeypatch.setattr(Recipe, "fit", noting)
    monkeypatch.setattr(full, "rounded_model", finished)

    def train(name, pauses=(), planned=True):
        fits.clear(), events.clear()
        pinned = Pinned(epochs_are_planned=planned)
        evaluator = FullEvaluator(dataset, FullTraining(epochs=6), recipe, Path(name), pinned)
        with listening(events.append), pytest.raises(StopIteration) as end:
            for step in (*pauses, None):
                job = TrainingJob({}, {}, architecture, step=step, trial=0, length=Length(6, 8, 1))
                assert isinstance(evaluator.evaluate(job, 1), Paused)
        epochs = [(e.epoch, e.epochs) for e in events if isinstance(e, TrainingProgress)]
        return end.value.value, [*fits], epochs

    return train


def test_a_planned_fine_tuning_is_the_mean_of_short_ones_and_pauses_change_nothing(fine_tune):
    weights, fits, epochs = fine_tune("whole")
    starts, ends = map(torch.stack, zip(*fits, strict=True))
    assert (len(starts.unique(dim=0)), len(ends.unique(dim=0))) == (1, 3)
    assert torch.allclose(weights, ends.mean(0), atol=1e-6)
    assert epochs == [(epoch, 6) for epoch in range(1, 7)]
    assert torch.equal(fine_tune("paused", (1, 2, 5))[0], weights)


def test_the_users_own_epochs_are_one_training(fine_tune):
    weights, [(_, end)], _ = fine_tune("own", planned=False)
    assert torch.equal(weights, end)

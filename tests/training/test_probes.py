"""Probes and folds, which judge candidates on every example and never within a group."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from hwnas.data.dataset import Dataset, Examples, make_dataset
from hwnas.data.splitting.folds import folds
from hwnas.tasks import Classify, probing
from hwnas.training.cross_validation import _mean
from hwnas.training.probes import Prober
from hwnas.trials.trial import Outcome


def grouped(labels, groups):
    images = np.arange(len(labels), dtype=np.uint8).reshape(-1, 1, 1, 1)
    return replace(Examples.of(images, np.array(labels)), groups=np.array(groups))


def dataset_of(split, held):
    is_held = np.isin(split.groups, held)
    return Dataset(split.subset(~is_held), split.subset(is_held), ("a", "b", "c"))


@pytest.mark.parametrize("balanced", [False, True])
def test_a_probes_closed_form_equals_fitting_without_each_group(balanced):
    rng = np.random.default_rng(0)
    labels, groups = np.r_[0:3, rng.integers(3, size=27)], np.r_[0:10, rng.integers(10, 15, 20)]
    features = rng.normal(size=(30, 12)) * rng.uniform(0.1, 9, 12) + labels[:, None]
    spread = features.std(0) + probing.QUIET_CHANNELS * features.std(0).mean()
    x = np.c_[(features - features.mean(0)) / spread / 12**0.5, np.ones(30)]
    y, weights = np.eye(3)[labels] - 1 / 3, 10 / np.bincount(labels)[labels] if balanced else np.ones(30)  # fmt: skip
    probe = probing.ridge(features, y, groups, weights)

    def fitted(rows):
        return Ridge(probing.RIDGE, fit_intercept=False).fit(x[rows], y[rows], weights[rows])

    for own in (groups == group for group in np.unique(groups)):
        np.testing.assert_allclose(probe.left_out[own], fitted(~own).predict(x[own]), atol=1e-8)
    everyone = fitted(groups >= 0).predict(x)
    np.testing.assert_allclose(features @ probe.weight.T + probe.bias, everyone, atol=1e-8)


def test_folds_score_every_example_once_and_cut_no_group():
    found = folds(dataset_of(grouped(np.arange(90) // 2 % 3, np.arange(90) // 2), range(9)), 100, 0)
    scored = np.concatenate([fold.validation.images().ravel() for fold in found])
    assert (len(found), sorted(scored)) == (3, [*range(90)])
    for fold in found:
        assert len(fold.train) + len(fold.validation) == 90
        assert not {*fold.train.groups} & {*fold.validation.groups}


@pytest.mark.parametrize(("wanted", "count"), [(9, 0), (15, 1), (16, 2)])
def test_there_are_only_as_many_folds_as_score_enough_groups(wanted, count):
    split = grouped(np.arange(90) // 2 % 3, np.arange(90) // 2)
    assert len(folds(dataset_of(split, range(9)), wanted, 0)) == count


def test_there_are_no_folds_where_one_could_not_learn_a_class_or_is_already_learned():
    lone = dataset_of(grouped([0, 1] * 12 + [2, 2], [*range(24), 24, 24]), [0, 1])
    assert folds(lone, 100, 0) == []
    usual = dataset_of(grouped(np.arange(30) % 3, range(30)), range(6))
    learned = replace(usual, validation=replace(usual.validation, learned=np.zeros(6, bool)))
    assert (len(folds(usual, 100, 0)), folds(learned, 100, 0)) == (3, [])


def test_the_folds_errors_add_as_independent_ones_and_a_failure_fails_all():
    outcomes = [Outcome(0.5, interval=[0.2, 0.8]), Outcome(0.7, interval=[0.3, 1.1], trained=True)]
    assert _mean(outcomes) == Outcome(0.6, trained=True, interval=[0.35, 0.85])
    assert _mean([*outcomes, Outcome(failure="diverged")]).failure == "diverged"


def test_only_examples_that_an_earlier_model_never_learned_judge_and_all_classes_do(monkeypatch):
    monkeypatch.setattr("hwnas.training.probes.FEWEST", 6)
    labels, images = np.repeat([0, 1, 2], 10), np.zeros((30, 2, 2, 1), np.uint8)
    unseen = replace(Examples.of(images + 1, labels), learned=np.zeros(30, bool))
    learned = replace(
        Examples.of(images, labels), indices=np.arange(30, 60)
    )  # as a join leaves them
    prober = Prober(
        Classify(), replace(make_dataset(learned, learned, ("a", "b", "c")), validation=unseen), 0
    )
    judges = prober._sample.subset(prober._judges)
    assert judges.images().all() and judges.labels.tolist() == [0, 0, 1, 1, 2, 2]

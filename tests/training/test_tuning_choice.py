import numpy as np
import pytest
import torch

from hwnas.data import Examples
from hwnas.tasks import Classify
from hwnas.training import rounding

LABELS = np.zeros(100, np.int64)


def tuning_helped(exact, rounded, tuned, labels, balanced):
    split = Examples.of(np.zeros((len(labels), 1, 1, 1)), labels)
    return rounding.tuning_helped(Classify(), split, balanced, exact, rounded, tuned)


def logits(wrong, sureness=3.0):
    """Class 0 leads, except in these rows."""
    values = torch.tensor([[sureness, 0.0]]).repeat(100, 1)
    values[list(wrong)] *= -1
    return values


@pytest.mark.parametrize(("lead", "is_kept"), [(0, False), (2, False), (6, False), (8, True)])
def test_a_model_that_strays_must_lead_by_two_standard_errors(lead, is_kept):
    """It gains 4 + lead answers and loses 4. Two errors are 2 sqrt(8 + lead - lead² / 100)
    answers: 7.4 for a lead of 6, and 7.8 for one of 8."""
    tuned = logits([*range(4 + lead, 20), *range(50, 54)])
    assert tuning_helped(logits(range(19)), logits(range(20)), tuned, LABELS, False) == is_kept


def test_a_model_that_comes_nearer_need_only_be_as_accurate():
    exact, rounded = logits(range(20)), logits(range(20), sureness=0.5)
    assert tuning_helped(exact, rounded, exact, LABELS, False)
    assert not tuning_helped(exact, rounded, logits(range(21)), LABELS, False)


def test_a_rare_class_weighs_as_the_metric_has_it():
    """The tuned model gains one of the rare class's two examples, and loses three of the rest."""
    labels = np.array([1, 1, *[0] * 98])
    tuned = logits([0, 1, 5, 6, 7])
    assert tuning_helped(tuned, logits([0]), tuned, labels, balanced=True)
    assert not tuning_helped(tuned, logits([0]), tuned, labels, balanced=False)


def test_the_same_model_is_no_gain():
    for seed in range(10):
        exact, rounded = torch.randn(2, 100, 3, generator=torch.Generator().manual_seed(seed))
        assert not tuning_helped(exact, rounded, rounded, LABELS, False)

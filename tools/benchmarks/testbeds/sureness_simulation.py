"""Made-up models whose true risk above every margin is known, and their calibration."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from hwnas.data.dataset import Examples
from hwnas.pipeline.deliverable import FORMS
from hwnas.runs.threshold import Threshold
from hwnas.tasks import Sure
from hwnas.tasks.classify.sureness import sure_margin

LEVELS = np.arange(256)
STEP = 0.06  # of a logit, so odds of 3 to 1 are a margin of 19
# How likely each margin is, and how its errors compare with those of the others.
SHAPES = {
    "falling": (norm.pdf(LEVELS, 80, 35), np.exp(-LEVELS / 20)),
    "flat": (norm.pdf(LEVELS, 80, 35), np.ones(256)),
    "wrong when surest": (norm.pdf(LEVELS, 80, 35), 1 + 9 * (LEVELS > 120)),
    "low odds": (norm.pdf(LEVELS, 12, 3), np.exp(-LEVELS / 4)),
    "saturated": (0.001 + 0.75 * (LEVELS == 255), 1 + 4 * (LEVELS < 255)),
}


class Outcome(NamedTuple):
    threshold: Threshold
    answered: float
    error: float  # among the answered


def calibrate(margins, wrong, sure=None, held_out=True, **fields) -> Threshold:
    """Runs the product's calibration on a model of two classes that gives these margins."""
    logits = np.stack([margins - 128, np.full(len(margins), -128)], 1)
    model = SimpleNamespace(output=SimpleNamespace(scale=STEP), raw_logits=lambda examples: logits)
    rows = np.arange(len(margins))
    examples = Examples(logits, rows, wrong.astype(np.int64), rows, **fields)
    return sure_margin(model, examples, sure or Sure(), FORMS, held_out)


def simulate(shape: str, error: float, count: int, rng: np.random.Generator) -> Outcome:
    """One calibration on `count` examples of a model that is wrong on the share `error` of all."""
    chances, errors = SHAPES[shape]
    chances = chances / chances.sum()
    errors = np.minimum(1, errors * error / (chances @ errors))
    margins = rng.choice(LEVELS, count, p=chances)
    threshold = calibrate(margins, rng.random(count) < errors[margins])
    sure = slice(threshold.margin, None)
    answered = chances[sure].sum()
    return Outcome(threshold, answered, chances[sure] @ errors[sure] / answered)

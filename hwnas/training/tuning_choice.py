"""Chooses between a rounded model and its fine-tuned form."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hwnas.data.scoring import example_weights
from hwnas.training.ranges import distance

# Fine-tuning is tried where the rounded model had bad luck, which any other change also undoes.
STANDARD_ERRORS = 2


def tuning_helped(
    exact: Tensor, rounded: Tensor, tuned: Tensor, labels: NDArray[np.int64], balanced: bool
) -> bool:
    """From each form's logits. A tuned model that has come nearer to the float one need only be as
    accurate. One that has strayed from it must lead by more than chance."""
    before, after = (logits.numpy().argmax(1) == labels for logits in (rounded, tuned))
    gains, weights = after.astype(float) - before, example_weights(labels, balanced)
    weights /= weights.sum()
    lead = round(float(weights @ gains), 6)
    wanted = exact.softmax(1)
    if distance(wanted, tuned.softmax(1)) < distance(wanted, rounded.softmax(1)):
        return lead >= 0
    return lead > STANDARD_ERRORS * float(np.linalg.norm(weights * (gains - lead)))

"""Tells a change that erases the difference between two classes from one that a network has
merely not seen.

Either kind makes a plain network take one class for another. Training with the change cures that
for the second kind only, since after the first the two classes really do overlap.
"""

import numpy as np
from numpy.typing import NDArray

Confusion = NDArray[np.float64]
"""For each pair of classes, the mean chance that a network gives either on the other's examples."""

CURED_SHARE, NEVER_CURED = 0.5, 0.1  # of the confusion that a change caused, and outright


def confusion(chances: NDArray[np.float64], labels: NDArray[np.int64]) -> Confusion:
    members = np.eye(chances.shape[1])[labels]
    given = members.T @ chances / members.sum(axis=0).clip(1)[:, None]
    np.fill_diagonal(given, 0)
    return np.asarray((given + given.T) / 2)


def noise_in(usual: Confusion, slack: float) -> float:
    """The confusion that means nothing. Where networks err a lot, as on new people, two of them
    also differ a lot by chance."""
    return slack + float(usual.sum()) / len(usual)


def erased_pairs(
    usual: Confusion, caused: Confusion, left: Confusion, slack: float
) -> NDArray[np.bool_]:
    """The pairs of classes that a change confuses, and that stay so after training with it.

    Args:
        usual: The plain network's, on unchanged examples.
        caused: What the change adds to the plain network's, on its own training examples.
        left: That of a network that trained with the change, on those examples, changed.
        slack: The least confusion that counts.
    """
    noise = noise_in(usual, slack)
    is_caused, is_uncured = caused > noise, left > np.minimum(CURED_SHARE * caused, NEVER_CURED)
    # A short training on changed examples errs more on all pairs, and most on its hardest one.
    stands_out = left > 2 * usual + max(noise, noise_in(left * ~is_caused, slack))
    return is_caused & stands_out & is_uncured

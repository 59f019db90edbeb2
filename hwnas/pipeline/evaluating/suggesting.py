"""Picks the unlabelled examples that are most worth labelling: those that together stand for the
most others, in the model's own features."""

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.copies import copies_among, signed_in
from hwnas.data.audit.groups import connected, key_links
from hwnas.data.dataset import Examples
from hwnas.pipeline.other_data.unseen import Known, digests_of
from hwnas.support.seeding import generator

MOST_COVERED = 2000  # examples. A sample of so many stands for more


def covering(features: NDArray[np.floating], count: int) -> list[int]:
    """Greedy facility location: each pick adds most to the sum, over all the examples, of their
    likeness to the nearest pick. Likeness is the cosine of centred features, from 0 up."""
    rows = (features - features.mean(0)).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    covered = generator(0, "covering").permutation(len(rows))[:MOST_COVERED]
    gains, picks = (rows @ rows[covered].T).clip(0), list[int]()
    for _ in range(min(count, len(rows))):
        totals = gains.sum(1)
        totals[picks] = -1
        picks.append(int(totals.argmax()))
        gains -= gains[picks[-1]].copy()
        np.maximum(gains, 0, out=gains)
    return picks


def are_new(inputs: Examples, known: Known) -> NDArray[np.bool_]:
    """Whether each of the device's inputs is no copy of a labelled example or an earlier one."""
    seen, labelled = known.seen, [digest for digest, _ in known.remembered.roles]
    if known.model.front_end:  # a run stores a window's features as one row
        is_row = inputs.shape.height == 1
        digests = digests_of(inputs if is_row else inputs.holding(inputs.images().swapaxes(1, 3)))
        links, start = key_links([*labelled, *digests]), len(labelled)
    else:
        signed = signed_in([inputs])
        for earlier in (seen.signatures, seen.tested.signatures if seen.tested else None):
            signed = signed if earlier is None else signed.after(earlier)
        start = len(signed.rows) - len(inputs)
        labels = np.r_[np.ones(start, np.int64), inputs.labels]
        links = copies_among(signed, labels, [start, len(labels)], inputs.shape)
    firsts = np.unique(connected(links, start + len(inputs)), return_index=True)[1]
    return np.isin(start + np.arange(len(inputs)), firsts)

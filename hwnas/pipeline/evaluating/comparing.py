"""Whether two runs' winners differ by more than chance, on the test examples that they share."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.groups import connected, key_links
from hwnas.data.audit.signatures import likeness
from hwnas.data.scoring import example_weights
from hwnas.pipeline.evaluating.recording import seen_in
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.other_data.seen import Tested
from hwnas.reports.models import Difference, Model
from hwnas.runs.settings import flat_settings
from hwnas.support.errors import HwnasError
from hwnas.support.seeding import generator
from hwnas.tasks.anomaly.ranking import placements

MOST_COMPARED, FLIPS, MOST_EXACT, SAME_PICTURE = 12, 20_000, 14, 0.95
BALANCED, AUC = "balanced ", "AUC"


Places = NDArray[np.intp]


def differences(models: Mapping[Path, Model]) -> list[Difference]:
    """One for each pair of these runs with the same metric, among the best few."""
    best = sorted(models, key=lambda folder: -models[folder].score.accuracy)[:MOST_COMPARED]
    tested, places, scales = dict[Path, Tested | None](), {}, {}
    for folder in best:
        seen = seen_in(run := FinishedRun(folder), models[folder].winner)
        tested[folder] = seen.tested if seen else None
        places[folder] = flat_settings(run.history.header.settings).get("data.path")
        scales[folder] = 1.0
        with suppress(HwnasError):  # a user's own task may not be importable
            scales[folder] = run.task.error_scale or 1.0

    def alike(*pair: Path) -> tuple[Tested | None, Tested | None]:
        """With the errors of both in the same unit."""
        least = min(scales[one] for one in pair)
        a, b = (_rescaled(tested[one], scales[one] / least) for one in pair)
        return a, b

    return [
        _difference(models[a], models[b], *alike(a, b), places[a] == places[b])
        for a, b in combinations(best, 2)
        if len({models[one].metric.removeprefix(BALANCED) for one in (a, b)}) == 1
    ]


def _rescaled(tested: Tested | None, factor: float) -> Tested | None:
    return tested and replace(tested, credits=(1 - factor * (1 - tested.credits)).clip(0))


def _difference(
    first: Model, second: Model, a: Tested | None, b: Tested | None, is_same_place: bool
) -> Difference:
    if a is None or b is None:
        return Difference(first.name, second.name, None)
    ours, theirs = shared(a, b, is_same_place)
    agrees = _same_truth(a, b, ours, theirs)
    ours, theirs, relabelled = ours[agrees], theirs[agrees], int((~agrees).sum())
    if first.metric != AUC:
        is_balanced = all(one.metric.startswith(BALANCED) for one in (first, second))
        weights = example_weights(a.labels[ours], is_balanced) if len(ours) else np.ones(0)
        gains = (a.credits[ours] - b.credits[theirs]) * weights / weights.sum()
    elif a.targets is None or b.targets is None:
        return Difference(first.name, second.name, None)
    else:
        gains = auc_gains(a, b, ours, theirs)
    if not len(gains):
        return Difference(first.name, second.name, 0, relabelled=relabelled)
    gain = float(gains.sum()) / (2 if first.metric == AUC else 1)
    links = [key_links(groups.tolist()) for groups in (a.groups[ours], b.groups[theirs])]
    sums = np.bincount(connected(np.hstack(links), len(ours)), gains).astype(np.float64)
    return Difference(
        first.name,
        second.name,
        len(ours),
        groups=len(sums),
        gain=gain,
        wins=int((gains > 0).sum()),
        losses=int((gains < 0).sum()),
        chance=flip_chance(sums, gain),
        relabelled=relabelled,
    )


def auc_gains(a: Tested, b: Tested, ours: Places, theirs: Places) -> NDArray[np.float64]:
    """Each shared example's term in the difference of two AUCs, as in DeLong's test. The faults'
    terms add up to that difference, and so do the normal examples'. An example's credit depends on
    the rest of its run's test set, so it is worked out again among the shared ones alone."""
    assert a.targets is not None and b.targets is not None
    is_fault = a.targets[ours] > 0
    if is_fault.all() or not is_fault.any():
        return np.zeros(0)
    first = placements(ranks_behind(a.credits, a.targets > 0)[ours], is_fault)
    second = placements(ranks_behind(b.credits, b.targets > 0)[theirs], is_fault)
    return np.asarray((first - second) / np.where(is_fault, is_fault.sum(), (~is_fault).sum()))


def ranks_behind(credits: NDArray[np.float64], is_fault: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Scores that order each fault against each normal example as did those behind these
    `placements`. Each is twice the example's mean rank among the normal ones."""
    normal = np.sort(-credits[~is_fault])
    own = sum(np.searchsorted(normal, -credits, side) for side in ("left", "right"))
    return np.where(is_fault, np.rint(2 * len(normal) * credits), own).astype(np.int64)


def _same_truth(a: Tested, b: Tested, ours: Places, theirs: Places) -> NDArray[np.bool_]:
    """Marks the shared examples whose label, value or objects were not corrected between runs."""
    if len(a.classes) and len(b.classes):
        return np.asarray(
            np.array(a.classes)[a.labels[ours]] == np.array(b.classes)[b.labels[theirs]]
        )
    if a.targets is None or b.targets is None:
        return np.ones(len(ours), bool)
    pairs = zip(map(_stated, a.targets[ours]), map(_stated, b.targets[theirs]), strict=True)
    return np.array([x.shape == y.shape and np.allclose(x, y, 1e-6, 0) for x, y in pairs], bool)


def _stated(target: NDArray[Any]) -> NDArray[Any]:
    """A list of objects is padded to the longest in its data, with rows of class -1."""
    return target[target[:, 0] >= 0] if target.ndim == 2 else target


def shared(a: Tested, b: Tested, is_same_place: bool) -> NDArray[np.intp]:
    """The places in each of the examples that both have, as two rows. Runs that read their files
    in other ways know them by name, if they look the same or lie in the same place."""
    by_digest, by_name = ({key: i for i, key in enumerate(keys)} for keys in (b.digests, b.names))
    pairs = {i: by_digest[key] for i, key in enumerate(a.digests) if key in by_digest}
    namesakes = {i: by_name[n] for i, n in enumerate(a.names) if n in by_name and i not in pairs}
    ours, theirs = np.array([*namesakes.items()], np.int64).reshape(-1, 2).T
    is_same = np.full(len(ours), is_same_place)
    if a.signatures is not None and b.signatures is not None:
        both = np.concatenate([a.signatures, b.signatures])
        is_same = likeness(both, ours, theirs[:, None] + len(a.signatures))[:, 0] > SAME_PICTURE
    pairs |= zip(ours[is_same].tolist(), theirs[is_same].tolist(), strict=True)
    return np.array([*pairs.items()], np.intp).reshape(-1, 2).T


def flip_chance(gains: NDArray[np.float64], observed: float | None = None) -> float:
    """The two-sided p-value of a paired permutation test: how often these gains, one for each
    group, add up to as much as was `observed` if each had a random sign. By default that is their
    sum. For right and wrong answers to independent examples it is McNemar's exact test."""
    gains, rng = gains[abs(gains) > 1e-12], generator(0, "flips")
    least = abs(gains.sum() if observed is None else observed) - 1e-12
    if len(gains) <= MOST_EXACT:
        signs = 1 - 2 * (np.arange(1 << len(gains))[:, None] >> np.arange(len(gains)) & 1)
        return float(np.mean(abs(signs @ gains) >= least))
    flips = (
        1 - 2 * rng.integers(2, size=(FLIPS // 100, len(gains)), dtype=np.int8) for _ in range(100)
    )
    return (1 + sum(int((abs(signs @ gains) >= least).sum()) for signs in flips)) / (1 + FLIPS)

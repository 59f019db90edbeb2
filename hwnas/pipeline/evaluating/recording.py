"""Makes a run's record of what its winner has seen."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hwnas.data.audit.signatures import signatures
from hwnas.data.dataset import Examples
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.evaluating import conditions
from hwnas.pipeline.finished_run import FinishedRun
from hwnas.pipeline.other_data.seen import Seen, Tested
from hwnas.pipeline.other_data.unseen import Known, digests_of
from hwnas.runs.winner import Winner
from hwnas.support.errors import HwnasError
from hwnas.tasks.classify.merging import as_scored

SCORED, DESCRIBED = 200, 1000  # training examples


def seen_by(chosen: Deliverable, outputs: NDArray[np.int64]) -> Seen:
    """Reads the model's data. `outputs` are its own for the test examples that are scored."""
    model, task, splits = chosen.model, chosen.task, chosen.data.splits
    train, validation, positions = splits.dataset.train, splits.dataset.validation, splits.positions
    test, whole, balanced = splits.scored[0], chosen.data.test_split, splits.dataset.balanced_metric
    is_scored, signed = np.isin(whole.indices, test.indices), splits.signed
    known = np.r_[positions["train"], positions["validation"]]
    excerpts = [splits.source.excerpts[i] for i in known] if splits.source.excerpts else []
    some = train.divide(SCORED, 0, "seen")[0]
    members = conditions.named(splits.source, splits.subjects, train, positions["train"])
    traits = conditions.traits_of(train.divide(DESCRIBED, 0, "seen")[0], task)
    seen = Seen(
        folder=chosen.finalist.folder,
        digests=[*digests_of(whole.subset(~is_scored)), *filter(None, excerpts)],
        signatures=signed.at(known) if signed else None,
        labels=np.r_[train.labels, validation.labels],
        targets=None if train.targets is None else np.r_[train.targets, validation.targets],
        subjects=splits.subjects.among(known) if splits.subjects else [],
        size=len(train),
        metric=task.metric_on(some),
        counts={title: len(own) for title, own in members.items()},
        ranges=conditions.ranges_of(traits),
        score=task.score(model.dequantized(model.raw_logits(some)), some, balanced).accuracy,
        tested=Tested(
            digests=digests_of(test),
            names=splits.names("test", test) if splits.source.names else [],
            labels=as_scored(test).labels,
            classes=model.classes if test.targets is None else (),
            targets=test.targets,
            groups=test.group_numbers,
            credits=task.credits(model.dequantized(outputs), test).astype(np.float64),
            signatures=signed.at(positions["test"][is_scored]) if signed else None,
        ),
    )
    return _with_unlabelled(seen, chosen.dataset.unlabelled)


def _with_unlabelled(seen: Seen, more: Examples | None) -> Seen:
    """A model has learned from the pictures that its teacher labelled."""
    if not more:
        return seen
    seen = replace(seen, digests=[*seen.digests, *digests_of(more)])
    if seen.signatures is None or seen.labels is None:
        return seen
    signed = np.concatenate([seen.signatures, signatures(more.chunks())])
    labels = np.r_[seen.labels, np.full(len(more), seen.labels.max() + 1)]
    return replace(seen, signatures=signed, labels=labels)


def seen_in(run: FinishedRun, winner: Winner) -> Seen | None:
    """The winner's record. For a run of an earlier release it is made now, if the data is there."""
    if stored := Seen.read(run.folder, winner):
        return stored
    with suppress(HwnasError):
        chosen = Deliverable.of(run)
        splits, model = chosen.data.splits, chosen.model
        if winner.test_data in (None, chosen.dataset.digest(chosen.data.test_split)):
            inputs = splits.on_device("test", splits.scored[0], model.input_shape)
            return seen_by(chosen, model.raw_logits(inputs))
    return None


def known_by(run: FinishedRun, chosen: Deliverable) -> Known:
    """What the run knows of its data. The record that a run of an earlier release lacks is made
    and kept, unless it has no use for one: the copies of a recording are exact."""
    known = chosen.known
    if known.seen.size or chosen.model.front_end:
        return known
    if seen := seen_in(run, Winner.read(run.folder)):
        with suppress(HwnasError, OSError):
            seen.write(run.folder)
    return replace(known, seen=seen or known.seen)

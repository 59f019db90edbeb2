"""`evaluate`: scores a run's integer model on other labelled data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwnas.data.findings import listed, skipped_lines
from hwnas.data.labellings.base import labelling_named
from hwnas.pipeline.deliverable import Deliverable
from hwnas.pipeline.evaluating import advice, conditions
from hwnas.pipeline.evaluating.page import mistakes_page
from hwnas.pipeline.evaluating.streams import streamed
from hwnas.pipeline.other_data.unseen import OtherData
from hwnas.reports.page import Page
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import Score
from hwnas.support.wording import as_title, counted
from hwnas.tasks import Task
from hwnas.tasks.calibration import TestRun

MOST_QUIET = 300  # windows of long quiet recordings that are scored one by one. All are played
MOST_MISTAKES, CONFUSIONS_SHOWN = 1000, 4
_IN_SAMPLE = (
    "The promise was calibrated on {:,} of these examples, so the figures that depend on it may "
    "flatter it."
)
_ONLY_EXACT = (
    "This run keeps no outlines of its examples, and its data is not at hand, so only exact copies "
    "are left out."
)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `evaluate`. `as_data()` returns all but `facts` as plain data. A credit is one
    example's score, from 0 to 1.

    Attributes:
        score: The task's `metric`, from 0 to 1, with its 95% `interval`.
        examples: The number of examples scored. The interval counts their independent `groups`.
        left_out: The number of examples that were left out because the run had seen them.
        figures: Further numbers from the task, such as a mean error.
        confusions: For a classifier, each `label`, a wrong `answer` to it, and their `count`.
        mistakes: The worst 1,000 examples: each one's `name` and `credit`, and for a classifier its
            `label` and `answer`.
        conditions: Each class, source, subfolder or trait: its `title`, `examples`, mean `credit`,
            share of the `lost` credit, `trained` examples, and whether it `is_weak`.
        false_alarms: In long quiet recordings: their `count`, `hours`, `per_hour`, `interval`, and
            `caveats` about that background.
        misses: Of the real `events` that were played through a stream: the `count` and the `share`
            that it missed, and the share's `interval`.
        curve: For each of some margins of a stream's events: the `margin`, the share of `misses`,
            and the false alarms `per_hour`, from `low` to `high`.
        collect: Sentences on what to collect next.
        doubling: The least and the most that twice the training data should add to the score.
        notes: What was skipped, resampled or the like.
        promise: The new promise, where it was recalibrated.
        page: The page of mistakes.
        facts: All this for people, as titles and sentences.
    """

    score: float
    interval: Sequence[float]
    examples: int
    metric: str
    groups: int
    left_out: int
    figures: Mapping[str, Any]
    confusions: Sequence[Mapping[str, Any]]
    mistakes: Sequence[Mapping[str, Any]]
    conditions: Sequence[Mapping[str, Any]]
    false_alarms: Mapping[str, Any] | None
    misses: Mapping[str, Any] | None = None
    curve: Sequence[Mapping[str, Any]] = ()
    collect: Sequence[str]
    doubling: Sequence[float] | None
    notes: Sequence[str]
    promise: Mapping[str, Any] | None = None
    page: str | None = None
    facts: Sequence[tuple[str, str]] = field(default=())

    def as_data(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "facts"}

    def __repr__(self) -> str:
        width = max(len(title) for title, _ in self.facts)
        lines = [*self.notes, *(f"{title:<{width}}  {text}" for title, text in self.facts)]
        if self.collect:
            lines += ["", "What to collect next:", *(f"  {line}" for line in self.collect)]
        return "\n".join(lines + ["", f"Wrote {self.page}, with the mistakes."] * bool(self.page))


def evaluated(data: OtherData, chosen: Deliverable, title: str) -> tuple[Evaluation, Page]:
    task, model, kept, seen = chosen.task, data.model, data.kept, data.known.seen
    raw, balanced = model.raw_logits(data.examples), chosen.is_balanced
    outputs, metric = model.dequantized(raw), "balanced " * balanced + task.metric_on(kept)
    score, credits = task.score(outputs, kept, balanced), task.credits(outputs, kept).astype(float)
    test = TestRun(
        model=model, examples=kept, inputs=data.examples, outputs=raw, is_own=False,
        dataset=data.dataset(kept.subset(np.zeros(len(kept), bool)), balanced),
        names=lambda _, some: data.names(some),
    )  # fmt: skip
    assessment = Assessment(
        folder=chosen.finalist.folder, metric=metric, classes=model.classes, input=chosen.input,
        board=None, limits={}, sure={}, threshold=chosen.promise,
        details=task.assess(test, chosen.promise),
    )  # fmt: skip
    answers = task.labels_given(outputs)
    confusions, stream = _confusions(data, answers, credits), streamed(data, task, chosen.promise)
    alarms = stream.alarms
    classes, labelling = data.source.class_names, labelling_named(task.labelling)
    absent = [classes[i] for i in np.flatnonzero(~labelling.classes_in(kept, len(classes)).any(0))]
    facts = [(as_title(metric), _score_text(score, data, absent))]
    facts += [("Confusions", _confusions_text(confusions))] * bool(confusions)
    facts += [*stream.facts(), *task.facts(assessment)]

    judged, collect = _advice(data, task, credits)
    # A score on some of the classes, or one that a threshold sets, is not like the training's.
    is_alike = seen.metric == task.metric_on(kept) == task.metric and kept.can_score and not absent
    doubling = None
    if seen.score is not None and is_alike and seen.folder == chosen.finalist.folder:
        doubling = advice.doubling_gain(score.accuracy, seen.score)
        collect.append(advice.doubling_text(score.accuracy, seen, metric))

    notes = [*skipped_lines(data.source.skipped), *(finding.text for finding in data.findings)]
    samples = chosen.recalibration.distinct if chosen.recalibration else []
    if used := {digest for sample in samples for digest in sample.digests}:
        count = sum(digest in used for digest in data.digests)
        notes += [_IN_SAMPLE.format(count)] * bool(count)
    found = Evaluation(
        score=score.accuracy,
        interval=score.interval,
        examples=len(kept),
        metric=metric,
        groups=score.groups,
        left_out=int(data.is_seen.sum()),
        figures=task.figures(assessment),
        confusions=confusions,
        mistakes=_mistakes(data, credits, answers),
        conditions=[*map(asdict, judged)],
        false_alarms=alarms.as_data() if alarms else None,
        misses=stream.misses(),
        curve=stream.curve(),
        collect=collect,
        doubling=doubling,
        notes=notes + [_ONLY_EXACT] * (not seen.size and not model.front_end),
        facts=facts,
    )
    sections = task.sections(replace(assessment, threshold=stream.shown_in(chosen.promise)))
    return found, mistakes_page(title, found.as_data(), facts, sections, alarms, kept)


def _advice(
    data: OtherData, task: Task, credits: NDArray[np.float64]
) -> tuple[list[advice.Condition], list[str]]:
    """The conditions of the examples that a training would take, and sentences about them."""
    is_useful, seen = labelling_named(task.labelling).learns_from(data.kept), data.known.seen
    examples, credits = data.kept.subset(is_useful), credits[is_useful]
    if not len(examples):
        return [], []
    unusual = conditions.unusual(conditions.traits_of(examples, task), seen.ranges)
    named = conditions.named(data.source, data.subjects, examples, examples.indices)
    cut = data.source.recordings
    recordings = np.asarray(cut, np.int64)[examples.indices] if len(cut) else None
    judged = advice.judged(named, unusual, credits, seen, recordings)
    # One class alone is bound to differ from the training as a whole.
    often = unusual if examples.can_score else {}
    return judged, [*advice.to_collect(judged, often, credits, seen, data.model.classes)]


def _score_text(score: Score, data: OtherData, absent: Sequence[str]) -> str:
    groups = f" in {counted(score.groups, 'group')}" * (score.groups < score.images)
    text = f"{score} in int8, on {counted(score.images, 'example')}{groups}. {data.basis()}".strip()
    lacking = listed([f"'{name}'" for name in absent])
    return text + f" The data lacks {lacking}, so the score says nothing of that." * bool(absent)


def _confusions(
    data: OtherData, answers: NDArray[np.intp] | None, credits: NDArray[np.float64]
) -> list[dict[str, Any]]:
    if answers is None:
        return []
    classes, is_wrong = data.model.classes, credits < 1
    pairs = zip(data.kept.labels[is_wrong], answers[is_wrong], strict=True)
    counts = Counter((classes[label], classes[got]) for label, got in pairs if label != got)
    return [{"label": a, "answer": b, "count": count} for (a, b), count in counts.most_common()]


def _confusions_text(confusions: Sequence[Mapping[str, Any]]) -> str:
    texts = ["'{label}' taken for '{answer}' ({count:,})".format(**one) for one in confusions]
    return f"{listed(texts, CONFUSIONS_SHOWN)}."


def _mistakes(
    data: OtherData, credits: NDArray[np.float64], answers: NDArray[np.intp] | None
) -> list[dict[str, Any]]:
    names, classes, labels = data.names(data.kept), data.model.classes, data.kept.labels
    return [
        {"name": names[i], "credit": round(float(credits[i]), 4)}
        | ({} if answers is None else {"label": classes[labels[i]], "answer": classes[answers[i]]})
        for i in np.argsort(credits, kind="stable")[:MOST_MISTAKES]
        if credits[i] < 1
    ]


def title_of(data: object) -> str:
    """What to call the data, in a page's title and its file's name."""
    if isinstance(data, str | Path):
        path = Path(data).expanduser().resolve()
        return (path.name if path.is_dir() else path.stem) or "data"
    return type(data).__name__

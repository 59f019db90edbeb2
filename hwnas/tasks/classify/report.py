"""A classifier's part of the report."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from hwnas.data.findings import listed
from hwnas.runs.assessment import Assessment
from hwnas.runs.scores import interval_of
from hwnas.runs.threshold import Events, Threshold
from hwnas.support.sections import (
    COLOURS,
    GREY,
    Highlight,
    Rows,
    Section,
    Share,
    Tone,
    short_labels,
)
from hwnas.support.wording import counted, duration, two_digits
from hwnas.tasks.classify.assessing import Exhibit, Measurements

MAX_MATRIX_CLASSES, MAX_NUMBERED_CLASSES, MAX_RIVALS = 30, 12, 4


def sections(assessment: Assessment) -> list[Section]:
    found, classes = Measurements(**assessment.details), assessment.classes
    matrix = np.zeros((len(classes),) * 2, np.int64)
    for label, answer, count in found.confusions:
        matrix[label, answer] = count
    threshold, labels = Threshold.from_data(assessment.threshold), short_labels(classes)
    overview = Section("How it does on the test examples")
    overview.highlights = [_answered(found, threshold), *_false_alarms(threshold.events)]
    _confusion_matrix(overview, classes, labels, matrix)
    _misses_against_alarms(overview, threshold.events)
    _answers(overview, found, threshold)
    _conditions(overview, found, assessment.metric)
    overview.header = ["class", "examples", "precision", "recall", "most often taken for"]
    overview.rows = [_class_row(classes, matrix, label) for label in range(len(matrix))]
    if labels != [*classes]:  # the matrix has numbered them
        overview.header = ["number", *overview.header]
        overview.rows = [[number, *row] for number, row in enumerate(overview.rows, 1)]
    mistakes = Section(
        "The worst mistakes",
        _mistakes_note(found.mistakes, _mistake_count(matrix, threshold.events)),
        exhibits=_captioned(found.mistakes),
    )
    suspects = Section(
        "Labels that may be wrong",
        "Training and validation examples that the teacher, or else the model, confidently puts in "
        "another class. The most confident come first.",
        exhibits=_captioned(found.suspects),
    )
    return [overview, mistakes, suspects]


def _answered(found: Measurements, threshold: Threshold) -> Highlight:
    (count, wrong), total = found.sure_at(threshold.margin), found.answers[-1][1]
    text = f"It is sure of {count:,} of {counted(total, 'test example')}, and wrong on {wrong:,}."
    text += ' The rest get "not sure".' * (count < total)
    value, error = Share(count, total).percent, f"{100 * threshold.error:g}%"
    tone: Tone = "" if threshold.error <= threshold.wanted_error else "doubtful"
    if count and interval_of(wrong / count, count)[0] > threshold.error:
        bound, tone = f"That is more than the {error} wrong that it was calibrated for.", "bad"
    elif threshold.is_guaranteed:
        bound = f"At most {error} wrong, with {threshold.confidence:.0%} confidence."
        if threshold.known_sources:
            bound, tone = f"{bound} That does not hold for new people or machines.", "doubtful"
    else:
        bound, tone = "There is no guarantee on that error.", "doubtful"
    return Highlight("how often it answers", value, f"{text} {bound}", tone)


def _false_alarms(events: Events | None) -> list[Highlight]:
    if not (events and events.quiet):
        return []
    found = f"It detects {events.reached:,} of {counted(events.played, 'real event')}."
    value, is_met = "Unknown", False
    texts = ["Measuring it takes held-out recordings of real background."]
    if events.interval:
        value = " to ".join(map(two_digits, events.interval))
        is_met = events.interval[1] <= events.per_hour and not events.caveats
        hours = duration(3600 * events.hours)
        texts = [
            f"The 95% interval, from {events.alarms:,} in {hours} of background.",
            *events.caveats,
        ]
    text = " ".join(texts + [found] * bool(events.played))
    tone: Tone = "" if is_met else "doubtful"
    return [Highlight("false alarms an hour", value, text, tone, is_tested=False)]


def _misses_against_alarms(section: Section, events: Events | None) -> None:
    """The detection error trade-off of a stream, on an axis that is linear up to one alarm in all
    of the background, and logarithmic beyond."""
    if not (events and len(events.curve) > 1):
        return
    caption = (
        "Missed events against false alarms, as the margin of an event varies. The band is the "
        "95% interval of the false alarms."
    )
    numbers: Rows = [["margin", "misses", "false alarms an hour", "low", "high"]]
    numbers += [[p.margin, p.misses, p.per_hour, p.low, p.high] for p in events.curve]
    margins, misses, rates, low, high = np.transpose(numbers[1:])
    titles, own = ("false alarms an hour", "events missed"), margins == events.margin
    with section.chart(caption, *titles, numbers, "misses against false alarms") as axes:
        band = np.r_[low, high[::-1]], np.r_[misses, misses[::-1]]
        axes.fill(*band, color=COLOURS[0], alpha=0.15, linewidth=0)
        axes.plot(rates, misses, ".-", color=COLOURS[0], markersize=4, clip_on=False, zorder=3)
        label = f"the margin in use: {events.margin}"
        axes.plot(
            rates[own], misses[own], "o", color=COLOURS[1], label=label, clip_on=False, zorder=4
        )
        if events.per_hour:
            axes.axvline(events.per_hour, color=GREY, linestyle="--", label="wanted rate")
        axes.set_xscale("symlog", linthresh=10 ** math.floor(-math.log10(events.hours or 1)))
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _mistake_count(matrix: NDArray[np.int64], events: Events | None) -> int:
    """One quiet class taken for another is no mistake."""
    is_quiet = np.isin(range(len(matrix)), events.quiet if events else ())
    return int(matrix[~(np.outer(is_quiet, is_quiet) | np.eye(len(matrix), dtype=bool))].sum())


def _mistakes_note(shown: Sequence[Exhibit], count: int) -> str:
    which = f"{len(shown):,} of the {count:,} mistakes" if len(shown) < count else "All mistakes"
    note = f"{which}, ranked by the model's confidence in its wrong answer."
    for last in sorted(shown, key=lambda one: one["confidence"])[:1]:
        hidden = last.get("ties", 0) - sum(one["confidence"] == last["confidence"] for one in shown)
        note += f" {hidden:,} more have the same confidence as the last." * (hidden > 0)
    return note


def _captioned(exhibits: Sequence[Exhibit]) -> list[dict[str, Any]]:
    """In the order of the figure that their captions give, which earlier releases did not keep."""
    found = []
    for one in sorted(exhibits, key=lambda one: -one["confidence"]):
        caption = (
            f"Labelled “{one['label']}”, taken for “{one['answer']}” at {one['confidence']:.1%}"
        )
        is_tie = one.get("of_label") == one["confidence"]
        found.append({**one, "caption": caption + ", in a tie with its label" * is_tie})
    return found


def _class_row(classes: Sequence[str], matrix: NDArray[np.int64], label: int) -> list[object]:
    right, given, answered = map(
        int, (matrix[label, label], matrix[label].sum(), matrix[:, label].sum())
    )
    others = np.where(np.arange(len(matrix)) == label, 0, matrix[label])
    rivals = [classes[i] for i in np.flatnonzero(others == others.max()).tolist()]
    each = " each" * (len(rivals) > 1)
    rival = f"{listed(rivals, MAX_RIVALS)} ({others.max()}{each})" if others.any() else None
    precision, recall = (Share(right, total) if total else None for total in (answered, given))
    return [classes[label], given, precision, recall, rival]


def _confusion_matrix(
    section: Section, classes: Sequence[str], labels: Sequence[str], matrix: NDArray[np.int64]
) -> None:
    """Draws the confusion matrix. With many classes, it shows those with the most mistakes."""
    caption = "The confusion matrix. Colour is the share of the row."
    if len(matrix) > MAX_MATRIX_CLASSES:
        caption += f" It shows the {MAX_MATRIX_CLASSES} classes with the most mistakes."
    mistakes = matrix.sum(0) + matrix.sum(1) - 2 * matrix.diagonal()
    drawn = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_MATRIX_CLASSES])
    shares = (matrix / matrix.sum(1, keepdims=True).clip(1))[np.ix_(drawn, drawn)]
    names = [labels[label] for label in drawn]
    is_numbered = len(drawn) <= MAX_NUMBERED_CLASSES
    size = 8 if is_numbered else 4.5
    numbers = [
        ["label", *classes],
        *([n, *r] for n, r in zip(classes, matrix.tolist(), strict=True)),
    ]
    with section.chart(
        caption, "predicted class", "true class", numbers, "confusion matrix"
    ) as axes:
        edges = np.arange(len(drawn) + 1) - 0.5
        axes.grid(False)
        axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        axes.invert_yaxis()
        axes.set_xticks(range(len(drawn)), names, rotation=45, ha="right", size=size)
        axes.set_yticks(range(len(drawn)), names, size=size)
        for row, column in np.argwhere(shares > 0) if is_numbered else ():
            colour = "white" if shares[row, column] > 0.5 else "black"
            count = str(matrix[drawn[row], drawn[column]])
            axes.text(column, row, count, ha="center", va="center", size=7, color=colour)


def _conditions(section: Section, found: Measurements, metric: str) -> None:
    if not found.conditions:
        return
    caption = "Robustness: the score on distorted test examples, with 95% intervals."
    scores = [*found.conditions.values()]
    intervals = [interval_of(score, found.draws) for score in scores]
    rows = zip(found.conditions, scores, *zip(*intervals, strict=True), strict=True)
    numbers = [["fault", metric, "low", "high"], *map(list, rows)]
    with section.chart(caption, metric, "", numbers, "faults") as axes:
        colours = [GREY, *[COLOURS[0]] * (len(scores) - 1)]
        spreads = abs(np.transpose(intervals) - scores)
        bars = axes.barh([*found.conditions], scores, xerr=spreads, color=colours)
        texts = [f"{math.floor(100 * low)} to {math.ceil(100 * high)}%" for low, high in intervals]
        axes.bar_label(bars, texts, padding=3, size=8)
        axes.set(xlim=(0, 1.6), xticks=[0, 0.5, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.invert_yaxis()
        axes.grid(False)


def _answers(section: Section, found: Measurements, threshold: Threshold) -> None:
    leads, counts, wrong = np.array(found.answers).T
    caption = "Error against the share answered. A higher threshold answers fewer examples."
    if found.blanks_unsure is not None:
        blanks = "About {:.0%} of synthetic noise is rejected."
        blanks = blanks if threshold.events else "About {:.0%} of blank frames are rejected."
        caption += f" {blanks.format(found.blanks_unsure)}"
    with section.chart(caption, "share answered", "share of those wrong", name="answers") as axes:
        axes.plot(answered := counts / counts[-1], errors := wrong / counts)
        axes.axhline(threshold.wanted_error, color=GREY, linestyle="--", label="wanted error")
        for last in np.flatnonzero(leads >= threshold.margin)[-1:]:
            label = f"the threshold: {Share(wrong[last], counts[last]).text} wrong"
            axes.plot(answered[last], errors[last], "o", color=COLOURS[1], label=label)
        axes.set(xlim=(0, 1.02), ylim=(0, None))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(PercentFormatter(1))
